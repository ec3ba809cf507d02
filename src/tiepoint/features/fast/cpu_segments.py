"""The segment test on the CPU, a register of bytes at a time. Float32 takes four registers."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, helper, i64
from tiepoint.devices.simd import Vector, maximum, minimum
from tiepoint.features.fast.settings import RADIUS, RING_X, RING_Y, Search

Pixels = NDArray[Any]
Eight = tuple[Vector, ...]

LANES = simd.REGISTER_BYTES
# The pixels of the vectors that one word has bits for.
SPAN = 64 * LANES


@helper
def excess(a: Vector, b: Vector) -> Vector:
    """a - b, or 0 if that is more."""
    return maximum(a, b) - b


@helper
def any_above(a: Vector, b: Vector) -> bool:
    return bool(simd.mask_bits(a > b))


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
    """Every arc holds one of each two opposite pixels. This tries two pairs."""
    centre, even = simd.load(pixels, at, LANES), every_other(pixels, at, pitch, i64(0))
    bright = minimum(maximum(even[0], even[4]), maximum(even[2], even[6]))
    dark = maximum(minimum(even[0], even[4]), minimum(even[2], even[6]))
    return any_above(maximum(excess(bright, centre), excess(centre, dark)), threshold)


@helper
def possible_arcs(pixels: Pixels, at: int, pitch: int, threshold: Vector) -> tuple[bool, bool]:
    """Whether four pairs of opposite pixels allow a brighter arc, and a darker one."""
    centre, even = simd.load(pixels, at, LANES), every_other(pixels, at, pitch, i64(0))
    highs, lows = larger_of(even, even[4:] + even[:4]), smaller_of(even, even[4:] + even[:4])
    bright = minimum(minimum(highs[0], highs[1]), minimum(highs[2], highs[3]))
    dark = maximum(maximum(lows[0], lows[1]), maximum(lows[2], lows[3]))
    return any_above(excess(bright, centre), threshold), any_above(excess(centre, dark), threshold)


@helper
def strengths_at(
    pixels: Pixels, at: int, pitch: int, threshold: Vector, search: Search, bright: int, dark: int
) -> Vector:
    """The strengths of LANES pixels, 0 for no corner. `bright` and `dark` say which arcs to try."""
    centre = simd.load(pixels, at, LANES)
    even, odd = every_other(pixels, at, pitch, i64(0)), every_other(pixels, at, pitch, i64(1))
    strength = excess(brightest_nine(even, odd), centre) if bright else threshold
    if dark:
        strength = maximum(strength, excess(centre, darkest_nine(even, odd)))
    if search.arc_length > 9 and any_above(strength, threshold):
        strength = arc_strength(pixels, at, pitch, search.arc_length)
    corners = strength > threshold
    if search.summed and simd.mask_bits(corners):
        strength = summed_strength(pixels, at, pitch, threshold)
    return simd.select(corners, strength, 0)


@helper
def held_inside(x: int, width: int) -> int:
    """Vectors start with the row, which aligns most loads. This moves the first and last in from its ends."""
    return max(min(x, width - RADIUS - LANES), RADIUS)


@helper
def clear_span(lines: Pixels, line: int, width: int, start: int, vectors: int) -> None:
    """Undo what `score_span` wrote when it returned these bits."""
    while vectors:
        x = held_inside(start + simd.trailing_zeros(vectors) * LANES, width)
        simd.store(lines, line + x, simd.convert(simd.splat(f32(0), LANES), lines.dtype))
        vectors &= vectors - 1


@helper
def score_span(
    pixels: Pixels, row: int, pitch: int, width: int, start: int, search: Search, lines: Pixels, line: int
) -> int:
    """Put the strengths of SPAN pixels of a row into a line, and return a bit for each vector with a corner.

    The line must be zero. Each of three tests passes a set of bits to the next, as a branch on each vector
    would often be mispredicted.
    """
    threshold = simd.convert(simd.splat(f32(search.threshold), LANES), pixels.dtype)
    likely = brights = darks = found = 0
    whole = min(max(width - RADIUS - start, 0) // LANES, 64)
    if whole < 64 and start + whole * LANES < width - RADIUS:
        likely = i64(may_hold_corner(pixels, row + held_inside(width, width), pitch, threshold))
    for at in range(row + start + (whole - 1) * LANES, row + start - 1, -LANES):
        simd.prefetch(pixels, at + (RADIUS + 1) * pitch)
        likely += likely + may_hold_corner(pixels, at, pitch, threshold)
    while likely:
        bit = simd.trailing_zeros(likely)
        likely &= likely - 1
        bright, dark = possible_arcs(pixels, row + held_inside(start + bit * LANES, width), pitch, threshold)
        brights, darks = brights | bright << bit, darks | dark << bit
    likely = brights | darks
    while likely:
        bit = simd.trailing_zeros(likely)
        likely &= likely - 1
        x = held_inside(start + bit * LANES, width)
        strengths = strengths_at(
            pixels, row + x, pitch, threshold, search, brights >> bit & 1, darks >> bit & 1
        )
        simd.store(lines, line + x, strengths)
        found |= (simd.mask_bits(strengths > 0) != 0) << bit
    # In a plane narrower than a vector, the lanes from here on are not its pixels.
    simd.store_one(lines, line + width - RADIUS, 0)
    return found
