"""Matching on the CPU: the searches, then the filters. No set is empty.

The two nearest under L2 on uint8 and under Hamming have kernels of their own. Every
other search fills the lists of `lists` with scores from `hamming` or `sums`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.team import in_parallel
from tiepoint.matching.constraint import Constraint
from tiepoint.matching.cpu import bit_planes, coarse_l2, hamming, l2, sums
from tiepoint.matching.cpu.lists import Keys, empty_lists, sort_lists
from tiepoint.matching.cpu.nearest_two import query_grain
from tiepoint.matching.descriptors import Descriptors
from tiepoint.matching.measures import NO_LIMIT, Measure
from tiepoint.matching.record import Filters
from tiepoint.primitives.lists import list_offsets

Rows = NDArray[Any]
Neighbours = tuple[NDArray[np.int64], NDArray[np.float32]]

_LISTS_PER_PART = 1 << 14


def knn(query: Rows, train: Rows, measure: Measure, k: int, constraint: Constraint) -> Neighbours:
    """(N, k) indices and distances."""
    if k <= 2 and constraint.allows_all and not measure.on_floats:
        found = _nearest_two(query, train, measure)
        return _neighbours(measure, *(np.stack(list(ranks[:k]), axis=1) for ranks in found))
    keys = _filler(query, train, measure, NO_LIMIT, constraint)(np.arange(len(query) + 1) * k).reshape(-1, k)
    keys.sort()
    return _neighbours(measure, keys.astype(np.int32), (keys >> 32).astype(np.int32))


def radius_search(
    query: Rows, train: Rows, measure: Measure, limit: int, constraint: Constraint
) -> tuple[Rows, ...]:
    """Offsets, indices and distances of the pairs whose score is within the limit."""
    fill, counts = _filler(query, train, measure, limit, constraint), np.zeros(len(query) + 1, np.int64)
    fill(counts)
    offsets = list_offsets(counts[1:])
    keys = fill(offsets) if offsets[-1] else np.empty(0, np.int64)
    in_parallel(
        sort_lists, len(query), keys, offsets, grain=1 + _LISTS_PER_PART * len(query) // (1 + len(keys))
    )
    return offsets, *_neighbours(measure, keys.astype(np.int32), (keys >> 32).astype(np.int32))


def match(
    a: Descriptors, b: Descriptors, measure: Measure, filters: Filters, constraint: Constraint
) -> list[Any]:
    """The columns of `Matches`."""
    indices, distances = knn(a.rows, b.rows, measure, 2, constraint)
    best, second = distances.T
    ratios = np.where(second < np.inf, np.float32(1), np.float32(filters.lone_ratio))
    np.divide(best, second, out=ratios, where=(second > 0) & (second < np.inf))
    rows = np.flatnonzero((indices[:, 0] >= 0) & (ratios < filters.ratio) & (best <= filters.max_distance))
    if filters.mutual and len(rows):
        wanted, which = b.rows, indices[rows, 0]
        if constraint.allows_all:  # only the rows of b that are still wanted search back
            targets, which = np.unique(which, return_inverse=True)
            wanted = b.rows[targets]
        rows = rows[knn(wanted, a.rows, measure, 1, constraint.reversed())[0][which, 0] == rows]
    partners = indices[rows, 0]
    positions = [None if xy is None else xy[at] for xy, at in ((a.xy, rows), (b.xy, partners))]
    return [np.stack([rows, partners], axis=1), best[rows], ratios[rows], *positions]


def _nearest_two(query: Rows, train: Rows, measure: Measure) -> Any:
    if measure is Measure.BYTES:
        found = coarse_l2.nearest_two(query, train) if coarse_l2.suits(train) else None
        return l2.nearest_two(query, train) if found is None else found
    if measure is Measure.BITS and bit_planes.suits(*query.shape):
        return bit_planes.nearest_two(query, train)
    return hamming.nearest_two(query, train, measure is Measure.BIT_PAIRS)


def _filler(
    query: Rows, train: Rows, measure: Measure, limit: int, constraint: Constraint
) -> Callable[[Keys], Keys]:
    """A function from the lists' offsets to their keys."""
    if measure in (Measure.BITS, Measure.BIT_PAIRS):
        scan, arguments = hamming.scanner(query, train, measure is Measure.BIT_PAIRS)
    else:
        scan, arguments = sums.scanner(query, train, measure)

    def fill(offsets: Keys) -> Keys:
        lists = empty_lists(offsets, limit, constraint)
        in_parallel(scan, len(query), lists, *arguments, grain=query_grain(train.nbytes))
        return lists.keys

    return fill


def _neighbours(measure: Measure, indices: NDArray[np.int32], scores: NDArray[np.int32]) -> Neighbours:
    distances = measure.distances(np.where(indices < 0, 0, scores))
    distances[indices < 0] = np.inf
    return indices.astype(np.int64, order="C"), distances
