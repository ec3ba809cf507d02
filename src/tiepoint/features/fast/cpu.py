"""FAST on the CPU: suppression, and the order of its stages."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, parallel_kernel, u8, u32, u64
from tiepoint.devices.cpu.signatures import ByteOrFloat, In1, In2, Out1, Out2
from tiepoint.devices.cpu.simd import maximum
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.features.columns import empty_columns
from tiepoint.features.fast.cpu_segments import PIECE, Pieces, Pixels, centres, shifted
from tiepoint.features.fast.cpu_sieve import SPAN, WORD, Band, Places, score_band
from tiepoint.features.fast.settings import DIAMETER, RADIUS, Search, Settings
from tiepoint.features.selection import Budget
from tiepoint.features.selection.cpu import candidate_key, response_of, select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.cpu_planes import Planes, plane_at

_BYTES_PER_GRAIN = 1 << 17
# Rows that are scored before any is suppressed. The one above and the one below are scored too.
BAND = 64
_BATCH = 1024
# Photos have fewer corners than this. If there are more, the search is repeated with room for all.
_PIXELS_PER_CORNER = 12


@helper
def whole_threshold(strength: Any) -> Any:
    """The largest whole number that it exceeds."""
    return -simd.floor(-strength) - f32(1)


@helper
def in_image(index: int, length: int, image_length: int) -> Any:
    """Where a pixel of a resized plane lies in the image."""
    return simd.fma(f32(index) + f32(0.5), f32(image_length) / f32(length), f32(-0.5))


@helper
def survivors(strengths: Pixels, at: Pieces, pitch: int, nonmax: bool) -> Any:
    """A bit for each pixel of two pieces that is a corner and is not suppressed."""
    if not nonmax:
        return simd.mask_bits(centres(strengths, at) > 0)
    rival = maximum(shifted(strengths, at, i64(-1)), shifted(strengths, at, i64(1)))
    for side in range(-1, 2):
        rival = maximum(
            rival, maximum(shifted(strengths, at, side - pitch), shifted(strengths, at, side + pitch))
        )
    return simd.mask_bits(centres(strengths, at) > rival)


@helper
def suppress(strengths: Pixels, pitch: int, nonmax: bool, found: Places, count: int, kept: Places) -> int:
    """Write a word of survivors' bits for each four pieces, repeating the last. Returns how many words."""
    for index in range(count, count + 3 if count else 0):
        found[index] = found[count - 1]
    words = (count + 3) // 4
    for word in range(words):
        pieces = simd.load(found, 4 * word, 4)
        low = survivors(strengths, (pieces[0], pieces[1]), pitch, nonmax)
        high = survivors(strengths, (pieces[2], pieces[3]), pitch, nonmax)
        simd.store_one(kept, word, low | high << 2 * PIECE)
    return words


@helper
def is_allowed(mask: NDArray[np.uint8], planes: Planes, level: int, x: int, y: int) -> bool:
    row = i64(simd.rint(in_image(y, planes[level, 2], planes[0, 2])))
    return bool(mask[row * planes[0, 3] + i64(simd.rint(in_image(x, planes[level, 3], planes[0, 3])))])


@helper
def append_keys(keys: NDArray[np.uint64], batch: NDArray[np.uint64], count: int) -> None:
    """The first of `keys` counts those after it, and those that find no room."""
    start = 1 + system.add(keys, 0, count)
    for index in range(min(count, len(keys) - start)):
        simd.store_one(keys, start + index, simd.load_one(batch, index))


@parallel_kernel
def find_corners(
    first: int,
    stop: int,
    pixels: In1[ByteOrFloat],
    planes: In2[i64],
    search: Search,
    mask: In1[u8],
    keys: Out1[u64],
) -> None:
    """Search these rows of the first plane, and as much of each other. See `append_keys`."""
    rows, border = planes[0, 2], search.border
    room = (min(BAND, stop - first + 1) + 4) * planes[0, 1] + 2 * WORD
    strengths, batch, count = np.zeros(room, pixels.dtype), np.empty(_BATCH, np.uint64), i64(0)
    bits, long = np.empty((2, room // WORD * 2 + 16), i64), np.empty((2, room // PIECE + 32), i64)
    found, kept = long[0], long[1]
    lists = bits[0], bits[1], np.empty(SPAN // PIECE + 16, i64), found
    for level in range(len(planes)):
        offset, pitch, height, width = plane_at(planes, level)
        end = min(stop * height // rows, height - border) if width > 2 * border else 0
        for top in range(max(first * height // rows, border), end, BAND):
            bottom, origin = min(top + BAND, end), (top - 2) * pitch - WORD
            start = (top - 1) * pitch + RADIUS
            start -= (i64(pixels.ctypes.data) // pixels.itemsize + offset + start) % WORD  # aligns most loads
            start = max(start, RADIUS * pitch + RADIUS) - origin
            finish = min(bottom, height - RADIUS - 1) * pitch + width - RADIUS - origin
            band = Band(offset + origin, pitch, width, start, finish)
            found_count = score_band(pixels, band, search, strengths, lists)
            for word in range(suppress(strengths, pitch, search.nonmax, found, found_count, kept)):
                lanes = simd.load_one(kept, word)
                while lanes:
                    lane, lanes = simd.trailing_zeros(lanes), lanes & lanes - 1
                    place = simd.load_one(found, 4 * word + lane // PIECE) + lane % PIECE
                    y = i64(u32(origin + place) // u32(pitch))
                    x = origin + place - y * pitch
                    wanted = strengths[place] > 0 and top <= y < bottom and border <= x < width - border
                    if wanted and (not len(mask) or is_allowed(mask, planes, level, x, y)):
                        batch[count] = candidate_key(strengths[place], band.origin + place)
                        count, strengths[place] = count + 1, 0  # a piece can be listed twice
                if count + WORD > _BATCH:
                    append_keys(keys, batch, count)
                    count = 0
            for index in range(found_count):
                simd.store(strengths, found[index], simd.convert(simd.splat(f32(0), PIECE), pixels.dtype))
    append_keys(keys, batch, count)


def corners(pixels: Pixels, planes: Planes, search: Search, frame: Frame) -> NDArray[np.uint64]:
    """The keys of all corners. A plane narrower than a piece and two radii needs slack after it."""
    rows = frame.shape[0]
    grain = 1 + _BYTES_PER_GRAIN * rows // pixels.nbytes
    room = pixels.size // _PIXELS_PER_CORNER
    arguments = (pixels.ravel(), planes, search, mask_of(frame))
    while True:
        keys = np.empty(1 + room, np.uint64)
        keys[0] = 0
        in_parallel(find_corners, rows, *arguments, keys, grain=grain)
        if (count := keys.item(0)) <= room:
            return keys[1 : 1 + count]
        room = count


@kernel
def list_corners(
    keys: In1[u64],
    width: int,
    summed: bool,
    xy: Out2[f32],
    size: Out1[f32],
    angle: Out1[f32],
    response: Out1[f32],
    level: Out1[i32],
) -> None:
    """The columns of these corners. NumPy would need a dozen calls, which shows beside so short a search."""
    for row in range(len(keys)):
        place, strength = u32(keys[row]), response_of(keys[row])
        xy[row, 0], xy[row, 1] = place % u32(width), place // u32(width)
        size[row], angle[row], level[row] = DIAMETER, 0, 0
        response[row] = strength if summed else whole_threshold(strength)


@lru_cache(maxsize=16)
def _layout(settings: Settings, shape: tuple[int, int]) -> tuple[Budget, Planes]:
    budget = settings.budget(shape)
    return budget, budget.level_table()


def extract(settings: Settings, frame: Frame) -> Sequence[NDArray[Any]]:
    """The columns of a frame's corners."""
    search, (budget, planes), width = settings.search, _layout(settings, frame.shape), frame.shape[1]
    if search.in_eight_bits(frame):
        pixels = frame.pixels if width >= PIECE + 2 * RADIUS else np.pad(frame.pixels.ravel(), (0, PIECE))
        keys = corners(pixels, planes, search, frame)
    else:
        with checkout("fast", Workspace) as workspace:
            keys = corners(intensity(frame, workspace), planes, search, frame)
    keys = select(keys, budget)
    columns = empty_columns(len(keys), 0)[:-1]
    list_corners(keys, width, search.summed, *columns)
    return columns
