"""Exact search among descriptors: `knn`, `radius_search` and `match`.

Every query meets every train row, but the whole matrix of distances is never stored. Rows are ranked on
the scores of `measures`, then on their index.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.features.record import Features
from tiepoint.matching import pooled
from tiepoint.matching.constraint import Constraint, guided, masked, nearby
from tiepoint.matching.descriptors import Descriptors, is_pooled, take_pair
from tiepoint.matching.gpu import search as gpu
from tiepoint.matching.measures import Measure
from tiepoint.matching.record import (
    Filters,
    Matches,
    as_matches,
    checked_distance,
    checked_filters,
    no_columns,
)
from tiepoint.primitives.lists import check_result_size

MAX_K = 1024


def knn(
    query: Features | Array,
    train: Features | Array,
    k: int = 2,
    *,
    metric: str | None = None,
    allowed: Array | None = None,
    device: DeviceLike = "auto",
) -> tuple[Array, Array]:
    """The k nearest train rows of each query row, exactly. Ties go to the lower index.

    Args:
        query: Features, or (N, D) uint8 or float descriptors with D up to 4,096.
        train: The same, with M rows.
        k: 1 to 1,024, with N × k up to 100,000,000.
        metric: "l2" (not squared), "l1", "cosine" (1 − cos), or for bits packed in uint8 "hamming" and
            "hamming2" (pairs of bits that differ). Features bring theirs; arrays need it named.
        allowed: (N, M) mask: only pairs where it is non-zero are considered.
        device: Where to compute.

    Returns:
        (N, k) int64 indices into `train` and (N, k) float32 distances, nearest first. A query with fewer
        than k candidates is padded with -1 and inf.

    Example:
        >>> knn(np.uint8([[0, 0]]), np.uint8([[6, 8], [3, 4], [9, 9]]), metric="l2")
        (array([[1, 0]]), array([[ 5., 10.]], dtype=float32))
    """
    k = checks.integer("k", k, 1, MAX_K)
    call, measure, queries, trains = take_pair(device, metric, query=query, train=train)
    counts = len(queries.rows), len(trains.rows)
    check_result_size(counts[0] * k, "use a smaller k, or fewer queries in a call")
    indices, distances = _nearest(call, measure, queries, trains, k, masked(call, allowed, counts))
    return call.give(indices), call.give(distances)


def _nearest(
    call: Call, measure: Measure, queries: Descriptors, trains: Descriptors, k: int, constraint: Constraint
) -> tuple[Array, Array]:
    counts = len(queries.rows), len(trains.rows)
    if not all(counts):
        indices = np.full((counts[0], k), -1, np.int64)
        distances = np.full((counts[0], k), np.inf, np.float32)
    elif call.gpu is None:
        from tiepoint.matching.cpu import search as cpu

        indices, distances = cpu.knn(queries.rows, trains.rows, measure, k, constraint)
    else:
        with call.queue() as queue:
            indices, distances = gpu.knn(queue, queries, trains, measure, k, constraint)
    return indices, distances


def radius_search(
    query: Features | Array,
    train: Features | Array,
    radius: float,
    *,
    metric: str | None = None,
    allowed: Array | None = None,
    device: DeviceLike = "auto",
) -> tuple[Array, Array, Array]:
    """Every train row within a distance of each query row, nearest first. Ties go to the lower index.

    Args:
        query: Features or (N, D) descriptors. This and the other arguments are as for `knn`.
        radius: The greatest distance, which is included. It is compared in float32.

    Returns:
        (N + 1,) int64 offsets, then int64 indices into `train` and float32 distances. Query i has those
        from ``offsets[i]`` up to ``offsets[i + 1]``.

    Raises:
        InputError: More than 100,000,000 pairs lie within the radius.

    Example:
        >>> radius_search(np.uint8([[0], [50], [9]]), np.uint8([[4], [2], [9]]), 4, metric="l1")
        (array([0, 2, 2, 3]), array([1, 0, 2]), array([2., 4., 0.], dtype=float32))
    """
    radius = checked_distance("radius", radius)
    call, measure, queries, trains = take_pair(device, metric, query=query, train=train)
    counts = len(queries.rows), len(trains.rows)
    constraint, limit = masked(call, allowed, counts), measure.limit(radius)
    found: Sequence[Array]
    if not all(counts):
        found = np.zeros(counts[0] + 1, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
    elif call.gpu is None:
        from tiepoint.matching.cpu import search as cpu

        found = cpu.radius_search(queries.rows, trains.rows, measure, limit, constraint)
    else:
        with call.queue() as queue:
            found = gpu.radius_search(queue, queries, trains, measure, limit, constraint)
    offsets, indices, distances = map(call.give, found)
    return offsets, indices, distances


def match(
    a: Features | Array,
    b: Features | Array,
    *,
    ratio: float | None = 0.8,
    mutual: bool = True,
    max_distance: float | None = None,
    metric: str | None = None,
    guide: Any = None,
    near: Array | None = None,
    radius: float | None = None,
    allowed: Array | None = None,
    device: DeviceLike = "auto",
) -> Matches:
    """Pair each row of a with its nearest row of b, and keep the pairs that pass every test.

    If either side comes from `Tilted`, rows that lie at one place count as one point in the tests.

    Args:
        a: Features, or (N, D) uint8 or float descriptors with D up to 4,096.
        b: The same, with M rows of the same kind and width.
        ratio: Keep a pair if its distance is less than this part, in (0, 1], of the distance to the second
            nearest row of b (Lowe, IJCV 2004). None keeps all.
        mutual: Keep a pair only if its row of a is also the nearest to its row of b.
        max_distance: Keep a pair only if its distance is at most this.
        metric: As for `knn`. Features bring theirs; arrays need it named.
        guide: A `Fit` or a relative pose from a to b: only pairs of Features that would be its inliers are
            considered. A row's
            only candidate passes the ratio test, however unlike it is; `max_distance` guards against that.
        near: (N, 2) positions in b, where each row of a is expected. Only the Features of b within `radius`
            are considered, in the same way, and none for a NaN.
        radius: That distance, in pixels.
        allowed: (N, M) mask: only pairs where it is non-zero are considered, in the same way.
        device: Where to compute.

    Example:
        >>> a, b = np.uint8([[0, 0], [50, 50], [99, 99]]), np.uint8([[98, 99], [1, 0]])
        >>> match(a, b, metric="l2").pairs.tolist()
        [[0, 1], [2, 0]]
    """
    filters = checked_filters(ratio, max_distance, mutual)
    call, measure, set_a, set_b = take_pair(device, metric, a=a, b=b)
    constraint = masked(call, allowed, (len(set_a.rows), len(set_b.rows)))
    if guide is not None:
        constraint = guided(constraint, guide, set_a.xy, set_b.xy)
    if near is not None or radius is not None:
        constraint = nearby(constraint, near, radius, len(set_a.rows), set_b.xy)
    if not constraint.allows_all and len(set_b.rows) > 1:
        filters = filters._replace(lone_ratio=0.0)
    return match_pair(call, measure, set_a, set_b, filters, constraint, is_pooled(a) or is_pooled(b))


def match_pair(
    call: Call,
    measure: Measure,
    a: Descriptors,
    b: Descriptors,
    filters: Filters,
    constraint: Constraint,
    by_place: bool = False,
) -> Matches:
    """`match`, for input that has been checked."""
    columns: Sequence[Array]
    if not len(a.rows) or not len(b.rows):
        columns = no_columns()
    elif by_place and a.xy is not None and b.xy is not None:
        columns = pooled.match(partial(_nearest, call, measure), a, b, filters, constraint)
    elif call.gpu is None:
        from tiepoint.matching.cpu import search as cpu

        columns = cpu.match(a, b, measure, filters, constraint)
    else:
        with call.queue() as queue:
            columns = gpu.match(queue, a, b, measure, filters, constraint)
    return as_matches(call, columns, a.xy is not None, b.xy is not None)
