"""Telling matches that share a point, as those of one keypoint with two orientations do."""

from typing import Any

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.simd import load_one, reinterpret, rint, store_one
from tiepoint.geometry.sets import THRESHOLD, normalised

# Points are the same if they share a cell as wide as the threshold, or as this if that is less.
_WIDEST_CELL = 0.01
_CELLS_ACROSS = float(1 << 26)
# A slot of the hash tables holds a cell's number, whose lowest bit says that a match there was kept.
_EMPTY, _KEPT = -2, 1
_GOLDEN_RATIO = -0x61C8864680B583EB


@helper
def cell_width(frame: Any) -> Any:
    """In normalised units."""
    return min(frame[THRESHOLD], _WIDEST_CELL)


@helper
def _slot_bits(count: int) -> int:
    bits = 1
    while 1 << bits < 2 * count:
        bits += 1
    return bits


@helper
def slots_for(count: int) -> int:
    """How much scratch `keep_distinct` needs for so many matches."""
    return 2 << _slot_bits(count)


@helper
def _visit(points: Any, frame: Any, image: int, match: int, slots: Any, bits: int) -> Any:
    """The slot of the cell of a match's point, and whether that is its first visit."""
    (x, y), scale, last = normalised(points, frame, image, match), 1 / cell_width(frame), (1 << bits) - 1
    cell = reinterpret(rint(x * scale) + rint(y * scale) * _CELLS_ACROSS + 0.0, i64) & ~_KEPT
    at = (cell ^ cell >> 32) * _GOLDEN_RATIO >> 64 - bits & last
    while True:
        held = load_one(slots, image << bits | at)
        if (held == _EMPTY) | (held & ~_KEPT == cell):
            store_one(slots, image << bits | at, cell | held & _KEPT)
            return image << bits | at, held == _EMPTY
        at = at + 1 & last


@helper
def keep_distinct(points: Any, frame: Any, matches: Any, slots: Any) -> Any:
    """Move to the front the matches that are the first with their point in a and, of those, in b.

    Returns how many they are, and how many points, in a and b together, repeat an earlier one.
    """
    bits, kept, repeats = _slot_bits(len(matches)), 0, 0
    for at in range(2 << bits):
        store_one(slots, at, _EMPTY)
    for match in matches:
        _, new_in_a = _visit(points, frame, i64(0), match, slots, bits)
        at, new_in_b = _visit(points, frame, i64(1), match, slots, bits)
        held = load_one(slots, at)
        store_one(slots, at, held | new_in_a)
        store_one(matches, kept, match)
        kept += new_in_a & ~held & _KEPT
        repeats += 2 - new_in_a - new_in_b
    return kept, repeats
