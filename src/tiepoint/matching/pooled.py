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
    from tiepoint.matching.cpu import places

    (xy_a, reach_a), (xy_b, reach_b) = _places(a), _places(b)
    partners, (best, ratios) = np.empty(len(xy_a), np.int64), np.empty((2, len(xy_a)), np.float32)
    candidates = _candidates(nearest, a, b, constraint)
    places.rank_candidates(*candidates, xy_b, reach_b, filters.lone_ratio, partners, best, ratios)
    rows = np.flatnonzero((best < np.inf) & (ratios < filters.ratio) & (best <= filters.max_distance))
    # The bits of a ratio sort as it does, and with the row below them no sort need be stable.
    rows = np.sort(ratios[rows].view(np.int32).astype(np.int64) << 32 | rows) & 0xFFFFFFFF
    kept = np.ones(len(rows), np.uint8)
    if filters.mutual and len(rows):
        wanted, which = b, partners[rows]
        if constraint.allows_all:  # only the rows of b that are still wanted search back
            wanted, which = b._replace(rows=b.rows[which]), np.arange(len(rows))
        back = to_host(nearest(wanted, a, 1, constraint.reversed())[0])[which, 0]
        places.drop_distant(xy_a, rows, back, reach_a, kept)
    places.drop_repeats(xy_a, rows, reach_a, kept)
    if filters.mutual:
        places.drop_repeats(xy_b, partners[rows], reach_b, kept)
    rows = np.sort(rows[kept.view(np.bool_)])
    pairs = np.stack([rows, partners[rows]], axis=1)
    return [pairs, best[rows], ratios[rows], xy_a[rows], xy_b[partners[rows]]]


def _places(side: Descriptors) -> tuple[NDArray[np.float32], float]:
    """A side's positions, and how far apart two rows of one place can be."""
    xy = contiguous(to_host(side.xy), np.float32)
    extent = max(float(column.max()) - float(column.min()) for column in xy.T)
    return xy, max(_PLACE_SHARE * extent, _SMALLEST_PLACE)


def _candidates(nearest: Nearest, a: Descriptors, b: Descriptors, constraint: Constraint) -> list[Any]:
    """Eight rows of b near each row of a, as the indices, distances and starts of `rank_candidates`."""
    if not constraint.allows_all or len(b.rows) < 2 * _PARTS:
        ends, found = [0, len(b.rows)], [nearest(a, b, 2 * _PARTS, constraint)]
    else:
        ends = [len(b.rows) * part // _PARTS for part in range(_PARTS + 1)]
        parts = (Descriptors(b.name, b.rows[start:stop], None) for start, stop in pairwise(ends))
        found = [nearest(a, part, 2, constraint) for part in parts]
    stacked = [np.stack(list(map(to_host, column))) for column in zip(*found, strict=True)]
    return [*stacked, np.array(ends[:-1], np.int64)]
