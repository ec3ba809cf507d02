"""The two nearest rows under Hamming for many queries, with the arithmetic sliced into bits.

A *plane* holds one bit of each of 512 queries, or of a number that each has. For a train row t, adding up
the queries' planes at t's set bits counts |q ∧ t|, and the distance is |q| + |t| − 2·|q ∧ t|. With AVX-512
a full adder of planes is two instructions, so a pair costs less than half of what popcounts would.

A query keeps the two rows of greatest *likeness*, bits − |t| + 2·|q ∧ t|, as planes too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import helper, i32, i64, parallel_kernel, u8, u16, u32
from tiepoint.devices.cpu.levels import HOST_FEATURES
from tiepoint.devices.cpu.signatures import In2, Out3
from tiepoint.devices.cpu.simd import Vector, logic
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.threads import thread_count
from tiepoint.matching.cpu.nearest_two import Ints

Bytes = NDArray[np.uint8]
Planes = NDArray[np.int64]

QUERIES, WORDS = 512, 8  # in a plane
DIGITS = 11  # of a likeness
MAX_WIDTH = 127
GROUP = 32  # planes that are added at a time
BATCH = 8  # train rows whose set bits are listed ahead, so that the lists are in the cache when read
# Where the planes lie, in words: two constants; the new row's, the best's and the second's digits; the bits.
ZEROS, ONES, NEW = 0, WORDS, 2 * WORDS
BEST = NEW + DIGITS * WORDS
SECOND = BEST + (DIGITS + 32) * WORDS
BITS = SECOND + (DIGITS + 32) * WORDS

# Zen 5, which alone has both of these extensions, counts bits in two vectors at once.
_IS_ZEN_5 = {"sse4a", "avx512vp2intersect"} <= HOST_FEATURES
_OUTRUNS_POPCOUNT = simd.REGISTER_BYTES == 64 and not (simd.HAS_VECTOR_POPCOUNT and _IS_ZEN_5)

# Truth tables for `logic`.
_A, _B, _C = 0xF0, 0xCC, 0xAA
PARITY = _A ^ _B ^ _C
CARRY = (_A & _B | (_A ^ _B) & ~_C) & 0xFF  # of a + b + an earlier bit, from their parity c
GREATER = (_B & ~_C | ~(_B ^ _C) & _A) & 0xFF  # b > c, or equal and a
CHOICE = (_B & _C | ~_B & _A) & 0xFF  # c where b, else a


@helper
def plane(planes: Planes, at: int) -> Vector:
    return simd.load(planes, at, WORDS)


@helper
def constant(planes: Planes, number: int, digit: int) -> Vector:
    """A binary digit of a number that every query shares."""
    return plane(planes, (number >> digit & 1) * ONES)


@helper
def full_add(digit: Vector, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    digit = logic(digit, a, b, PARITY)
    return digit, logic(a, b, digit, CARRY)


@helper
def add_two(digits: tuple[Vector], planes: Planes, places: Any, at: int) -> tuple[tuple[Vector], Vector]:
    """Add two listed planes to a counter of one digit. Returns that, and the carry."""
    a, b = plane(planes, simd.load_one(places, at)), plane(planes, simd.load_one(places, at + 1))
    digit, carry = full_add(digits[0], a, b)
    return (digit,), carry


def _doubled(add_half: Any, half: int) -> Any:
    @helper
    def add(digits: Any, planes: Planes, places: Any, at: int) -> Any:
        """Twice as many planes, to a counter of one more digit (Harley and Seal's method)."""
        lower, a = add_half(digits[1:], planes, places, at)
        lower, b = add_half(lower, planes, places, at + half)
        digit, carry = full_add(digits[0], a, b)
        return (digit, *lower), carry

    return add


add_group = _doubled(_doubled(_doubled(_doubled(add_two, 2), 4), 8), 16)


@helper
def slice_queries(planes: Planes, query: Bytes, first: int, column: Bytes) -> None:
    for byte in range(query.shape[1]):
        for lane in range(min(QUERIES, len(query) - first)):
            simd.store_one(column, lane, simd.load_one(query, (first + lane) * query.shape[1] + byte))
        for word in range(WORDS):
            for bit in range(8):
                bits = simd.mask_bits(simd.load(column, 64 * word, 64) & 1 << bit != 0)
                simd.store_one(planes, BITS + (8 * byte + bit) * WORDS + word, bits)


@helper
def list_set_bits(train: Bytes, row: int, places: Any, start: int) -> int:
    """List the planes of a row's set bits, then enough of zeros to fill a group. Returns how many are set."""
    stop, base = start, simd.splat(u16(BITS), 8)
    for at in range(row * train.shape[1], (row + 1) * train.shape[1]):
        byte = i64(simd.load_one(train, at))
        simd.store(places, stop, simd.set_bits(byte) * WORDS + base)
        stop, base = stop + simd.popcount(byte), base + 8 * WORDS
    simd.store(places, stop, simd.splat(u16(ZEROS), GROUP))
    return stop - start


@helper
def count_likeness(planes: Planes, places: Any, start: int, count: int, unset: int) -> None:
    """Put a row's likeness at NEW. The counter starts at half of `unset`, whose last digit is added below."""
    p, n = planes, unset >> 1
    low = constant(p, n, 4), constant(p, n, 3), constant(p, n, 2), constant(p, n, 1), constant(p, n, 0)
    a = constant(p, n, 5)
    b = constant(p, n, 6)
    c = constant(p, n, 7)
    d = constant(p, n, 8)
    e = plane(p, ZEROS)
    for at in range(start, start + count, GROUP):
        low, carry = add_group(low, planes, places, at)
        a, carry = a ^ carry, a & carry
        b, carry = b ^ carry, b & carry
        c, carry = c ^ carry, c & carry
        d, e = d ^ carry, e | d & carry
    for digit, value in enumerate(
        (constant(p, unset, 0), low[4], low[3], low[2], low[1], low[0], a, b, c, d, e)
    ):
        simd.store(planes, NEW + digit * WORDS, value)


@helper
def exceeds(planes: Planes, kept: int) -> Vector:
    """The queries for which the new likeness is greater than a kept one."""
    greater = plane(planes, ZEROS)
    for at in range(0, DIGITS * WORDS, WORDS):
        greater = logic(greater, plane(planes, NEW + at), plane(planes, kept + at), GREATER)
    return greater


@helper
def keep_digit(planes: Planes, digit: int, new: Vector, over_best: Vector, over_second: Vector) -> None:
    best, second = plane(planes, BEST + digit * WORDS), plane(planes, SECOND + digit * WORDS)
    second = logic(logic(second, over_second, new, CHOICE), over_best, best, CHOICE)
    simd.store(planes, SECOND + digit * WORDS, second)
    simd.store(planes, BEST + digit * WORDS, logic(best, over_best, new, CHOICE))


@helper
def keep_two(planes: Planes, row: int) -> None:
    over_second = exceeds(planes, SECOND)
    if simd.mask_bits(over_second != 0):
        over_best = exceeds(planes, BEST)
        for digit in range(DIGITS):
            keep_digit(planes, digit, plane(planes, NEW + digit * WORDS), over_best, over_second)
        digit = i64(0)
        while row >> digit:
            keep_digit(planes, DIGITS + digit, constant(planes, row, digit), over_best, over_second)
            digit += 1


@helper
def unsliced(planes: Planes, at: int, digits: int, lane: int) -> Vector:
    """The numbers of 32 queries."""
    numbers = simd.splat(i32(0), 32)
    for digit in range(digits):
        bits = u32(simd.load_one(planes, at + digit * WORDS + lane // 64) >> lane % 64)
        numbers |= (bits >> simd.lane_numbers(32) & 1) << digit
    return numbers


@parallel_kernel
def search(start: int, stop: int, query: In2[u8], train: In2[u8], found: Out3[i32]) -> None:
    bits, padded = 8 * query.shape[1], found.shape[2]
    planes, column = np.zeros(BITS + bits * WORDS, i64), np.zeros(QUERIES, u8)
    places, counts = np.empty((BATCH, bits + GROUP), u16), np.empty(BATCH, i64)
    for first_query in range(start, stop, QUERIES):
        for at in range(BITS):
            planes[at] = -1 if ONES <= at < NEW else 0
        slice_queries(planes, query, first_query, column)
        for first in range(0, len(train), BATCH):
            rows = min(BATCH, len(train) - first)
            for i in range(rows):
                counts[i] = list_set_bits(train, first + i, places, i * places.shape[1])
            for i in range(rows):
                # One is added, so that any row is more alike than none.
                count_likeness(planes, places, i * places.shape[1], counts[i], bits - counts[i] + 1)
                keep_two(planes, first + i)
        for rank, kept in enumerate((i64(BEST), i64(SECOND))):
            for lane in range(0, QUERIES, 32):
                likeness = unsliced(planes, kept, i64(DIGITS), lane)
                index = simd.select(likeness > 0, unsliced(planes, kept + DIGITS * WORDS, i64(31), lane), -1)
                simd.store(found, rank * padded + first_query + lane, index)
                simd.store(found, (2 + rank) * padded + first_query + lane, bits + 1 - likeness)
        for row in range(first_query, min(first_query + QUERIES, stop)):
            count = 0
            for at in range(row * query.shape[1], (row + 1) * query.shape[1]):
                count += simd.popcount(i64(simd.load_one(query, at)))
            found[1, 0, row] += count
            found[1, 1, row] += count


def suits(count: int, width: int) -> bool:
    """Whether this is the fastest way here. Few queries would leave most lanes, or most threads, idle."""
    return _OUTRUNS_POPCOUNT and width <= MAX_WIDTH and count >= QUERIES // 2 * thread_count()


def nearest_two(query: Bytes, train: Bytes) -> Ints:
    """(2, N) indices, -1 where there is none, and (2, N) distances."""
    found = np.empty((2, 2, len(query) + -len(query) % QUERIES), np.int32)
    in_parallel(search, len(query), query, train, found, grain=QUERIES)
    return found[..., : len(query)]
