"""FAST on the CPU: suppression, and the order of its stages."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, helper, i32, i64, kernel, u32
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.devices.simd import maximum
from tiepoint.devices.threads import in_parallel
from tiepoint.features.fast.cpu_segments import LANES, SPAN, Pixels, clear_span, score_span
from tiepoint.features.fast.settings import DIAMETER, RADIUS, Search, Settings
from tiepoint.features.selection import Budget
from tiepoint.features.selection.cpu import candidate_key, response_of, select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.views import read_only

Planes = NDArray[np.int64]

_BYTES_PER_GRAIN = 1 << 21


@helper
def whole_threshold(strength: Any) -> Any:
    """The largest whole number that it exceeds."""
    return -simd.floor(-strength) - f32(1)


@helper
def in_image(index: int, length: int, image_length: int) -> Any:
    """Where a pixel of a resized plane lies in the image."""
    return simd.fma(f32(index) + f32(0.5), f32(image_length) / f32(length), f32(-0.5))


@helper
def survivors(lines: Pixels, above: int, middle: int, below: int, nonmax: bool) -> Any:
    """A bit for each of LANES pixels that is a corner and is not suppressed."""
    if not nonmax:
        return simd.mask_bits(simd.load(lines, middle, LANES) > 0)
    rival = maximum(simd.load(lines, middle - 1, LANES), simd.load(lines, middle + 1, LANES))
    for side in range(-1, 2):
        rival = maximum(rival, simd.load(lines, above + side, LANES))
        rival = maximum(rival, simd.load(lines, below + side, LANES))
    return simd.mask_bits(simd.load(lines, middle, LANES) > rival)


@helper
def is_allowed(mask: NDArray[np.uint8], planes: Planes, level: int, x: int, y: int) -> bool:
    row = i64(simd.rint(in_image(y, planes[level, 2], planes[0, 2])))
    return bool(mask[row * planes[0, 3] + i64(simd.rint(in_image(x, planes[level, 3], planes[0, 3])))])


@kernel
def find_corners(
    first: int,
    stop: int,
    pixels: Pixels,
    planes: Planes,
    search: Search,
    mask: NDArray[np.uint8],
) -> tuple[NDArray[np.uint64], int]:
    """Search these rows of the first plane, and as much of each other. Returns keys, and their count."""
    rows, border = planes[0, 2], search.border
    # The strengths of the three latest rows, and for each a bit for every vector that holds a corner.
    length, words = (planes[0, 3] // LANES + 3) * LANES, planes[0, 3] // SPAN + 1
    lines, busy = np.empty(3 * length, pixels.dtype), np.empty((3, words), i64)
    keys, count = np.empty(4 * length, np.uint64), 0
    for level in range(len(planes)):
        offset, pitch, height, width = planes[level, 0], planes[level, 1], planes[level, 2], planes[level, 3]
        top, bottom = max(first * height // rows, border), min(stop * height // rows, height - border)
        if top >= bottom or width <= 2 * border:
            continue
        for index in range(len(lines)):
            simd.store_one(lines, index, 0)
        for index in range(3 * words):
            simd.store_one(busy, index, 0)
        for y in range(top - 2, bottom):
            above, middle, below = (y + 2) % 3, y % 3, (y + 1) % 3
            row, line = offset + (y + 1) * pitch, below * length + LANES
            for word in range(words):
                clear_span(lines, line, width, word * SPAN, busy[below, word])
            for word in range(words):
                busy[below, word] = 0
                if RADIUS <= y + 1 < height - RADIUS:
                    busy[below, word] = score_span(
                        pixels, row, pitch, width, word * SPAN, search, lines, line
                    )
            if count + width > len(keys):
                full, keys = keys, np.empty(2 * len(keys), np.uint64)
                for index in range(count):
                    keys[index] = full[index]
            for word in range(words if y >= top else 0):
                vectors = busy[middle, word]
                while vectors:
                    column = word * SPAN + simd.trailing_zeros(vectors) * LANES
                    vectors &= vectors - 1
                    at = LANES + column
                    lanes = survivors(
                        lines, above * length + at, middle * length + at, line + column, search.nonmax
                    )
                    while lanes:
                        x = column + simd.trailing_zeros(lanes)
                        lanes &= lanes - 1
                        if border <= x < width - border and (
                            not len(mask) or is_allowed(mask, planes, level, x, y)
                        ):
                            keys[count] = candidate_key(
                                lines[middle * length + LANES + x], offset + y * pitch + x
                            )
                            count += 1
    return keys, count


def corners(pixels: Pixels, planes: Planes, search: Search, frame: Frame) -> NDArray[np.uint64]:
    """The keys of all corners. A plane narrower than a vector and two radii needs slack after it."""
    rows = frame.shape[0]
    grain = 1 + _BYTES_PER_GRAIN * rows // pixels.nbytes
    parts = in_parallel(
        find_corners, rows, read_only(pixels.ravel()), planes, search, mask_of(frame), grain=grain
    )
    found = [keys[:count] for keys, count in parts]
    return found[0] if len(found) == 1 else np.concatenate(found)


@kernel
def list_corners(keys: NDArray[np.uint64], width: int, summed: bool) -> tuple[NDArray[Any], ...]:
    """The columns of these corners. NumPy would need a dozen calls, which shows beside so short a search."""
    count = len(keys)
    xy, size, angle = np.empty((count, 2), f32), np.empty(count, f32), np.empty(count, f32)
    response, level = np.empty(count, f32), np.empty(count, i32)
    for row in range(count):
        place, strength = u32(keys[row]), response_of(keys[row])
        xy[row, 0], xy[row, 1] = place % u32(width), place // u32(width)
        size[row], angle[row], level[row] = DIAMETER, 0, 0
        response[row] = strength if summed else whole_threshold(strength)
    return xy, size, angle, response, level


@lru_cache(maxsize=16)
def _layout(settings: Settings, shape: tuple[int, int]) -> tuple[Budget, Planes]:
    budget = settings.budget(shape)
    return budget, budget.level_table()


def extract(settings: Settings, frame: Frame) -> Sequence[NDArray[Any]]:
    """The columns of a frame's corners."""
    search, (budget, planes), width = settings.search, _layout(settings, frame.shape), frame.shape[1]
    if search.in_eight_bits(frame):
        pixels = frame.pixels if width >= LANES + 2 * RADIUS else np.pad(frame.pixels.ravel(), (0, LANES))
        keys = corners(pixels, planes, search, frame)
    else:
        with checkout("fast", Workspace) as workspace:
            keys = corners(intensity(frame, workspace), planes, search, frame)
    return list_corners(select(keys, budget), width, search.summed)
