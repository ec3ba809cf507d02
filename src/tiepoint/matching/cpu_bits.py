"""Hamming distances between a panel of queries and a train row, on the CPU.

With a vector popcount they are counted word by word. Without one, each panel gets a table of its
distances to every value of every nibble, and a train row picks one entry for each of its nibbles. An entry
holds two queries in a byte, which halves the loads and keeps the table of 256-bit rows in a 32 KB cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.gpu import round_up
from tiepoint.devices.jit import helper, i32, i64, kernel, u8, u16
from tiepoint.devices.plans import aligned_empty
from tiepoint.devices.simd import Vector
from tiepoint.matching.cpu_l2 import PANEL
from tiepoint.matching.cpu_lists import Lists, agreeing, as_panels, offer

Codes = NDArray[Any]

ENTRY = PANEL // 2
CHUNK = 33  # nibbles: three at a time fit half a byte, and this many fit a byte


@helper
def count_differences(changed: Vector, in_pairs: bool) -> Vector:
    return simd.popcount((changed | changed >> 1) & 0x55555555 if in_pairs else changed)


def _padded(rows: Codes, multiple: int) -> Codes:
    padded = np.zeros((len(rows), round_up(rows.shape[1], multiple)), np.uint8)
    padded[:, : rows.shape[1]] = rows
    return padded


if simd.HAS_VECTOR_POPCOUNT:
    _TABLE_BYTES = 0

    def _encode(rows: Codes) -> Codes:
        return _padded(rows, 8).view(np.int32)

    @helper
    def fill_table(table: Codes, panel: Codes, in_pairs: bool) -> None:
        pass

    @helper
    def distances(table: Codes, panel: Codes, train: Codes, row: int, in_pairs: bool) -> Vector:
        words = train.shape[1]
        sums = simd.splat(i32(0), PANEL)
        for word in range(words):
            changed = simd.load(panel, word * PANEL, PANEL) ^ simd.load_one(train, row * words + word)
            sums += count_differences(changed, in_pairs)
        return sums

else:
    _TABLE_BYTES = 16 * ENTRY  # for each nibble

    def _encode(rows: Codes) -> Codes:
        """Nibbles times four: an address can then scale one to its entry for free."""
        return _padded(np.concatenate([rows & 15, rows >> 4], axis=1) * np.uint8(4), CHUNK)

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
    def distances(table: Codes, panel: Codes, train: Codes, row: int, in_pairs: bool) -> Vector:
        start = row * train.shape[1]
        sums = simd.splat(u16(0), PANEL)
        for chunk in range(0, train.shape[1], CHUNK):
            mixed = high = simd.splat(u8(0), ENTRY)
            for triple in range(CHUNK // 3):
                at = chunk + 3 * triple
                both = look_up(table, train, start, at) + look_up(table, train, start, at + 1)
                both += look_up(table, train, start, at + 2)
                mixed, high = mixed + both, high + (both >> 4)
            low = mixed - (high << 4)  # right in spite of the wrapping
            sums += simd.convert(simd.join(low, high), u16)
        return simd.convert(sums, i32)


@kernel
def scan(
    start: int, stop: int, lists: Lists, panels: Codes, train: Codes, table: Codes, in_pairs: bool
) -> None:
    for first_query in range(start, stop, PANEL):
        panel = panels[first_query // PANEL]
        fill_table(table, panel, in_pairs)
        for row in range(len(train)):
            lanes = agreeing(lists, first_query, row)
            if lanes:
                offer(lists, first_query, row, lanes, distances(table, panel, train, row, in_pairs))


def scanner(query: Codes, train: Codes, in_pairs: bool) -> Callable[[int, int, Lists], None]:
    """A function that offers every train row to the lists of the queries from `start` to `stop`."""
    panels, codes = as_panels(_encode(query)), _encode(train)

    def scan_part(start: int, stop: int, lists: Lists) -> None:
        table = aligned_empty(_TABLE_BYTES * codes.shape[1], np.uint8)
        scan(start, stop, lists, panels, codes, table, in_pairs)

    return scan_part
