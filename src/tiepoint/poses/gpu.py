"""The index on a GPU: a scan keeps the poses within each query's limit, and skips runs that are too far."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Gpu, Queue
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.poses.gpu_nearest import nearest
from tiepoint.poses.gpu_scan import (
    COUNT_SPACING,
    ITEMS,
    SEARCH_BYTES,
    Packed,
    as_floats,
    export_results,
    read_status,
)
from tiepoint.poses.metric import Metric
from tiepoint.primitives.lists import list_offsets
from tiepoint.primitives.ordering.gpu import KeySorter

_GIVEN_BYTES, _POSE_BYTES = 56, 48
_GROWTH = 1.25
_MOST_ROWS_OF_GROUPS = 1024
# Sorting by place pays for many queries, once the poses added since are many, and a good share of all.
_MANY_QUERIES, _MANY_POSES, _UNSORTED_SHARE = 32, 1 << 16, 1 / 8


class Scan:
    """The poses on a GPU, both packed for the kernels and as they were given, for pickling."""

    def __init__(self, metric: Metric, gpu: Gpu) -> None:
        self._gpu, self._capacity, self._sorted = gpu, 0, 0
        self._given, self._poses = gpu.reserve(0), Packed(metric, gpu.reserve(0), 0)
        self._program = self._poses.program

    @property
    def count(self) -> int:
        """How many poses there are."""
        return self._poses.count

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return self._capacity * (_GIVEN_BYTES + _POSE_BYTES)

    def _reserve(self, queue: Queue, capacity: int) -> None:
        given, poses = self._gpu.reserve(capacity * _GIVEN_BYTES), self._gpu.reserve(capacity * _POSE_BYTES)
        queue.copy(given, self._given, self.count * _GIVEN_BYTES)
        queue.copy(poses, self._poses.buffer, self.count * _POSE_BYTES)
        queue.wait()
        self._given, self._poses, self._capacity = given, replace(self._poses, buffer=poses), capacity

    def add(self, call: Call, poses: Array) -> None:
        """Append (N, 7) rows."""
        rows, stop = contiguous(poses, np.float64), self.count + len(poses)
        with call.queue() as queue:
            if stop > self._capacity:
                self._reserve(queue, max(stop, int(_GROWTH * self.count), ITEMS))
            queue.write(self._given, rows, self.count * _GIVEN_BYTES)
            self._pack(queue, rows, self._given, self.count, self._poses.buffer)
        self._poses = replace(self._poses, count=stop)

    def _pack(self, queue: Queue, rows: Array, source: Buffer, start: int, target: Buffer) -> None:
        """Pack and check rows, which lie in `source` from row `start` on."""
        status = queue.allocate(len(rows))
        arguments = source, rows.itemsize == 8, start, start + len(rows), target, status
        queue.launch(self._program, "pack", _groups(len(rows)), ITEMS, *arguments)
        read_status(queue, status, rows, 0, len(rows))

    def _packed(self, queue: Queue, queries: Array) -> Buffer:
        rows, packed = as_floats(queries), queue.allocate(len(queries) * _POSE_BYTES)
        self._pack(queue, rows, queue.borrow(rows), 0, packed)
        return packed

    def _arrange_for(self, queue: Queue, queries: int) -> None:
        count, poses = self.count, self._poses.buffer
        if queries < _MANY_QUERIES or count - self._sorted < max(_MANY_POSES, _UNSORTED_SHARE * count):
            return
        sorter = KeySorter(Plan(), self._gpu, count)
        queue.launch(self._program, "key_by_cell", _groups(count), ITEMS, poses, count, sorter.keys)
        keys = sorter.enqueue(queue, queue.borrow(np.array([count], np.int32)), count)
        queue.launch(self._program, "pack_in_order", _groups(count), ITEMS, self._given, keys, count, poses)
        queue.wait()  # before the sorter's memory goes
        self._sorted = count

    def knn(self, call: Call, queries: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Indices and distances of the given shape, whose last axis is k."""
        rows = as_floats(queries)
        with call.queue() as queue:
            self._arrange_for(queue, len(rows))
            return nearest(queue, self._poses, rows, shape)

    def radius_search(self, call: Call, queries: Array, radius: float) -> tuple[Array, Array, Array]:
        """Offsets, indices and distances. One scan counts the neighbours, and a second lists them."""
        size = len(queries)
        limit = np.float32(min(radius, float(np.finfo(np.float32).max)))
        limit = np.nextafter(limit, np.float32(0)) if float(limit) > radius else abs(limit)
        with call.queue() as queue:
            self._arrange_for(queue, size)
            packed = self._packed(queue, queries)
            searches, counts = queue.allocate(size * SEARCH_BYTES), queue.allocate(size * 4 * COUNT_SPACING)

            def fill_lists(offsets: NDArray[np.int64]) -> tuple[Buffer, Buffer]:
                keys, starts = queue.allocate(8 * int(offsets[-1])), queue.borrow(offsets)
                arguments = packed, size, limit, starts, searches, counts
                queue.launch(self._program, "open_lists", _groups(size), ITEMS, *arguments)
                self._poses.scan(queue, 1, size, searches, counts, keys)
                return keys, starts

            keys, starts = fill_lists(np.zeros(size + 1, np.int64))
            offsets = list_offsets(queue.read(counts, Field(0, np.int32, (size, COUNT_SPACING)))[0][:, 0])
            keys, starts = fill_lists(offsets)
            total = int(offsets[-1])
            results = queue.allocate(8 * total), queue.allocate(8 * total)
            if total:
                queue.launch(self._program, "keep_all", size, ITEMS, searches, keys, *results)
            (exported,) = queue.export(starts, Field(0, np.int64, offsets.shape))
            return exported, *export_results(queue, *results, (total,))

    def distances(self, call: Call, queries: Array, shape: tuple[int, ...]) -> Array:
        """All distances, in the given shape."""
        with call.queue() as queue:
            packed, distances = self._packed(queue, queries), queue.allocate(8 * math.prod(shape))
            groups = _groups(self.count), max(1, min(len(queries), _MOST_ROWS_OF_GROUPS))
            poses = self._poses.buffer, self.count, self._poses.metric.weight
            arguments = *poses, packed, len(queries), distances
            queue.launch(self._program, "measure_all", groups, ITEMS, *arguments)
            return queue.export(distances, Field(0, np.float64, shape))[0]

    def poses(self) -> NDArray[np.float64]:
        """(N, 7) rows in the order in which they were added."""
        with self._gpu.queue() as queue:
            return queue.read(self._given, Field(0, np.float64, (self.count, 7)))[0]


def _groups(items: int) -> int:
    return max(1, ceil_div(items, ITEMS))
