"""Choosing candidates on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, kernel, u32, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1
from tiepoint.features.selection import Budget
from tiepoint.primitives.cpu_planes import plane_at
from tiepoint.primitives.ordering.cpu import smallest_keys


@helper
def candidate_key(response: Any, place: int) -> Any:
    """The twin of the function in table.h."""
    return u64(~i64(simd.reinterpret(f32(response), u32)) << 32 | place)


@helper
def response_of(key: Any) -> Any:
    return simd.reinterpret(u32(~i64(key) >> 32), f32)


@kernel
def take_turns(
    keys: In1[u64],
    levels: In2[i64],
    turn_lengths: In1[f32],
    grid: tuple[int, int],
    by_level: bool,
    turns: Out1[u64],
) -> None:
    """For each of the ascending keys, the time of its turn << 32 | its index."""
    rows, columns = grid
    taken = np.zeros(len(levels) * rows * columns if by_level else rows * columns, np.int64)
    for index in range(len(keys)):
        place, level = i64(u32(keys[index])), 0
        for later in range(1, len(levels)):  # no branch, since the keys' levels come in any order
            level += place >= levels[later, 0]
        group = level * rows * columns * by_level
        if rows * columns > 1:
            start, pitch, height, width = plane_at(levels, level)
            y, x = divmod(place - start, pitch)
            group += (2 * y + 1) * rows // (2 * height) * columns + (2 * x + 1) * columns // (2 * width)
        turns[index] = i64(simd.reinterpret(f32(taken[group]) * turn_lengths[level], u32)) << 32 | index
        taken[group] += 1


def select(keys: NDArray[np.uint64], budget: Budget) -> NDArray[np.uint64]:
    """The keys that the budget keeps, strongest first. `keys` is rearranged."""
    if not budget.binds(len(keys)):
        return smallest_keys(keys, budget.limit)
    keys.sort()
    turns = np.empty_like(keys)
    take_turns(
        keys, budget.level_table(), budget.turn_lengths(), budget.spread or (1, 1), budget.by_level, turns
    )
    return keys.compress(turns < np.partition(turns, budget.limit)[budget.limit])
