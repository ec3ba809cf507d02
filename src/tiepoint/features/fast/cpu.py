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
Planes = NDArray[np.int64]
Eight = tuple[Vector, ...]

LANES = simd.REGISTER_BYTES
# The pixels of the vectors that one word has bits for.
SPAN = 64 * LANES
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


smaller_of, larger_of = _pairwise(minimum), _pairwise(maximum)


def _best_nine(worse_of: Any, better_of: Any, better: Any) -> Callable[[Eight, Eight], Vector]:
    @helper
    def best(even: Eight, odd: Eight) -> Vector:
        """The worst pixel of the best arc of nine. Two arcs share each run of eight from an odd pixel."""
        twos = worse_of(odd, even[1:] + even[:1])
        fours = worse_of(twos, twos[1:] + twos[:1])
        eights = worse_of(fours, fours[2:] + fours[:2])
        a, b, c, d, e, f, g, h = worse_of(eights, better_of(even, odd[4:] + odd[:4]))
        return better(better(better(a, b), better(c, d)), better(better(e, f), better(g, h)))

    return best


brightest_nine = _best_nine(smaller_of, larger_of, maximum)
darkest_nine = _best_nine(larger_of, smaller_of, minimum)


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
def may_hold_corner(pixels: Pixels, at: int, pitch: int, threshold: Vector) -> bool:
    """Every arc holds one of each two opposite pixels."""
    centre, even = simd.load(pixels, at, LANES), every_other(pixels, at, pitch, i64(0))
    highs, lows = larger_of(even, even[4:] + even[:4]), smaller_of(even, even[4:] + even[:4])
    bright = minimum(minimum(highs[0], highs[1]), minimum(highs[2], highs[3]))
    dark = maximum(maximum(lows[0], lows[1]), maximum(lows[2], lows[3]))
    return bool(simd.mask_bits(maximum(excess(bright, centre), excess(centre, dark)) > threshold))


@helper
def strengths_at(pixels: Pixels, at: int, pitch: int, threshold: Vector, search: Search) -> Vector:
    """The strengths of LANES pixels, 0 where there is no corner."""
    centre = simd.load(pixels, at, LANES)
    even, odd = every_other(pixels, at, pitch, i64(0)), every_other(pixels, at, pitch, i64(1))
    strength = maximum(excess(brightest_nine(even, odd), centre), excess(centre, darkest_nine(even, odd)))
    if search.arc_length > 9 and simd.mask_bits(strength > threshold):
        strength = arc_strength(pixels, at, pitch, search.arc_length)
    corners = strength > threshold
    if search.summed and simd.mask_bits(corners):
        strength = summed_strength(pixels, at, pitch, threshold)
    return simd.select(corners, strength, 0)


@helper
def score_row(
    pixels: Pixels, row: int, pitch: int, width: int, search: Search, line: Pixels, busy: NDArray[np.int64]
) -> None:
    """Put a row's strengths into a line of zeros, and a bit for each vector that holds a corner into `busy`.

    Vectors are chosen by sets of bits, as branches on each would often be mispredicted.
    """
    threshold = simd.convert(simd.splat(f32(search.threshold), LANES), pixels.dtype)
    last = max(width - RADIUS - LANES, RADIUS)  # the last vector overlaps the one before
    for word in range(len(busy)):
        start, likely, found = RADIUS + word * SPAN, 0, 0
        for bit in range((min(SPAN, width - RADIUS - start) + LANES - 1) // LANES):
            likely |= may_hold_corner(pixels, row + min(start + bit * LANES, last), pitch, threshold) << bit
        while likely:
            bit = simd.trailing_zeros(likely)
            likely &= likely - 1
            x = min(start + bit * LANES, last)
            strengths = strengths_at(pixels, row + x, pitch, threshold, search)
            simd.store(line, x, strengths)
            found |= (simd.mask_bits(strengths > 0) != 0) << bit
        busy[word] = found
    line[width - RADIUS] = 0  # in a plane narrower than a vector, the lanes from here on are not its pixels


@helper
def survivors(above: Pixels, middle: Pixels, below: Pixels, x: int, nonmax: bool) -> Any:
    """A bit for each of LANES pixels that is a corner and is not suppressed."""
    if not nonmax:
        return simd.mask_bits(simd.load(middle, x, LANES) > 0)
    rival = maximum(simd.load(middle, x - 1, LANES), simd.load(middle, x + 1, LANES))
    for side in range(x - 1, x + 2):
        rival = maximum(rival, maximum(simd.load(above, side, LANES), simd.load(below, side, LANES)))
    return simd.mask_bits(simd.load(middle, x, LANES) > rival)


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
    keys: NDArray[np.uint64],
) -> tuple[int, int]:
    """Search these rows of the first plane, and as much of each other. Returns where the keys are."""
    rows, border, length = planes[0, 2], search.border, planes[0, 3] + LANES
    above, middle = np.empty(length, pixels.dtype), np.empty(length, pixels.dtype)
    below = np.empty(length, pixels.dtype)
    busy, busy_below = np.empty(length // SPAN + 1, i64), np.empty(length // SPAN + 1, i64)
    start = 0
    for level in range(len(planes)):
        start += first * planes[level, 2] // rows * planes[level, 3]
    count = start
    for level in range(len(planes)):
        offset, pitch, height, width = planes[level, 0], planes[level, 1], planes[level, 2], planes[level, 3]
        top, bottom = max(first * height // rows, border), min(stop * height // rows, height - border)
        if top >= bottom or width <= 2 * border:
            continue
        for y in range(top - 2, bottom):
            above, middle, below, busy, busy_below = middle, below, above, busy_below, busy
            for x in range(width + LANES):
                simd.store_one(below, x, 0)
            if RADIUS <= y + 1 < height - RADIUS:
                score_row(pixels, offset + (y + 1) * pitch, pitch, width, search, below, busy_below)
            for word in range(len(busy) if y >= top else 0):
                vectors = busy[word]
                while vectors:
                    column = RADIUS + word * SPAN + simd.trailing_zeros(vectors) * LANES
                    vectors &= vectors - 1
                    lanes = survivors(above, middle, below, column, search.nonmax)
                    while lanes:
                        x = column + simd.trailing_zeros(lanes)
                        lanes &= lanes - 1
                        if border <= x < width - border and (
                            not len(mask) or is_allowed(mask, planes, level, x, y)
                        ):
                            keys[count] = candidate_key(middle[x], offset + y * pitch + x)
                            count += 1
    return start, count


def corners(
    pixels: Pixels, planes: Planes, search: Search, frame: Frame, workspace: Workspace
) -> NDArray[np.uint64]:
    """The keys of all corners. A plane narrower than a vector and two radii needs slack after it."""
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
        elif width < LANES + 2 * RADIUS:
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
