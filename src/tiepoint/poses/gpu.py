"""The index on a GPU: every query meets every pose, in a scan that keeps only those within its limit.

For the k nearest, the limit is the k-th distance in a sample of the poses. Ever denser samples lower it, so
that the last scan, of all poses, lists a few hundred. If a list overflows even so, what it does hold lowers
the limit again and the scan is repeated: the samples decide the time, never the answer.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call, contiguous
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Gpu, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div
from tiepoint.poses.forms import bad_pose
from tiepoint.poses.metric import LARGEST, SMALLEST_NORM, Metric
from tiepoint.primitives.lists import list_offsets

_ITEMS = 256
_HELD = 4
_QUERY_TILE = 64
_COUNT_SPACING = 32  # ints, so that two queries' atomic counters do not share a cache line
_OVERFLOWED, _NO_POSE = 1, 2
_GIVEN_BYTES, _POSE_BYTES, _SEARCH_BYTES = 56, 48, 64
_GROWTH = 1.25
# A list's room. Few queries get more, which saves them a round of launches.
_ROOM, _AMPLE_ROOM, _FEW_QUERIES = 4096, 16384, 32
_MOST_KEYS = 1 << 24  # in the lists of one batch of queries
_MOST_ROWS_OF_GROUPS = 1024

_CONSTANTS = {
    "ITEMS": _ITEMS,
    "HELD": _HELD,
    "QUERY_TILE": _QUERY_TILE,
    "MOST_WAITING": 8192,
    "COUNT_SPACING": _COUNT_SPACING,
    "FEW": 32,
    "OVERFLOWED": _OVERFLOWED,
    "NO_POSE": _NO_POSE,
    "LARGEST": LARGEST,
    "SMALLEST_NORM": SMALLEST_NORM,
}
PROGRAMS = [
    Program(["poses/pose.h", "poses/scan.cl", "poses/lists.cl"], {**_CONSTANTS, "PSEUDO": pseudo})
    for pseudo in (False, True)
]


class Scan:
    """The poses on a GPU, both packed for the kernels and as they were given, for pickling."""

    def __init__(self, metric: Metric, gpu: Gpu) -> None:
        self.count = self._capacity = 0
        self._metric, self._gpu, self._program = metric, gpu, PROGRAMS[metric.pseudo]
        self._given, self._poses = gpu.reserve(0), gpu.reserve(0)

    @property
    def nbytes(self) -> int:
        """The memory held."""
        return self._capacity * (_GIVEN_BYTES + _POSE_BYTES)

    def _reserve(self, queue: Queue, capacity: int) -> None:
        given, poses = self._gpu.reserve(capacity * _GIVEN_BYTES), self._gpu.reserve(capacity * _POSE_BYTES)
        queue.copy(given, self._given, self.count * _GIVEN_BYTES)
        queue.copy(poses, self._poses, self.count * _POSE_BYTES)
        queue.wait()
        self._given, self._poses, self._capacity = given, poses, capacity

    def add(self, call: Call, poses: Array) -> None:
        """Append (N, 7) rows."""
        rows, stop = contiguous(poses, np.float64), self.count + len(poses)
        with call.queue() as queue:
            if stop > self._capacity:
                self._reserve(queue, max(stop, int(_GROWTH * self.count), _ITEMS))
            queue.write(self._given, rows, self.count * _GIVEN_BYTES)
            self._pack(queue, rows, self._given, self.count, self._poses)
        self.count = stop

    def _pack(self, queue: Queue, rows: Array, source: Buffer, start: int, target: Buffer) -> None:
        """Pack and check rows, which lie in `source` from row `start` on."""
        status = queue.allocate(len(rows))
        arguments = source, rows.itemsize == 8, start, start + len(rows), target, status
        queue.launch(self._program, "pack", _groups(len(rows)), _ITEMS, *arguments)
        _read_status(queue, status, rows, 0, len(rows))

    def _packed(self, queue: Queue, queries: Array) -> Buffer:
        rows, packed = _floats(queries), queue.allocate(len(queries) * _POSE_BYTES)
        self._pack(queue, rows, queue.borrow(rows), 0, packed)
        return packed

    def _scan(self, queue: Queue, stride: int, queries: int, searches: Buffer, *lists: Buffer) -> None:
        groups = ceil_div(ceil_div(self.count, stride), _HELD * _ITEMS) * ceil_div(queries, _QUERY_TILE)
        if groups:
            poses = self._poses, self.count, stride, self._metric.weight, self._metric.stretch
            queue.launch(self._program, "scan", groups, _ITEMS, *poses, searches, queries, *lists)

    def knn(self, call: Call, queries: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Indices and distances of the given shape, whose last axis is k."""
        rows, k = _floats(queries), shape[-1]
        room, (sparsest, *strides) = _schedule(self.count, len(rows), k)
        batch = max(1, min(len(rows), _MOST_KEYS // room))
        with call.queue() as queue:
            source, results = queue.borrow(rows), _allocate_results(queue, len(rows) * k)
            lists = [queue.allocate(batch * size) for size in (_SEARCH_BYTES, 4 * _COUNT_SPACING, 8 * room)]
            status = queue.allocate(batch)
            for first in range(0, len(rows), batch):
                size = min(batch, len(rows) - first)
                sample = self._poses, self.count, sparsest, self._metric.weight, self._metric.stretch
                wanted = source, rows.itemsize == 8, first, k, room
                queue.launch(self._program, "seed", size, _ITEMS, *sample, *wanted, *lists, status)
                pending = strides
                while pending:
                    for stride in pending:
                        self._scan(queue, stride, size, *lists)
                        arguments = *lists, first, k, *results, status
                        queue.launch(self._program, "keep_nearest", size, _ITEMS, *arguments)
                    pending = [1] if _read_status(queue, status, rows, first, size) else []
            return _export_results(queue, results, shape)

    def radius_search(self, call: Call, queries: Array, radius: float) -> tuple[Array, Array, Array]:
        """Offsets, indices and distances. One scan counts the neighbours, and a second lists them."""
        size = len(queries)
        limit = np.float32(min(radius, float(np.finfo(np.float32).max)))
        limit = np.nextafter(limit, np.float32(0)) if float(limit) > radius else abs(limit)
        with call.queue() as queue:
            packed = self._packed(queue, queries)
            searches, counts = queue.allocate(size * _SEARCH_BYTES), queue.allocate(size * 4 * _COUNT_SPACING)

            def fill_lists(offsets: NDArray[np.int64]) -> tuple[Buffer, Buffer]:
                keys, starts = queue.allocate(8 * int(offsets[-1])), queue.borrow(offsets)
                arguments = packed, size, limit, starts, searches, counts
                queue.launch(self._program, "open_lists", _groups(size), _ITEMS, *arguments)
                self._scan(queue, 1, size, searches, counts, keys)
                return keys, starts

            keys, starts = fill_lists(np.zeros(size + 1, np.int64))
            offsets = list_offsets(queue.read(counts, Field(0, np.int32, (size, _COUNT_SPACING)))[0][:, 0])
            keys, starts = fill_lists(offsets)
            total = int(offsets[-1])
            results = _allocate_results(queue, total)
            if total:
                queue.launch(self._program, "keep_all", size, _ITEMS, searches, keys, *results)
            (exported,) = queue.export(starts, Field(0, np.int64, offsets.shape))
            return exported, *_export_results(queue, results, (total,))

    def distances(self, call: Call, queries: Array, shape: tuple[int, ...]) -> Array:
        """All distances, in the given shape."""
        with call.queue() as queue:
            packed, distances = self._packed(queue, queries), queue.allocate(8 * math.prod(shape))
            groups = _groups(self.count), max(1, min(len(queries), _MOST_ROWS_OF_GROUPS))
            arguments = self._poses, self.count, self._metric.weight, packed, len(queries), distances
            queue.launch(self._program, "measure_all", groups, _ITEMS, *arguments)
            return queue.export(distances, Field(0, np.float64, shape))[0]

    def poses(self) -> NDArray[np.float64]:
        """(N, 7) rows in the order in which they were added."""
        with self._gpu.queue() as queue:
            return queue.read(self._given, Field(0, np.float64, (self.count, 7)))[0]


@lru_cache(maxsize=16)
def _schedule(count: int, queries: int, k: int) -> tuple[int, list[int]]:
    """The room of a list, and the strides of the samples: at least two, of which the last is 1."""
    # A sample g times as dense lists about g·k poses, and with a small k often several times that.
    margin = 4 * (k + 4)
    room = max(_AMPLE_ROOM if queries <= _FEW_QUERIES else _ROOM, 4 * margin)
    sparsest = max(1, ceil_div(count, room // 4))
    scans = max(1, math.ceil(math.log(sparsest, room // margin)))
    step = math.ceil(sparsest ** (1 / scans))
    return max(1, min(room, count)), [step**power for power in range(scans, -1, -1)]


def _groups(items: int) -> int:
    return max(1, ceil_div(items, _ITEMS))


def _floats(rows: Array) -> Array:
    return contiguous(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def _read_status(queue: Queue, status: Buffer, rows: Array, first: int, size: int) -> bool:
    """Whether a list has overflowed. Raises the error for the first row that is no pose."""
    flags = queue.read(status, Field(0, np.uint8, (size,)))[0].tobytes()
    if _NO_POSE in flags:
        raise bad_pose(rows, first + flags.index(_NO_POSE))
    return _OVERFLOWED in flags


def _allocate_results(queue: Queue, size: int) -> tuple[Buffer, Buffer]:
    return queue.allocate(8 * size), queue.allocate(8 * size)


def _export_results(
    queue: Queue, results: tuple[Buffer, Buffer], shape: tuple[int, ...]
) -> tuple[Array, Array]:
    (indices,) = queue.export(results[0], Field(0, np.int64, shape))
    (distances,) = queue.export(results[1], Field(0, np.float64, shape))
    return indices, distances
