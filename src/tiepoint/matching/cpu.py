"""Matching on the CPU: the search, then the filters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.matching.cpu_l2 import nearest_two
from tiepoint.matching.descriptors import Descriptors
from tiepoint.matching.record import Filters


def knn(query: NDArray[Any], train: NDArray[Any], k: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """(N, k) indices and distances. Neither set is empty."""
    indices, squares = (found[:k].T for found in nearest_two(query, train))
    distances = np.sqrt(squares.astype(np.float32, order="C"))
    distances[indices < 0] = np.inf
    return indices.astype(np.int64, order="C"), distances


def match(a: Descriptors, b: Descriptors, filters: Filters) -> list[NDArray[Any] | None]:
    """The fields of `Matches`. Neither set is empty."""
    indices, distances = knn(a.rows, b.rows, 2)
    best, second = distances.T
    ratios = np.divide(best, second, out=np.ones_like(best), where=(second > 0) & (second < np.inf))
    rows = np.flatnonzero((ratios < filters.ratio) & (best <= filters.max_distance))
    if filters.mutual and len(rows):
        # Only the rows of b that are still wanted search back.
        wanted, which = np.unique(indices[rows, 0], return_inverse=True)
        rows = rows[knn(b.rows[wanted], a.rows, 1)[0][which, 0] == rows]
    partners = indices[rows, 0]
    positions = [None if xy is None else xy[at] for xy, at in ((a.xy, rows), (b.xy, partners))]
    return [np.stack([rows, partners], axis=1), best[rows], ratios[rows], *positions]
