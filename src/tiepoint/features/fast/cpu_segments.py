"""The segment test on the CPU. Corners are sparse, so a vector holds two short pieces of any rows."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.simd import Vector, maximum, minimum
from tiepoint.features.fast.settings import RING_X, RING_Y, Search

Pixels = NDArray[Any]
Eight = tuple[Vector, ...]
Pieces = tuple[int, int]
"""The offsets of a vector's two pieces."""

PIECE = 16


@helper
def excess(a: Vector, b: Vector) -> Vector:
    """a - b, or 0 if that is more."""
    return maximum(a, b) - b


@helper
def shifted(pixels: Pixels, at: Pieces, by: int) -> Vector:
    return simd.join(simd.load(pixels, at[0] + by, PIECE), simd.load(pixels, at[1] + by, PIECE))


@helper
def centres(pixels: Pixels, at: Pieces) -> Vector:
    return shifted(pixels, at, i64(0))


@helper
def ring_pixel(pixels: Pixels, at: Pieces, pitch: int, index: int) -> Vector:
    return shifted(pixels, at, RING_Y[index & 15] * pitch + RING_X[index & 15])


@helper
def every_other(pixels: Pixels, at: Pieces, pitch: int, first: int) -> Eight:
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
def arc_strength(pixels: Pixels, at: Pieces, pitch: int, arc_length: int) -> Vector:
    centre = bright = dark = centres(pixels, at)
    for start in range(16):
        low = high = ring_pixel(pixels, at, pitch, start)
        for index in range(start + 1, start + arc_length):
            pixel = ring_pixel(pixels, at, pitch, index)
            low, high = minimum(low, pixel), maximum(high, pixel)
        bright, dark = maximum(bright, low), minimum(dark, high)
    return maximum(bright - centre, centre - dark)


@helper
def summed_strength(pixels: Pixels, at: Pieces, pitch: int, threshold: Vector) -> Vector:
    centre = centres(pixels, at)
    bright = dark = threshold - threshold
    for index in range(16):
        pixel = ring_pixel(pixels, at, pitch, index)
        bright += excess(excess(pixel, centre), threshold)
        dark += excess(excess(centre, pixel), threshold)
    return maximum(bright, dark)


@helper
def possible_arcs(pixels: Pixels, at: Pieces, pitch: int, threshold: Vector) -> int:
    """Bits for the lanes where four pairs of opposite pixels allow a brighter or a darker arc."""
    centre, even = centres(pixels, at), every_other(pixels, at, pitch, i64(0))
    highs, lows = larger_of(even, even[4:] + even[:4]), smaller_of(even, even[4:] + even[:4])
    bright = minimum(minimum(highs[0], highs[1]), minimum(highs[2], highs[3]))
    dark = maximum(maximum(lows[0], lows[1]), maximum(lows[2], lows[3]))
    return int(simd.mask_bits(maximum(excess(bright, centre), excess(centre, dark)) > threshold))


@helper
def nine_strength(pixels: Pixels, at: Pieces, pitch: int) -> Vector:
    even, odd = every_other(pixels, at, pitch, i64(0)), every_other(pixels, at, pitch, i64(1))
    bright, dark, centre = brightest_nine(even, odd), darkest_nine(even, odd), centres(pixels, at)
    return maximum(excess(bright, centre), excess(centre, dark))


@helper
def other_strength(pixels: Pixels, at: Pieces, pitch: int, threshold: Vector, search: Search) -> Vector:
    """The strengths for any arc length and either score, 0 for no corner."""
    strength = arc_strength(pixels, at, pitch, search.arc_length)
    corners = strength > threshold
    return simd.select(
        corners, summed_strength(pixels, at, pitch, threshold) if search.summed else strength, 0
    )
