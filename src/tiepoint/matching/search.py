"""Exact search among descriptors: `knn` and `match`.

Every query meets every train row, but no matrix of distances is stored: each device keeps the best two
of a query as it goes. Rows are ranked on the integer ‖q − t‖², then on their index. The distance reported
is the square root of that integer, taken in float32, so all devices give the same bits.
"""

import math

import numpy as np

from tiepoint import checks
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.features.record import Features
from tiepoint.matching import gpu
from tiepoint.matching.descriptors import take_pair
from tiepoint.matching.gate import OPEN
from tiepoint.matching.record import Filters, Matches

MAX_K = 2
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def knn(
    query: Features | Array,
    train: Features | Array,
    k: int = 2,
    *,
    metric: str | None = None,
    device: DeviceLike = "auto",
) -> tuple[Array, Array]:
    """The k nearest train rows of each query row, exactly. Ties go to the lower index.

    Args:
        query: Features, or (N, D) uint8 descriptors with D up to 4,096.
        train: The same, with any number of rows.
        k: 1 or 2.
        metric: "l2", the Euclidean distance (not squared). Features bring theirs; arrays need it named.
        device: Where to compute.

    Returns:
        (N, k) int64 indices into `train` and (N, k) float32 distances, nearest first. Where `train` has
        fewer than k rows, they are padded with -1 and inf.

    Example:
        >>> knn(np.uint8([[0, 0]]), np.uint8([[6, 8], [3, 4], [9, 9]]), metric="l2")
        (array([[1, 0]]), array([[ 5., 10.]], dtype=float32))
    """
    k = checks.integer("k", k, 1, MAX_K)
    call, measure, (queries, _), (trains, _) = take_pair(device, metric, query=query, train=train)
    if not len(queries) or not len(trains):
        shape = len(queries), k
        indices, distances = np.full(shape, -1, np.int64), np.full(shape, np.inf, np.float32)
    elif call.gpu is None:
        from tiepoint.matching import cpu

        indices, distances = cpu.knn(queries, trains, measure, k, OPEN)
    else:
        with call.queue() as queue:
            indices, distances = gpu.knn(queue, queries, trains, measure, k)
    return call.give(indices), call.give(distances)


def match(
    a: Features | Array,
    b: Features | Array,
    *,
    ratio: float | None = 0.8,
    mutual: bool = True,
    max_distance: float | None = None,
    metric: str | None = None,
    device: DeviceLike = "auto",
) -> Matches:
    """Pair each row of a with its nearest row of b, and keep the pairs that pass every test.

    Args:
        a: Features, or (N, D) uint8 descriptors with D up to 4,096.
        b: The same, of the same kind and width.
        ratio: Keep a pair if its distance is less than this part, in (0, 1], of the distance to the second
            nearest row of b (Lowe, IJCV 2004). None keeps all.
        mutual: Keep a pair only if its row of a is also the nearest to its row of b.
        max_distance: Keep a pair only if its distance is at most this.
        metric: "l2", the Euclidean distance (not squared). Features bring theirs; arrays need it named.
        device: Where to compute.

    Example:
        >>> a, b = np.uint8([[0, 0], [50, 50], [99, 99]]), np.uint8([[98, 99], [1, 0]])
        >>> match(a, b, metric="l2").pairs.tolist()
        [[0, 1], [2, 0]]
    """
    filters = _filters(ratio, max_distance, mutual)
    call, measure, set_a, set_b = take_pair(device, metric, a=a, b=b)
    if not len(set_a.rows) or not len(set_b.rows):
        columns: list[Array | None] = [np.empty((0, 2), np.int64), *np.empty((2, 0), np.float32)]
        columns += [None if xy is None else np.empty((0, 2), np.float32) for _, xy in (set_a, set_b)]
    elif call.gpu is None:
        from tiepoint.matching import cpu

        columns = cpu.match(set_a, set_b, measure, filters, OPEN)
    else:
        with call.queue() as queue:
            columns = gpu.match(queue, set_a, set_b, measure, filters)
    return Matches(*[None if column is None else call.give(column) for column in columns])


def _filters(ratio: float | None, max_distance: float | None, mutual: bool) -> Filters:
    ratio = math.inf if ratio is None else checks.number("ratio", ratio, 0, 1, above=True)
    if max_distance is None:
        max_distance = math.inf
    else:
        max_distance = min(checks.number("max_distance", max_distance, 0), _LARGEST_FLOAT32)
    return Filters(ratio, max_distance, checks.flag("mutual", mutual))
