"""FAST on the CPU, a register of bytes at a time. The same code takes float32, in four registers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, helper, i64, kernel, u32, u64
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.devices.simd import Vector, maximum, minimum
from tiepoint.devices.threads import in_parallel
from tiepoint.features.fast.settings import DIAMETER, RADIUS, RING_X, RING_Y, Search, Settings
from tiepoint.features.selection.cpu import select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of, read_only

Pixels = NDArray[Any]
Eight = tuple[Vector, ...]

LANES = simd.REGISTER_BYTES
_BYTES_PER_GRAIN = 1 << 21


@helper
def candidate_key(response: Any, place: int) -> Any:
    return u64(~i64(simd.reinterpret(f32(response), u32)) << 32 | place)


@helper
def in_image(index: int, length: int, image_length: int) -> Any:
    """Where a pixel of a resized plane lies in the image."""
    return simd.fma(f32(index) + f32(0.5), f32(image_length) / f32(length), f32(-0.5))


@helper
def excess(a: Vector, b: Vector) -> Vector:
    """a - b, or 0 if that is more."""
    return maximum(a, b) - b


@helper
def ring_pixel(pixels: Pixels, at: int, pitch: int, index: int) -> Vector:
    return simd.load(pixels, at + RING_Y[index & 15] * pitch + RING_X[index & 15], LANES)


@helper
def every_other(pixels: Pixels, at: int, pitch: int, first: int) -> Eight:
    return (
        ring_pixel(pixels, at, pitch, first),
        ring_pixel(pixels, at, pitch, first + 2),
        ring_pixel(pixels, at, pitch, first + 4),
        ring_pixel(pixels, at, pitch, first + 6),
        ring_pixel(pixels, at, pitch, first + 8),
        ring_pixel(pixels, at, pitch, first + 10),
        ring_pixel(pixels, at, pitch, first + 12),
        ring_pixel(pixels, at, pitch, first + 14),
    )


def _pairwise(f: Callable[..., Vector]) -> Callable[[Eight, Eight], Eight]:
    @helper
    def combine(a: Eight, b: Eight) -> Eight:
        front = f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])
        return (*front, f(a[4], b[4]), f(a[5], b[5]), f(a[6], b[6]), f(a[7], b[7]))

    return combine


def _best_nine(worse: Callable[..., Vector], better: Callable[..., Vector]) -> Callable[..., Vector]:
    worse_of, better_of = _pairwise(worse), _pairwise(better)

    @helper
    def best(even: Eight, odd: Eight) -> Vector:
        """The worst pixel of the best arc of nine. Two arcs share each run of eight from an odd pixel."""
        twos = worse_of(odd, even[1:] + even[:1])
        fours = worse_of(twos, twos[1:] + twos[:1])
        eights = worse_of(fours, fours[2:] + fours[:2])
        a, b, c, d, e, f, g, h = worse_of(eights, better_of(even, odd[4:] + odd[:4]))
        return better(better(better(a, b), better(c, d)), better(better(e, f), better(g, h)))

    return best


brightest_nine, darkest_nine = _best_nine(minimum, maximum), _best_nine(maximum, minimum)


@helper
def arc_strength(pixels: Pixels, at: int, pitch: int, arc_length: int) -> Vector:
    centre = bright = dark = simd.load(pixels, at, LANES)
    for start in range(16):
        low = high = ring_pixel(pixels, at, pitch, start)
        for index in range(start + 1, start + arc_length):
            pixel = ring_pixel(pixels, at, pitch, index)
            low, high = minimum(low, pixel), maximum(high, pixel)
        bright, dark = maximum(bright, low), minimum(dark, high)
    return maximum(bright - centre, centre - dark)


@helper
def summed_strength(pixels: Pixels, at: int, pitch: int, threshold: Vector) -> Vector:
    centre = simd.load(pixels, at, LANES)
    bright = dark = threshold - threshold
    for index in range(16):
        pixel = ring_pixel(pixels, at, pitch, index)
        bright += excess(excess(pixel, centre), threshold)
        dark += excess(excess(centre, pixel), threshold)
    return maximum(bright, dark)


@helper
def strengths_at(pixels: Pixels, at: int, pitch: int, threshold: Vector, search: Search) -> Vector:
    """The strengths of LANES pixels, 0 where there is no corner."""
    centre, none = simd.load(pixels, at, LANES), threshold - threshold
    even, odd = every_other(pixels, at, pitch, i64(0)), every_other(pixels, at, pitch, i64(1))
    # Every arc holds one of each two opposite pixels.
    bright = minimum(maximum(even[0], even[4]), maximum(even[2], even[6]))
    dark = maximum(minimum(even[0], even[4]), minimum(even[2], even[6]))
    if not simd.mask_bits(maximum(excess(bright, centre), excess(centre, dark)) > threshold):
        return none
    strength = maximum(excess(brightest_nine(even, odd), centre), excess(centre, darkest_nine(even, odd)))
    if search.arc_length > 9 and simd.mask_bits(strength > threshold):
        strength = arc_strength(pixels, at, pitch, search.arc_length)
    corners = strength > threshold
    if search.summed and simd.mask_bits(corners):
        strength = summed_strength(pixels, at, pitch, threshold)
    return simd.select(corners, strength, none)


@helper
def strongest_neighbours(lines: Pixels, above: int, at: int, below: int) -> Vector:
    best = maximum(simd.load(lines, at - 1, LANES), simd.load(lines, at + 1, LANES))
    for side in range(-1, 2):
        best = maximum(best, simd.load(lines, above + side, LANES))
        best = maximum(best, simd.load(lines, below + side, LANES))
    return best


@kernel
def find_corners(
    first: int,
    stop: int,
    pixels: Pixels,
    planes: NDArray[np.int64],
    search: Search,
    mask: NDArray[np.uint8],
    keys: NDArray[np.uint64],
) -> tuple[int, int]:
    """Search these rows of the first plane, and as much of each other. Returns where the keys are."""
    image_height, image_width, border = planes[0, 2], planes[0, 3], search.border
    threshold = simd.convert(simd.splat(f32(search.threshold), LANES), pixels.dtype)
    # The strengths of three rows, and for the last two the columns of the vectors that hold a corner.
    line = image_width + 2 * LANES
    lines, busy, busy_counts = np.empty(3 * line, pixels.dtype), np.empty(2 * line, i64), np.empty(2, i64)
    start = 0
    for level in range(len(planes)):
        start += first * planes[level, 2] // image_height * planes[level, 3]
    count = start
    for level in range(len(planes)):
        offset, pitch, height, width = planes[level, 0], planes[level, 1], planes[level, 2], planes[level, 3]
        top, bottom = max(first * height // image_height, border), stop * height // image_height
        bottom, left, right = min(bottom, height - border), max(border - 1, RADIUS), width - RADIUS
        if top >= bottom or width <= 2 * border:
            continue
        for x in range(3 * line):
            simd.store_one(lines, x, 0)
        for y in range(top - 1, bottom + 1):
            above, middle, below, found = (y + 1) % 3 * line, (y + 2) % 3 * line, y % 3 * line, 0
            for column in range(left, right, LANES):
                x, strengths = max(min(column, right - LANES), left), threshold - threshold
                if y >= RADIUS and y < height - RADIUS:
                    strengths = strengths_at(pixels, offset + y * pitch + x, pitch, threshold, search)
                simd.store(lines, below + x, strengths)
                simd.store_one(busy, (y & 1) * line + found, column)
                found += simd.mask_bits(strengths > 0) != 0
            simd.store_one(lines, below + right, 0)
            busy_counts[y & 1] = found
            for index in range(busy_counts[~y & 1] if y > top else 0):
                column = simd.load_one(busy, (~y & 1) * line + index)
                to_beat = threshold - threshold
                if search.nonmax:
                    to_beat = strongest_neighbours(lines, above + column, middle + column, below + column)
                corners = simd.mask_bits(simd.load(lines, middle + column, LANES) > to_beat)
                while corners:
                    x = column + simd.trailing_zeros(corners)
                    corners &= corners - 1
                    if x < border or x >= width - border:
                        continue
                    if len(mask):
                        row = i64(simd.rint(in_image(y - 1, height, image_height)))
                        if not mask[row * image_width + i64(simd.rint(in_image(x, width, image_width)))]:
                            continue
                    place = offset + (y - 1) * pitch + x
                    simd.store_one(keys, count, candidate_key(simd.load_one(lines, middle + x), place))
                    count += 1
    return start, count


def corners(
    pixels: Pixels, planes: NDArray[np.int64], search: Search, frame: Frame, workspace: Workspace
) -> NDArray[np.uint64]:
    """The keys of all corners. A plane narrower than a vector and two borders needs slack after it."""
    # Room for every pixel, of which only the pages in use cost anything.
    keys = workspace.array("keys", len(pixels), np.uint64)
    rows = frame.shape[0]
    grain = 1 + _BYTES_PER_GRAIN * rows // pixels.nbytes
    parts = in_parallel(
        find_corners, rows, read_only(pixels), planes, search, mask_of(frame), keys, grain=grain
    )
    return np.concatenate([keys[start:stop] for start, stop in parts])


def responses_of(keys: NDArray[np.uint64]) -> NDArray[np.float32]:
    """What `candidate_key` was given."""
    return (~(keys >> 32).astype(np.uint32)).view(np.float32)


def extract(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's corners."""
    search, budget, width = settings.search, settings.budget(frame.shape), frame.shape[1]
    with checkout("fast", Workspace) as workspace:
        if not search.in_eight_bits(frame):
            pixels = intensity(frame, workspace)
        elif width < LANES + 2 * search.border:
            pixels = np.pad(frame.pixels.ravel(), (0, LANES))
        else:
            pixels = frame.pixels.ravel()
        keys = select(corners(pixels, budget.level_table(), search, frame, workspace), budget)
    count, strengths = len(keys), responses_of(keys)
    xy = np.empty((count, 2), np.float32)
    xy[:, 1], xy[:, 0] = np.divmod(keys.astype(np.uint32), width)
    return [
        xy,
        np.full(count, DIAMETER, np.float32),
        np.zeros(count, np.float32),
        strengths if search.summed else np.ceil(strengths) - 1,
        np.zeros(count, np.int32),
        np.empty((count, 0), np.uint8),
    ]
