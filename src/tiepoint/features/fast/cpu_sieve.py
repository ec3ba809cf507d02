"""Scoring a band of rows for FAST on the CPU, taken as one long row, through ever dearer tests.

Each test lists the places that pass it for the next, as a branch on each would often be mispredicted.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, u16, u64
from tiepoint.devices.cpu.simd import Vector
from tiepoint.features.fast.cpu_segments import (
    PIECE,
    Pieces,
    Pixels,
    nine_strength,
    other_strength,
    possible_arcs,
)
from tiepoint.features.fast.settings import RADIUS, Search

Places = NDArray[np.int64]
Bits = tuple[Places, Places]
"""Two bits for each pixel of a band, and of the three rows and one word before it."""

# Pixels in the first test's step, one for each bit of an integer.
WORD = 64
# Pixels that go through the tests together, so that they stay in the L1 cache.
SPAN = 1 << 14
# Pieces whose results share an integer. Listing each at once would make every store wait for its address.
GROUP = 62
# In a span with more likely pieces than this, so many have corners that sifting them does not pay.
SPARSE = SPAN // PIECE // 4
LANES, FIRST_PIECE = 2 * PIECE, (1 << PIECE) - 1


class Band(NamedTuple):
    """The pixels from `start` up to `finish`. These and all other places count from `origin`."""

    origin: int
    pitch: int
    width: int
    start: int
    finish: int


@helper
def pieces_of(lanes: int) -> int:
    """A bit for each of a vector's two pieces in which a lane's bit is set."""
    return int(i64(lanes & FIRST_PIECE != 0) | i64(lanes > FIRST_PIECE) << 1)


@helper
def append_chosen(places: Places, count: int, source: Places, first: int, chosen: int) -> int:
    """Add the places from `first` on whose bits are set. Returns the list's new length."""
    while chosen:
        simd.store_one(places, count, simd.load_one(source, first + simd.trailing_zeros(chosen)))
        count, chosen = count + 1, chosen & chosen - 1
    return count


@helper
def pair_from(places: Places, index: int, count: int) -> Pieces:
    return simd.load_one(places, index), simd.load_one(places, min(index + 1, count - 1))


@helper
def unlike(a: Vector, b: Vector, threshold: Any) -> int:
    """A bit for each pair of pixels that differ by more than the threshold."""
    return int(simd.mask_bits(simd.maximum(a, b) - simd.minimum(a, b) > threshold))


@helper
def compare_words(pixels: Pixels, band: Band, first: int, stop: int, threshold: Any, bits: Bits) -> None:
    """Set each pixel's bits: whether it is unlike its ring's right one, and whether unlike the bottom one."""
    (rights, downs), reach = bits, RADIUS * band.pitch
    for word in range(first, stop):
        at = band.origin + band.start + word * WORD
        simd.prefetch(pixels, at + reach + SPAN // 8)
        centre, index = simd.load(pixels, at, WORD), word + reach // WORD + 1
        simd.store_one(rights, index, unlike(centre, simd.load(pixels, at + RADIUS, WORD), threshold))
        simd.store_one(downs, index, unlike(centre, simd.load(pixels, at + reach, WORD), threshold))


@helper
def with_earlier(words: Places, index: int, distance: int) -> Vector:
    """Eight words, in which a bit is also set if the one that far before it is."""
    whole, shift = distance // WORD, distance % WORD
    near = simd.reinterpret(simd.load(words, index - whole, 8), u64) << shift
    far = simd.reinterpret(simd.load(words, index - whole - 1, 8), u64) >> 1 >> WORD - 1 - shift
    return simd.reinterpret(simd.load(words, index, 8), u64) | near | far


@helper
def list_likely(pixels: Pixels, band: Band, start: int, threshold: Any, bits: Bits, likely: Places) -> int:
    """List the pieces of a span that have a pixel unlike its ring's left or right one, and top or bottom.

    One pixel's comparison to the right or downwards is another's to the left or upwards.
    """
    reach, stop = RADIUS * band.pitch, min(start + SPAN, band.finish)
    first, words, lead = (start - band.start) // WORD, (stop - start) // WORD, reach // WORD + 1
    if first == 0:
        bits[0][0] = bits[1][0] = -1  # these pixels may lie outside the image
    compare_words(pixels, band, first if first else 1 - lead, first + words, threshold, bits)
    count = i64(0)
    for word in range(0, words, 8):
        index = lead + first + word
        both = with_earlier(bits[0], index, i64(RADIUS)) & with_earlier(bits[1], index, reach)
        pieces = simd.mask_bits(simd.reinterpret(both, u16) != 0) & (1 << min(words - word, 8) * 4) - 1
        for piece in range(0, 32, 8):
            byte, place = pieces >> piece & 255, start + word * WORD + piece * PIECE
            simd.store(likely, count, simd.convert(simd.set_bits(byte), i64) * PIECE + place)
            count += simd.popcount(byte)
    for place in range(start + words * WORD, stop, PIECE):
        simd.store_one(likely, count, max(min(place, band.finish - PIECE), band.start))
        count += 1
    return int(count)


@helper
def put(strengths: Pixels, at: Pieces, values: Vector) -> None:
    simd.store(strengths, at[0], simd.lane_range(values, 0, PIECE))
    simd.store(strengths, at[1], simd.lane_range(values, PIECE, PIECE))


@helper
def sift(pixels: Pixels, band: Band, threshold: Vector, likely: Places, count: int) -> int:
    """Keep the pieces that may have an arc. Returns how many those are."""
    kept = i64(0)
    for first in range(0, count, GROUP):
        bits, size = i64(0), min(GROUP, count - first)
        for index in range(0, size, 2):
            at = pair_from(likely, first + index, count)
            lanes = possible_arcs(pixels, (band.origin + at[0], band.origin + at[1]), band.pitch, threshold)
            bits |= pieces_of(lanes) << index
        kept = append_chosen(likely, kept, likely, first, bits & (1 << size) - 1)
    return int(kept)


@helper
def enter(
    pixels: Pixels,
    band: Band,
    threshold: Vector,
    strengths: Pixels,
    places: Places,
    count: int,
    found: Places,
) -> int:
    """Write the strengths that make corners, and list their pieces. Returns how many those are."""
    found_count = i64(0)
    for first in range(0, count, GROUP):
        bits, size = i64(0), min(GROUP, count - first)
        for index in range(0, size, 2):
            at = pair_from(places, first + index, count)
            strength = nine_strength(pixels, (band.origin + at[0], band.origin + at[1]), band.pitch)
            put(strengths, at, simd.select(strength > threshold, strength, 0))
            bits |= pieces_of(simd.mask_bits(strength > threshold)) << index
        found_count = append_chosen(found, found_count, places, first, bits & (1 << size) - 1)
    return int(found_count)


@helper
def score_band(
    pixels: Pixels, band: Band, search: Search, strengths: Pixels, lists: tuple[Places, ...]
) -> int:
    """Write the corners' strengths, into zeros. Returns how many pieces it put on the last list."""
    rights, downs, likely, found = lists
    origin, pitch, width, start, finish = band
    threshold = simd.convert(simd.splat(f32(search.threshold), LANES), pixels.dtype)
    found_count = i64(0)
    for span in range(start, finish, SPAN):
        count = list_likely(pixels, band, span, threshold[0], (rights, downs), likely)
        if count < SPARSE:
            count = sift(pixels, band, threshold, likely, count)
        found_count += enter(pixels, band, threshold, strengths, likely, count, found[found_count:])
    for index in range(0, found_count if search.arc_length > 9 or search.summed else 0, 2):
        at = pair_from(found, index, found_count)
        put(strengths, at, other_strength(pixels, (origin + at[0], origin + at[1]), pitch, threshold, search))
    # Rings that wrapped round the end of a row, or lie beyond the last, must suppress nothing.
    for end in range(finish, start, -pitch):
        strengths[end] = strengths[end - width + 2 * RADIUS - 1] = 0
    for place in range(finish, finish + PIECE):
        strengths[place] = 0
    return int(found_count)
