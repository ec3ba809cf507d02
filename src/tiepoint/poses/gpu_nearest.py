"""The k nearest poses on a GPU.

A query's limit is the k-th distance in a sample of the poses. Ever denser samples lower it, so that the last
scan, of all poses, lists a few hundred. If a list overflows even so, what it does hold lowers the limit again
and the scan is repeated: the samples decide the time, never the answer.

Queries that make one batch are searched on a plan's buffers, by a recording while the index stays as it is.
"""

import math
import weakref
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Gpu, Queue, Recording
from tiepoint.devices.plans import Plan, checkout
from tiepoint.devices.sizes import ceil_div, round_up, size_class
from tiepoint.poses.gpu_scan import (
    COUNT_SPACING,
    ITEMS,
    SEARCH_BYTES,
    Packed,
    export_results,
    overflowed,
    read_status,
)

# A list's room. Few queries get more, which saves them a round of launches.
_ROOM, _AMPLE_ROOM, _FEW_QUERIES = 4096, 16384, 32
_MOST_KEYS = 1 << 24  # in the lists of one batch of queries
_MOST_PLANNED_RESULTS = 1 << 18
_SMALLEST_PLANNED = 1 << 18  # bytes of a buffer, so that all small searches share a plan
# Recording takes as long as several calls, and is wasted if a pose is added next.
_REPEATS_BEFORE_RECORDING = 8


class _Layout(NamedTuple):
    """How queries of one shape are searched."""

    wide: bool
    k: int
    room: int
    strides: list[int]
    batch: int
    list_bytes: list[int]
    plan_bytes: tuple[int, ...]  # empty if the search is too large for a plan
    answer: tuple[Field, Field, Field]  # the status, indices and distances, in one buffer of the plan


class _Buffers(NamedTuple):
    """What a search reads and writes. A result is a buffer, and the element at which it starts."""

    rows: Buffer
    lists: list[Buffer]
    status: Buffer
    indices: tuple[Buffer, int]
    distances: tuple[Buffer, int]


def nearest(queue: Queue, poses: Packed, rows: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Indices and distances of the given shape, whose last axis is k."""
    layout = _layout(poses.count, shape, rows.itemsize)
    if sizes := layout.plan_bytes:
        with checkout((_Plan, queue.gpu, sizes), partial(_Plan, queue.gpu, sizes)) as plan:
            return plan.search(queue, poses, layout, rows)
    lists, status = list(map(queue.allocate, layout.list_bytes)), queue.allocate(layout.batch)
    source, indices, distances = queue.borrow(rows), *map(queue.allocate, [8 * math.prod(shape)] * 2)
    for first in range(0, len(rows), layout.batch):
        size, start = min(layout.batch, len(rows) - first), first * layout.k
        buffers = _Buffers(source, lists, status, (indices, start), (distances, start))
        _enqueue(poses, layout, buffers, first, size, queue)
        while read_status(queue, status, rows, first, size):
            _narrow(queue, poses, layout, buffers, size, 1)
    return export_results(queue, indices, distances, shape)


class _Plan(Plan):
    """The buffers for one batch of queries, and the recording of the search that ran on them last."""

    def __init__(self, gpu: Gpu, sizes: tuple[int, ...]) -> None:
        self._rows, self._answer, *self._lists = (self.reserve(gpu, size) for size in sizes)
        self._pinned_rows, self._pinned_answer = map(gpu.pinned, sizes[:2])
        self._layout: _Layout | None = None

    def _prepare(self, poses: Packed, layout: _Layout, resident: bool) -> None:
        self._poses = weakref.ref(poses)  # an idle plan must not keep an index's memory
        self._layout, self._resident, self._repeats, self._recording = layout, resident, 0, Recording()
        indices, distances = ((self._answer, field.offset // 8) for field in layout.answer[1:])
        self._buffers = _Buffers(self._rows, self._lists, self._answer, indices, distances)
        self._staged = Field(0, np.float64 if layout.wide else np.float32, (layout.batch, 7)).view(
            self._pinned_rows
        )
        self._status, self._indices, self._distances = (
            one.view(self._pinned_answer) for one in layout.answer
        )
        self._answer_bytes = layout.answer[2].end
        self._downloaded = self._status if resident else self._pinned_answer[: self._answer_bytes]

    def _enqueue_all(self, poses: Packed, layout: _Layout, queue: Queue) -> Buffer:
        if not self._resident:
            queue.upload(self._rows, self._staged)
        _enqueue(poses, layout, self._buffers, 0, layout.batch, queue)
        queue.download(self._downloaded, self._answer)
        return self._answer

    def search(self, queue: Queue, poses: Packed, layout: _Layout, rows: Array) -> tuple[Array, Array]:
        """Once it is warm, one launch and one wait."""
        if layout is not self._layout or poses is not self._poses() or queue.resident != self._resident:
            self._prepare(poses, layout, queue.resident)
        if self._repeats < _REPEATS_BEFORE_RECORDING:
            self._repeats, self._recording = self._repeats + 1, Recording()
        if not self._resident:
            self._staged[:] = rows
        inputs, enqueue = [(self._rows, rows, 0)] * self._resident, partial(self._enqueue_all, poses, layout)
        answer = queue.replay(self._recording, enqueue, inputs, self._answer_bytes)
        on_device = queue.export(answer, *layout.answer[1:]) if self._resident else None
        queue.wait()
        while overflowed(self._status, rows, 0):
            _narrow(queue, poses, layout, self._buffers, layout.batch, 1)
            queue.download(self._downloaded, self._answer)
            if on_device:
                queue.copy(answer, self._answer, self._answer_bytes)
            queue.wait()
        indices, distances = on_device or (self._indices.copy(), self._distances.copy())
        return indices, distances


def _enqueue(poses: Packed, layout: _Layout, buffers: _Buffers, first: int, size: int, queue: Queue) -> None:
    """All that `size` queries from row `first` on need, unless a list overflows."""
    wanted = buffers.rows, layout.wide, first, layout.k, layout.room
    arguments = *poses.sample(layout.strides[0]), *wanted, *buffers.lists, buffers.status
    queue.launch(poses.program, "seed", size, ITEMS, *arguments)
    for stride in layout.strides[1:]:
        _narrow(queue, poses, layout, buffers, size, stride)


def _narrow(queue: Queue, poses: Packed, layout: _Layout, buffers: _Buffers, size: int, stride: int) -> None:
    poses.scan(queue, stride, size, *buffers.lists)
    results = *buffers.indices, *buffers.distances, buffers.status
    queue.launch(poses.program, "keep_nearest", size, ITEMS, *buffers.lists, layout.k, *results)


@lru_cache(maxsize=64)
def _layout(count: int, shape: tuple[int, ...], itemsize: int) -> _Layout:
    queries, k = math.prod(shape[:-1]), shape[-1]
    room, strides = _schedule(count, queries, k)
    batch = max(1, min(queries, _MOST_KEYS // room))
    list_bytes = [batch * size for size in (SEARCH_BYTES, 4 * COUNT_SPACING, 8 * room)]
    indices = Field(round_up(queries, 256), np.int64, shape)
    fields = Field(0, np.uint8, (queries,)), indices, Field(round_up(indices.end, 256), np.float64, shape)
    planned = batch == queries and queries * k <= _MOST_PLANNED_RESULTS
    sizes = (7 * itemsize * queries, fields[2].end, *list_bytes) if planned else ()
    plan_bytes = tuple(size_class(max(size, _SMALLEST_PLANNED)) for size in sizes)
    return _Layout(itemsize == 8, k, room, strides, batch, list_bytes, plan_bytes, fields)


def _schedule(count: int, queries: int, k: int) -> tuple[int, list[int]]:
    """The room of a list, and the strides of the samples: at least two, of which the last is 1."""
    # A sample g times as dense lists about g·k poses, and with a small k often several times that.
    margin = 4 * (k + 4)
    room = max(_AMPLE_ROOM if queries <= _FEW_QUERIES else _ROOM, 4 * margin)
    sparsest = max(1, ceil_div(count, room // 4))
    scans = max(1, math.ceil(math.log(sparsest, room // margin)))
    step = math.ceil(sparsest ** (1 / scans))
    return max(1, min(room, count)), [step**power for power in range(scans, -1, -1)]
