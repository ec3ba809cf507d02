"""Matching features that were pooled from many views, after Mishkin, Matas and Perdoch, "MODS", CVIU 2015.

One point has a row for each view that shows it, so the second nearest row is often the same point again, and
would fail a right match. The tests are therefore between places: the ratio is to the nearest row that lies
elsewhere, a match is mutual if the search back ends at the same place, and a place keeps only its best match.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.matching.constraint import Constraint
from tiepoint.matching.descriptors import Descriptors
from tiepoint.matching.record import Filters

# The search for two neighbours is many times as fast as that for eight, so it is run on four parts of a set.
_PARTS = 4
# Rows are of one place within this share of the extent of their image's points, or at least so many pixels.
_PLACE_SHARE, _SMALLEST_PLACE = 0.01, 8.0

Nearest = Callable[[Descriptors, Descriptors, int, Constraint], tuple[Array, Array]]
"""`knn`, for sets that have been checked."""


def match(
    nearest: Nearest, a: Descriptors, b: Descriptors, filters: Filters, constraint: Constraint
) -> list[Any]:
    """The columns of `Matches`, for two sets with positions, neither of them empty."""
    (xy_a, reach_a), (xy_b, reach_b) = _places(a), _places(b)
    indices, distances = _candidates(nearest, a, b, constraint)
    partners, best = indices[distances.argmin(axis=0), np.arange(len(xy_a))], distances.min(axis=0)
    elsewhere = _apart(xy_b, indices, partners, reach_b)
    # If every candidate is the same point, the farthest stands in for the rival.
    second = np.minimum(np.where(elsewhere, distances, np.inf).min(axis=0), distances.max(axis=0))
    ratios = np.where(second < np.inf, np.float32(1), np.float32(filters.lone_ratio))
    np.divide(best, second, out=ratios, where=(second > 0) & (second < np.inf))
    rows = np.flatnonzero((best < np.inf) & (ratios < filters.ratio) & (best <= filters.max_distance))
    if filters.mutual and len(rows):
        wanted, which = b, partners[rows]
        if constraint.allows_all:  # only the rows of b that are still wanted search back
            wanted, which = b._replace(rows=b.rows[which]), np.arange(len(rows))
        back = to_host(nearest(wanted, a, 1, constraint.reversed())[0])[which, 0]
        rows = rows[~_apart(xy_a, back, rows, reach_a)]
    rows = rows[np.argsort(ratios[rows], kind="stable")]
    rows = rows[_first_of_each_place(xy_a[rows], reach_a)]
    if filters.mutual:
        rows = rows[_first_of_each_place(xy_b[partners[rows]], reach_b)]
    rows.sort()
    return [
        np.stack([rows, partners[rows]], axis=1),
        best[rows],
        ratios[rows],
        xy_a[rows],
        xy_b[partners[rows]],
    ]


def _places(side: Descriptors) -> tuple[NDArray[np.float32], float]:
    """A side's positions, and how far apart two rows of one place can be."""
    xy = to_host(side.xy)
    extent = max(float(column.max()) - float(column.min()) for column in xy.T)
    return xy, max(_PLACE_SHARE * extent, _SMALLEST_PLACE)


def _apart(xy: NDArray[np.float32], rows: Any, others: Any, reach: float) -> Any:
    points = xy.view(np.complex64)[:, 0]
    with np.errstate(over="ignore"):
        gaps = points[rows] - points[others]
        return np.square(gaps.real) + np.square(gaps.imag) > reach * reach


def _candidates(nearest: Nearest, a: Descriptors, b: Descriptors, constraint: Constraint) -> tuple[Any, Any]:
    """(8, N) rows of b near each row of a, and their distances."""
    if not constraint.allows_all or len(b.rows) < 2 * _PARTS:
        indices, distances = nearest(a, b, 2 * _PARTS, constraint)
        return to_host(indices).T, to_host(distances).T
    found, ends = [], [len(b.rows) * part // _PARTS for part in range(_PARTS + 1)]
    for start, stop in pairwise(ends):
        part = Descriptors(b.name, b.rows[start:stop], None)
        indices, distances = nearest(a, part, 2, constraint)
        found.append((to_host(indices).T + start, to_host(distances).T))
    indices, distances = map(np.concatenate, zip(*found, strict=True))
    return contiguous(indices, np.int64), contiguous(distances, np.float32)


def _first_of_each_place(xy: NDArray[np.float32], reach: float) -> NDArray[np.intp]:
    """The points that no earlier one shares a cell with, on four grids that are half a cell apart."""
    kept = np.arange(len(xy))
    halves = ((xy.astype(np.float64) - xy.min(axis=0, initial=np.inf)) * (4 / reach)).astype(np.int32)
    for shift in ((0, 0), (0, 1), (1, 0), (1, 1)):
        x, y = ((halves[kept] + shift) >> 1).T
        # A cell is half a reach wide, so there are at most 201 along a side.
        first = np.full(1 << 16, len(xy))
        np.minimum.at(first, cells := x << 8 | y, kept)
        kept = kept[first[cells] == kept]
    return kept
