"""The two nearest uint8 rows under L2, exactly, on x86 without VNNI: a coarse pass rules most pairs out.

With a query rounded to multiples of four, products of bytes and their sums fit 16 bits, which halves the
work. The distance from the rounded query is off by at most the length of the rounding. So only rows within
that of the second-nearest so far are measured exactly. A sum that wraps can only look nearer than it is.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd, system
from tiepoint.devices.cpu.jit import f64, helper, i16, i32, i64, parallel_kernel, u8, u16
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out3
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.matching.cpu.lists import padded_rows
from tiepoint.matching.cpu.nearest_two import Ints

Bytes = NDArray[np.uint8]

QUERIES, HALF, WORD_BYTES = 128, 64, 256  # in a panel, one in each 16-bit lane
CHUNK = 32  # rows are padded to a multiple of this many bytes
NONE = 2**31 - 1
# With fewer train rows or shorter ones, the exact measurements cost more than the coarse pass saves.
_LEAST_TRAINS, _LEAST_WIDTH = 1024, 64
# It gives up once a query has needed this many of them, and one more for every so many rows.
_FREE_MEASUREMENTS, _ROWS_PER_MEASUREMENT = 64, 16


@helper
def squared_distance(query: Bytes, first: int, train: Bytes, second: int) -> Any:
    sums, width = simd.splat(i32(0), 16), query.shape[1]
    for at in range(0, width, CHUNK):
        a, b = simd.load(query, first * width + at, CHUNK), simd.load(train, second * width + at, CHUNK)
        gaps = simd.reinterpret(simd.convert(a, i16) - simd.convert(b, i16), i32)
        sums = simd.dot_shorts(sums, gaps, gaps)
    return simd.total(sums)


@helper
def round_query(query: Bytes, row: int, lane: int, panel: NDArray[np.int8]) -> tuple[int, float]:
    """Put minus its quarters in a lane. Returns its rounded square ÷ 8, and the length of the rounding."""
    square = error = i64(0)
    for column in range(query.shape[1]):
        value = i64(simd.load_one(query, row * query.shape[1] + column))
        quarter = min(value + 2 >> 2, 63)
        simd.store_one(panel, (column >> 1) * WORD_BYTES + 2 * lane + (column & 1), -quarter)
        square, error = square + 2 * quarter * quarter, error + (value - 4 * quarter) * (value - 4 * quarter)
    return square, simd.sqrt(f64(error))


@helper
def measure(query: Bytes, ours: int, train: Bytes, row: int, found: Ints) -> int:
    """Offer a train row to a query. Returns the square of its second distance."""
    square = squared_distance(query, ours, train, row)
    if square < found[1, 1, ours]:
        rank = i64(square >= found[1, 0, ours])
        found[0, 1, ours], found[1, 1, ours] = found[0, 0, ours], found[1, 0, ours]
        found[0, rank, ours], found[1, rank, ours] = row, square
    return int(found[1, 1, ours])


@parallel_kernel
def search(
    start: int,
    stop: int,
    query: In2[u8],
    train: In2[u8],
    pairs: In2[u16],
    train_terms: In1[u16],
    found: Out3[i32],
    given_up: Out1[i64],
) -> None:
    """`pairs` is the train rows, two bytes at a time. Terms, sums and bounds are squares ÷ 8."""
    words = pairs.shape[1]
    panel = np.zeros(words * WORD_BYTES, np.int8)
    terms, bounds, errors = np.zeros(QUERIES, u16), np.zeros(QUERIES, u16), np.empty(QUERIES)
    for first in range(start, stop, QUERIES):
        count, measurements = min(QUERIES, stop - first), 0
        for lane in range(QUERIES):
            terms[lane], errors[lane] = round_query(query, first + min(lane, count - 1), lane, panel)
            bounds[lane] = 0xFFFF if lane < count else 0
        for row in range(len(train)):
            sums = simd.load(terms, 0, QUERIES) + simd.load_one(train_terms, row)
            for word in range(words):
                quarters = simd.reinterpret(simd.load(panel, word * WORD_BYTES, WORD_BYTES), u16)
                sums += simd.dot_byte_pairs(simd.load_one(pairs, row * words + word), quarters)
            near = sums <= simd.load(bounds, 0, QUERIES)
            halves = simd.lane_range(near, 0, HALF), simd.lane_range(near, HALF, HALF)
            for half, lanes in enumerate((simd.mask_bits(halves[0]), simd.mask_bits(halves[1]))):
                while lanes:
                    lane = HALF * half + simd.trailing_zeros(lanes)
                    lanes, measurements = lanes & lanes - 1, measurements + 1
                    if lane < count:
                        reach = simd.sqrt(f64(measure(query, first + lane, train, row, found))) + errors[lane]
                        bounds[lane] = min(i64(reach * reach / 8) + 1, 0xFFFF)
            if measurements > QUERIES * (_FREE_MEASUREMENTS + row // _ROWS_PER_MEASUREMENT):
                system.exchange(given_up, 0, 1)
            if system.peek(given_up, 0):
                return


def suits(train: Bytes) -> bool:
    """Whether this is likely to be the fastest way here."""
    wide = simd.REGISTER_BYTES > 16 and not simd.HAS_VNNI
    return wide and len(train) >= _LEAST_TRAINS and train.shape[1] >= _LEAST_WIDTH


def nearest_two(query: Bytes, train: Bytes) -> Ints | None:
    """(2, N) indices and (2, N) squared distances, or None if the coarse pass ruled out too few."""
    query, train = (padded_rows(rows, CHUNK) for rows in (query, train))
    terms = (np.einsum("ij,ij->i", train, train, dtype=np.int32) >> 3).astype(np.uint16)
    found, given_up = np.empty((2, 2, len(query)), np.int32), np.zeros(1, np.int64)
    found[0], found[1] = -1, NONE
    in_parallel(
        search, len(query), query, train, train.view(np.uint16), terms, found, given_up, grain=QUERIES
    )
    return None if given_up[0] else found
