"""Minimal samples on the CPU, which are drawn and solved `LANES` at once, one in each lane.

An array of them is a run of vectors, and a place in it counts vectors. The coordinates of the samples' first
match come first, then those of the second, and so on.
"""

from typing import Any

from tiepoint.devices.cpu.jit import helper, i32, i64, u32, u64
from tiepoint.devices.cpu.simd import (
    convert,
    gather,
    load,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    store_one,
    trailing_zeros,
)
from tiepoint.geometry.columns import DRAWN, FIRST, ORDERED, SAMPLED, SEED, STRIDE
from tiepoint.geometry.constants import COUNT_BITS, FIRST_POOL, LANES, POOL_PACE

# Room for the numbers of a sample's matches, in each lane.
PICKS_SIZE = 8 * LANES
_PACE_BITS = POOL_PACE.bit_length() - 1


@helper
def get(scratch: Any, at: int) -> Any:
    """The vector at a place."""
    return load(scratch, at * LANES, LANES)


@helper
def put(scratch: Any, at: int, vector: Any) -> None:
    """Write the vector at a place."""
    store(scratch, at * LANES, vector)


@helper
def get_triple(scratch: Any, at: int, step: int) -> Any:
    """Three vectors that are `step` places apart."""
    return get(scratch, at), get(scratch, at + step), get(scratch, at + 2 * step)


@helper
def pair_of(samples: Any, i: int) -> Any:
    """The xa, ya, xb and yb of each sample's match i."""
    return get(samples, 4 * i), get(samples, 4 * i + 1), get(samples, 4 * i + 2), get(samples, 4 * i + 3)


@helper
def _scramble(bits: Any) -> Any:
    bits = (bits ^ bits >> 16) * 0x85EBCA6B
    bits = (bits ^ bits >> 13) * 0xC2B2AE35
    return bits ^ bits >> 16


@helper
def draw_samples(points: Any, axes: int, search: Any, indexes: Any, samples: Any, picks: Any) -> None:
    """The samples with these indexes in the search's round, as `draw_sample` of ``ransac.cl`` draws them."""
    count, drawn, numbers = search[SAMPLED], search[DRAWN], convert(indexes, i32) + search[FIRST]
    pool = select(
        (numbers & search[ORDERED]) != 0, minimum((numbers >> _PACE_BITS) + FIRST_POOL, count), count
    )
    state = _scramble(_scramble(reinterpret(splat(search[SEED], LANES), u32)) + reinterpret(numbers, u32))
    for i in range(drawn):
        top = convert(reinterpret(pool + (i - drawn), u32), u64)
        state = _scramble(state + 0x9E3779B9)
        pick = reinterpret(convert(state, u64) * (top + 1) >> 32, i64)
        for j in range(i):
            pick = select(pick == load(picks, j * LANES, LANES), reinterpret(top, i64), pick)
        store(picks, i * LANES, pick)
        for axis in range(axes):
            put(samples, i * axes + axis, gather(points[axis * i64(search[STRIDE]) :], pick))


@helper
def put_solutions(entries: Any, lanes: int, matrices: Any, counts: int) -> int:
    """Add a matrix to the solutions of each sample whose bit is set. Returns the new counts."""
    room = len(matrices) // (9 * LANES)
    while lanes:
        lane = trailing_zeros(lanes)
        count = counts >> COUNT_BITS * lane & (1 << COUNT_BITS) - 1
        if count < room:
            for i, entry in enumerate(entries):
                store_one(matrices, 9 * (lane * room + count) + i, entry[lane])
            counts += 1 << COUNT_BITS * lane
        lanes &= lanes - 1
    return counts
