"""Choosing candidates on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, u32, u64
from tiepoint.features.selection import Budget
from tiepoint.primitives.ordering.cpu import smallest_keys


@helper
def candidate_key(response: Any, place: int) -> Any:
    """The twin of the function in table.h."""
    return u64(~i64(simd.reinterpret(f32(response), u32)) << 32 | place)


@helper
def response_of(key: Any) -> Any:
    return simd.reinterpret(u32(~i64(key) >> 32), f32)


def select(keys: NDArray[np.uint64], budget: Budget) -> NDArray[np.uint64]:
    """The keys that the budget keeps, strongest first. `keys` is rearranged."""
    if not budget.binds(len(keys)):
        return smallest_keys(keys, budget.limit)
    keys.sort()
    places, levels = keys.astype(np.uint32), budget.level_table()
    level = levels[1:, 0].astype(np.uint32).searchsorted(places, "right")
    rows, columns = budget.spread or (1, 1)
    groups = level * (rows * columns * budget.by_level)
    if budget.spread:
        start, pitch, height, width = levels[level].T
        y, x = np.divmod(places - start, pitch)
        groups += (2 * y + 1) * rows // (2 * height) * columns + (2 * x + 1) * columns // (2 * width)

    # In 16 bits or fewer, the stable sort is a radix sort.
    by_group = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
    sizes = np.bincount(groups)
    ranks = np.arange(len(keys)) - np.repeat(sizes.cumsum() - sizes, sizes)
    turns = ranks.astype(np.float32) * budget.turn_lengths()[level[by_group]]
    by_turn = turns.view(np.uint32).astype(np.uint64) << 32 | by_group.astype(np.uint64)
    by_turn.partition(budget.limit)
    return keys.take(np.sort(by_turn[: budget.limit].astype(np.uint32)))
