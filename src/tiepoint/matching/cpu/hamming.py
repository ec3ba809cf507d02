"""Hamming distances between a panel of queries and a train row, on the CPU.

With a vector popcount they are counted word by word. Without one, each panel gets a table of its
distances to every value of every nibble, and a train row picks one entry for each of its nibbles. An entry
holds two queries in a byte, which halves the loads and keeps the table of 256-bit rows in a 32 KB cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import helper, i32, i64, parallel_kernel, u8, u16
from tiepoint.devices.cpu.signatures import In2, In3, Out3
from tiepoint.devices.cpu.simd import Vector
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.matching.cpu.lists import Lists, Scanner, agreeing, as_panels, offer, padded_rows
from tiepoint.matching.cpu.nearest_two import (
    PANEL,
    Ints,
    keep_two,
    none_yet,
    query_grain,
    store_nearest,
    with_run,
)

Codes = NDArray[Any]

ENTRY = PANEL // 2
CHUNK = 33  # nibbles: three at a time fit half a byte, and this many fit a byte
CODE: Any = i32 if simd.HAS_VECTOR_POPCOUNT else u8


@helper
def count_differences(changed: Vector, in_pairs: bool) -> Vector:
    return simd.popcount((changed | changed >> 1) & 0x55555555 if in_pairs else changed)


if simd.HAS_VECTOR_POPCOUNT:
    SCORE, NONE, TABLE_BYTES, ROWS = i32, 2**31 - 1, 0, 4

    def _encode(rows: Codes) -> Codes:
        return padded_rows(rows, 4).view(np.int32)

    @helper
    def fill_table(table: Codes, panel: Codes, in_pairs: bool) -> None:
        pass

    @helper
    def distances(table: Codes, panel: Codes, train: Codes, row: int, in_pairs: bool) -> tuple[Vector, ...]:
        """To ROWS rows. The last stands in for any beyond it."""
        words, last = train.shape[1], len(train) - 1
        sums0 = sums1 = sums2 = sums3 = simd.splat(i32(0), PANEL)
        at1, at2, at3 = min(row + 1, last) * words, min(row + 2, last) * words, min(row + 3, last) * words
        for word in range(words):
            queries = simd.load(panel, word * PANEL, PANEL)
            sums0 += count_differences(queries ^ simd.load_one(train, row * words + word), in_pairs)
            sums1 += count_differences(queries ^ simd.load_one(train, at1 + word), in_pairs)
            sums2 += count_differences(queries ^ simd.load_one(train, at2 + word), in_pairs)
            sums3 += count_differences(queries ^ simd.load_one(train, at3 + word), in_pairs)
        return sums0, sums1, sums2, sums3

else:
    SCORE, NONE, TABLE_BYTES, ROWS = u16, 2**16 - 1, 16 * ENTRY, 1  # the table's bytes are for each nibble

    def _encode(rows: Codes) -> Codes:
        """Nibbles times four: an address can then scale one to its entry for free."""
        return padded_rows(np.concatenate([rows & 15, rows >> 4], axis=1) * np.uint8(4), CHUNK)

    @helper
    def fill_table(table: Codes, panel: Codes, in_pairs: bool) -> None:
        for entry in range(16 * len(panel)):
            changed = simd.load(panel, entry // 16 * PANEL, PANEL) >> 2 ^ entry % 16
            counts = count_differences(changed, in_pairs)
            low, high = simd.lane_range(counts, 0, ENTRY), simd.lane_range(counts, ENTRY, ENTRY)
            simd.store(table, entry * ENTRY, low | high << 4)

    @helper
    def look_up(table: Codes, train: Codes, start: int, nibble: int) -> Vector:
        code = i64(simd.load_one(train, start + nibble))
        return simd.load(table, 16 * ENTRY * nibble + code * (ENTRY // 4), ENTRY)

    @helper
    def distances(table: Codes, panel: Codes, train: Codes, row: int, in_pairs: bool) -> tuple[Vector, ...]:
        start = row * train.shape[1]
        sums = simd.splat(u16(0), PANEL)
        for chunk in range(0, train.shape[1], CHUNK):
            mixed = high = simd.splat(u8(0), ENTRY)
            for triple in range(CHUNK // 3):
                at = chunk + 3 * triple
                both = look_up(table, train, start, at) + look_up(table, train, start, at + 1)
                both += look_up(table, train, start, at + 2)
                # x86 has no shift of bytes. What this one brings in from the next byte is taken out below.
                mixed, high = mixed + both, high + simd.reinterpret(simd.reinterpret(both, u16) >> 4, u8)
            low = mixed - (high << 4)  # right in spite of the wrapping
            high -= simd.reinterpret(simd.reinterpret(low, u16) >> 4 & 0xF0, u8)
            sums += simd.convert(simd.join(low, high), u16)
        return (sums,)


@parallel_kernel
def scan(start: int, stop: int, lists: Lists, panels: In3[CODE], train: In2[CODE], in_pairs: bool) -> None:
    table = np.empty(TABLE_BYTES * train.shape[1], u8)
    for first_query in range(start, stop, PANEL):
        panel = panels[first_query // PANEL]
        fill_table(table, panel, in_pairs)
        for first in range(0, len(train), ROWS):
            if ROWS > 1 or agreeing(lists, first_query, first):
                sums = distances(table, panel, train, first, in_pairs)
                for row in range(first, min(first + ROWS, len(train))):
                    scores = simd.convert(sums[row - first], i32)
                    offer(lists, first_query, row, agreeing(lists, first_query, row), scores)


@parallel_kernel
def search(
    start: int, stop: int, panels: In3[CODE], train: In2[CODE], in_pairs: bool, bits: int, found: Out3[i32]
) -> None:
    table = np.empty(TABLE_BYTES * train.shape[1], u8)
    for first_query in range(start, stop, PANEL):
        panel, nearest = panels[first_query // PANEL], none_yet(NONE >> bits)
        fill_table(table, panel, in_pairs)
        for first in range(0, len(train), 1 << bits):
            best = second = simd.splat(SCORE(NONE), PANEL)
            for row in range(first, min(first + (1 << bits), len(train)), ROWS):
                sums = distances(table, panel, train, row, in_pairs)
                for i in range(ROWS):
                    place = row + i - first if row + i < len(train) else NONE
                    best, second = keep_two(best, second, sums[i] << bits | place)
            nearest = with_run(nearest, (best, second), first, bits)
        store_nearest(found, first_query, nearest)


def scanner(query: Codes, train: Codes, in_pairs: bool) -> Scanner:
    return scan, (as_panels(_encode(query)), _encode(train), in_pairs)


def nearest_two(query: Codes, train: Codes, in_pairs: bool) -> Ints:
    """(2, N) indices, -1 where there is none, and (2, N) distances."""
    panels, codes = as_panels(_encode(query)), _encode(train)
    bits = NONE.bit_length() - (8 * query.shape[1]).bit_length()
    found = np.empty((2, 2, len(panels) * PANEL), np.int32)
    in_parallel(search, len(query), panels, codes, in_pairs, bits, found, grain=query_grain(train.nbytes))
    return found[..., : len(query)]
