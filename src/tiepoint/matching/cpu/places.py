"""The tests between places that `pooled` describes. They take little time, and serve every device."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, In3, Out1

# A cell is half a reach wide, so there are at most 201 along a side.
_CELLS = 256


@helper
def lie_apart(xy: Any, row: int, other: int, reach: float) -> Any:
    across, down = xy[row, 0] - xy[other, 0], xy[row, 1] - xy[other, 1]
    return across * across + down * down > f32(reach * reach)


@kernel
def rank_candidates(
    indices: In3[i64],
    distances: In3[f32],
    starts: In1[i64],
    xy: In2[f32],
    reach: float,
    lone_ratio: float,
    partners: Out1[i64],
    best: Out1[f32],
    ratios: Out1[f32],
) -> None:
    """Each query's nearest row, and its ratio to the nearest at another place.

    The candidates are (parts, queries, k), and each part's indices count from its start.
    """
    parts, queries, k = indices.shape
    for query in range(queries):
        partner, nearest, second = 0, f32(np.inf), f32(0)
        for part in range(parts):
            for rank in range(k):
                distance = distances[part, query, rank]
                if distance < nearest:
                    partner, nearest = starts[part] + indices[part, query, rank], distance
                second = max(second, distance)  # if all are the same point, the farthest is the rival
        for part in range(parts):
            for rank in range(k):
                distance = distances[part, query, rank]
                if distance < second and lie_apart(
                    xy, starts[part] + indices[part, query, rank], partner, reach
                ):
                    second = distance
        partners[query], best[query] = partner, nearest
        ratios[query] = f32(lone_ratio) if second == np.inf else nearest / second if second > 0 else f32(1)


@kernel
def drop_distant(xy: In2[f32], rows: In1[i64], others: In1[i64], reach: float, kept: Out1[u8]) -> None:
    """Clear the flag of each row whose other row is at another place."""
    for at in range(len(rows)):
        if lie_apart(xy, rows[at], others[at], reach):
            kept[at] = 0


@kernel
def drop_repeats(xy: In2[f32], rows: In1[i64], reach: float, kept: Out1[u8]) -> None:
    """Clear the flag of each row that shares a cell with an earlier one, on four grids half a cell apart."""
    left = top = np.inf
    for at in range(len(rows)):
        if kept[at]:
            left, top = min(left, xy[rows[at], 0]), min(top, xy[rows[at], 1])
    taken = np.empty((_CELLS, _CELLS), np.uint8)
    for grid in range(4):
        taken[:] = 0
        for at in range(len(rows)):
            if kept[at]:
                x = (int((xy[rows[at], 0] - left) * (4 / reach)) + grid // 2) >> 1
                y = (int((xy[rows[at], 1] - top) * (4 / reach)) + grid % 2) >> 1
                cell = x % _CELLS, y % _CELLS  # in bounds even for a position that was overwritten by NaN
                kept[at], taken[cell] = not taken[cell], 1
