"""The index on the CPU: a tree of bounding boxes over the poses, in float64.

The poses lie in one array. A box bounds each FAN_OUT of them in all seven coordinates, another each FAN_OUT
of those boxes, and so on. Searching is exact whatever their order, and fast when it is that of a k-d tree.
New poses go to the end. When the count carries into bit b, the last 2^b poses or so are put in that order
again, so a pose takes part in log N rearrangements, and no order of insertion unbalances the tree.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.device import Array
from tiepoint.devices.plans import aligned_empty
from tiepoint.devices.sizes import ceil_div
from tiepoint.poses import cpu_build, cpu_search
from tiepoint.poses.cpu_build import BOX_ROW, FAN_OUT, INDEX, ROW
from tiepoint.poses.forms import bad_pose
from tiepoint.poses.metric import Metric
from tiepoint.primitives.lists import list_offsets

_GROWTH = 1.5
_FEWEST_ARRANGED = 4 * FAN_OUT
_CACHED_ROWS = 1 << 13  # half a megabyte, which one thread arranges to the end
_QUERY_GRAIN = 16
_DISTANCE_GRAIN = 1 << 14


class Tree:
    """The poses, and the boxes above them."""

    def __init__(self, metric: Metric) -> None:
        self.count = 0
        self._metric = metric
        self._groups = _empty_groups(0)
        self._reserve(1)

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return self._groups.nbytes + self._boxes.nbytes

    def _reserve(self, capacity: int) -> None:
        """Move to larger arrays."""
        sizes = [ceil_div(capacity, FAN_OUT)]
        while sizes[-1] > 1:
            sizes.append(ceil_div(sizes[-1], FAN_OUT))
        groups = aligned_empty((sizes[0], ROW, FAN_OUT), np.float64)
        groups[: len(self._groups)] = self._groups
        boxes = aligned_empty((sum(sizes[1:]), BOX_ROW, FAN_OUT), np.float64)
        # Level 0 is the poses; the boxes of level l start at group starts[l].
        starts = np.cumsum([0, 0, *sizes[1:]], dtype=np.int64)[:-1]
        cpu_build.fit_boxes(groups, boxes, starts, 0, self.count)
        self._groups, self._boxes, self._starts = groups, boxes, starts

    def add(self, call: Call, poses: Array) -> None:
        """Append (N, 7) rows."""
        start, stop = self.count, self.count + len(poses)
        if stop > FAN_OUT * len(self._groups):
            self._reserve(max(stop, int(_GROWTH * start)))
        _normalise(poses, self._groups, start)
        size = 1 << (start ^ stop).bit_length()
        try:
            if size > _FEWEST_ARRANGED:
                start -= start % size
                self._arrange(start, stop, size)
        finally:
            # Even if interrupted, since old poses and new have been mixed.
            cpu_build.fit_boxes(self._groups, self._boxes, self._starts, start, stop)
            self.count = stop

    def _arrange(self, start: int, stop: int, size: int) -> None:
        """Put poses in k-d order. `start` is a multiple of `size`, a power of two that covers them."""
        groups = self._groups[start // FAN_OUT : ceil_div(stop, FAN_OUT)]
        rows = groups.reshape(-1, ROW)[: stop - start]
        try:
            cpu_build.transpose(groups)
            while size > FAN_OUT:
                finest = size // 2 if size > _CACHED_ROWS else FAN_OUT
                in_parallel(
                    cpu_build.arrange, ceil_div(len(rows), size), rows, size, finest, self._metric.stretch
                )
                size = finest
        finally:
            cpu_build.transpose(groups.reshape(-1, FAN_OUT, ROW))

    def knn(self, call: Call, queries: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Indices and distances of the given shape, whose last axis is k."""
        offsets = np.arange(0, math.prod(shape) + 1, shape[-1], dtype=np.int64)
        _, indices, distances = self._search(_query_groups(queries), math.inf, offsets)
        return indices.reshape(shape), distances.reshape(shape)

    def radius_search(self, call: Call, queries: Array, radius: float) -> tuple[Array, Array, Array]:
        """Offsets, indices and distances. One search counts the neighbours, and a second lists them."""
        groups = _query_groups(queries)
        offsets = list_offsets(self._search(groups, radius, np.zeros(len(queries) + 1, np.int64))[0])
        return offsets, *self._search(groups, radius, offsets)[1:]

    def _search(self, queries: Array, radius: float, offsets: Array) -> tuple[Array, Array, Array]:
        count, total = len(offsets) - 1, offsets[-1]
        found = np.empty(count, np.int64), np.empty(total, np.int64), np.empty(total)
        tree = self._groups, self._boxes, self._starts, self.count, *self._metric
        arguments = *tree, queries, radius, offsets, *found
        in_parallel(cpu_search.search, count, *arguments, grain=_QUERY_GRAIN)
        return found

    def distances(self, call: Call, queries: Array, shape: tuple[int, ...]) -> Array:
        """All distances, in the given shape."""
        distances = np.empty((len(queries), self.count))
        arguments = self._groups, *self._metric, _query_groups(queries), distances
        grain = ceil_div(_DISTANCE_GRAIN, FAN_OUT * max(1, len(queries)))
        in_parallel(cpu_search.measure_all, ceil_div(self.count, FAN_OUT), *arguments, grain=grain)
        return distances.reshape(shape)

    def poses(self) -> NDArray[np.float64]:
        """(N, 7) rows in the order in which they were added."""
        rows, poses = self._groups.swapaxes(1, 2).reshape(-1, ROW)[: self.count], np.empty((self.count, 7))
        poses[rows[:, INDEX].astype(np.int64)] = rows[:, :INDEX]
        return poses


def _empty_groups(count: int) -> NDArray[np.float64]:
    return np.empty((ceil_div(count, FAN_OUT), ROW, FAN_OUT))


def _normalise(poses: Array, groups: NDArray[np.float64], start: int) -> None:
    cpu_build.normalise(contiguous(poses, np.float64), groups, start, bad := np.empty(1, np.int64))
    if bad[0] >= 0:
        raise bad_pose(poses, bad.item())


def _query_groups(queries: Array) -> NDArray[np.float64]:
    groups = _empty_groups(len(queries))
    _normalise(queries, groups, 0)
    return groups
