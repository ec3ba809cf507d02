"""What every extractor does on a GPU: one recording from intensity to a table of features, and one wait."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Input, Queue, Recording
from tiepoint.devices.gpu.rows import LARGEST_FETCHED_WHOLE, DeviceRows
from tiepoint.devices.plans import Plan, checkout
from tiepoint.devices.sizes import round_up
from tiepoint.features.columns import Points, column_types
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.gpu import intensity, intensity_of_bytes

_HEADER_BYTES = 256
_COUNTERS, _COUNT = Field(0, np.int32, (2,)), Field(4, np.int32, (1,))
_NAMES = "xy", "size", "angle", "response", "level", "descriptors"

COUNTER_BYTES = _COUNTERS.end
TABLE_HEADER = "features/table.h"
TABLE_CONSTANTS = {"TABLE_HEADER_BYTES": _HEADER_BYTES}


class FeatureTable:
    """The layout of a buffer with two counters and a column for each field of `Features`: see table.h."""

    def __init__(self, rows: int, descriptor_size: int) -> None:
        self.rows = round_up(rows, 64)
        self.nbytes = _HEADER_BYTES
        self.columns: dict[str, Field] = {}
        for name, (dtype, row) in zip(
            _NAMES[: None if descriptor_size else -1], column_types(descriptor_size), strict=False
        ):
            self.columns[name] = Field(self.nbytes, dtype, (self.rows, *row))
            self.nbytes = self.columns[name].end

    def over(self, buffer: Buffer) -> DeviceRows:
        """The features in a buffer of this layout."""
        return DeviceRows(buffer, _COUNT, self.columns, self.rows)


class ExtractionPlan(Plan, ABC):
    """The buffers and launches of one extractor for one image shape.

    Kernels count every candidate and feature, also those for which there is no room. If any did not fit,
    the room is made and the work done again, so a full buffer never decides which points survive.

    Attributes:
        intensity: The frame's intensity, without gaps between rows, in a buffer of at least `pixels`. It
            is float32, or if `eight_bit` the frame's own uint8 pixels, which must be the same values.
        mask: A byte for each pixel, if `masked`.
        features: The buffer that `table` lays out. Its counters are cleared before `enqueue`.
        capacity: How many candidates there is room for: none until `make_room`.
        recording: The launches on the present buffers. It is replaced when they are.
    """

    descriptor_size: int

    def __init__(
        self,
        queue: Queue,
        shape: tuple[int, int],
        masked: bool,
        limit: int,
        eight_bit: bool = False,
        pixels: int = 0,
    ) -> None:
        self.shape, self.masked, self.limit, self.eight_bit = shape, masked, limit, eight_bit
        self.intensity = self.reserve(queue.gpu, (1 if eight_bit else 4) * max(shape[0] * shape[1], pixels))
        self.mask = self.reserve(queue.gpu, shape[0] * shape[1]) if masked else self.intensity
        self.capacity = self._fixed_bytes = self._plain_channels = 0
        self._counters, self._was_full = queue.gpu.pinned(_COUNTERS.end), False
        self._counters_view = _COUNTERS.view(self._counters)

    @abstractmethod
    def usual_candidates(self) -> int:
        """A number of candidates that few photos of this shape exceed."""

    @abstractmethod
    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        """Reserve whatever grows with the number of candidates. `table` is laid out already."""

    @abstractmethod
    def enqueue(self, queue: Queue) -> None:
        """Queue everything from `intensity` to `features`."""

    def enqueue_descriptors(self, queue: Queue, features: Buffer, table: FeatureTable) -> None:
        """Queue everything from `intensity` and a table's count, xy, size and angle to its descriptors."""
        raise NotImplementedError

    def expect_bytes(self, queue: Queue, channels: int) -> None:
        """Take only frames with these `plain_channels`, so that their conversion is part of the recording."""
        self._plain_channels = channels
        self._pixels = self.reserve(queue.gpu, channels * self.shape[0] * self.shape[1])

    def enqueue_intensity(self, queue: Queue) -> None:
        """Queue whatever `load` has left to do."""
        if self._plain_channels:
            count = self.shape[0] * self.shape[1]
            intensity_of_bytes(queue, self._pixels, count, self._plain_channels, self.intensity)

    def inputs(self, queue: Queue, frame: Frame) -> list[Input]:
        """Take in a frame and its mask, but for the copies that are returned."""
        masks = [] if frame.mask is None else [(self.mask, frame.mask, 0)]
        if self.eight_bit or self._plain_channels:
            return [*masks, (self.intensity if self.eight_bit else self._pixels, frame.pixels, 0)]
        for mask in masks:
            queue.write(*mask)
        intensity(queue, frame, self.mask if self.masked else None, self.intensity)
        return []

    def load(self, queue: Queue, frame: Frame) -> None:
        """Take in a frame and its mask."""
        for copy in self.inputs(queue, frame):
            queue.write(*copy)

    def make_room(self, queue: Queue, capacity: int) -> None:
        """Replace the buffers that grow with the number of candidates. A failure leaves no room."""
        self.nbytes = self._fixed_bytes = self._fixed_bytes or self.nbytes
        self.capacity, self.recording = 0, Recording()
        self.table = FeatureTable(min(self.limit, capacity), self.descriptor_size)
        self.features = self.reserve(queue.gpu, self.table.nbytes)
        self.rows = self.table.over(self.features)
        self._counted: defaultdict[tuple[bool, int], Recording] = defaultdict(Recording)
        self.reserve_candidates(queue, capacity)
        self.capacity = capacity

    def ensure_room(self, queue: Queue) -> None:
        """Make the usual room, unless there is some."""
        if not self.capacity:
            self.make_room(queue, self.usual_candidates())

    def enqueue_all(self, queue: Queue) -> DeviceRows:
        """Queue the work for the loaded frame. Its features are whole unless `count_in` says otherwise."""
        queue.zero(self.features, _COUNTERS.end)
        self.enqueue_intensity(queue)
        self.enqueue(queue)
        return self.rows

    def _enqueue_and_count(self, queue: Queue) -> Buffer:
        self.enqueue_all(queue)
        queue.download(self._counters, self.features)
        return self.features

    def run(self, queue: Queue, inputs: Sequence[Input] = ()) -> Sequence[Array]:
        """The columns of a frame's features. It is loaded already, but for its `inputs`."""
        self.ensure_room(queue)
        rows, columns, whole = self.rows, None, None
        if not queue.resident and self.table.nbytes <= LARGEST_FETCHED_WHOLE:
            queue.replay(self.recording, self.enqueue_all, inputs)
            queue.download(whole := queue.gpu.pinned(self.table.nbytes), self.features)
        else:
            recording = self._counted[queue.resident, len(inputs)]
            buffer = queue.replay(recording, self._enqueue_and_count, inputs, self.table.nbytes)
            rows = DeviceRows(buffer, *rows[1:])
            if queue.resident and self._was_full:  # then this one may be, so make its views meanwhile
                columns = queue.export(buffer, *rows.columns.values())
        queue.wait()
        if (count := self.count_in(self._counters if whole is None else whole)) is None:
            self.grow(queue, self._counters if whole is None else whole)
            return self.run(queue)
        if whole is not None:
            return rows.in_download(queue, whole, count)
        self._was_full = count == self.table.rows
        return rows.export(queue, count) if columns is None else rows.cut(columns, count)

    def columns(self, queue: Queue) -> Sequence[Array]:
        """The results of `enqueue_all` on another queue, which has been waited for."""
        queue.download(self._counters, self.features)
        queue.wait()
        if (count := self.count_in(self._counters)) is None:
            self.grow(queue, self._counters)
            return self.run(queue)
        return (self.rows.copy(queue) if queue.resident else self.rows).export(queue, count)

    def count_in(self, downloaded: NDArray[np.uint8]) -> int | None:
        """How many features a host copy of `features` holds, or None if there was too little room."""
        counts = self._counters_view if downloaded is self._counters else _COUNTERS.view(downloaded)
        candidates, count = counts.tolist()
        return count if max(candidates, count) <= self.capacity else None

    def grow(self, queue: Queue, downloaded: NDArray[np.uint8]) -> None:
        """Make the room that such a copy shows to be lacking, and some more."""
        self.make_room(queue, int(_COUNTERS.view(downloaded).max()) * 3 // 2)


PlanMaker = Callable[[Queue, Any, tuple[int, int], bool], ExtractionPlan]
"""A subclass of `ExtractionPlan`, which is made from (queue, settings, shape, masked)."""


def form_of(frame: Frame) -> tuple[tuple[int, int], bool, int]:
    """What frames must share to share a plan."""
    return frame.shape, frame.mask is not None, frame.plain_channels


def new_plan(queue: Queue, kind: PlanMaker, settings: Hashable, frame: Frame) -> ExtractionPlan:
    """A plan for frames of this one's form."""
    shape, masked, plain_channels = form_of(frame)
    plan = kind(queue, settings, shape, masked)
    if plain_channels and not plan.eight_bit:
        plan.expect_bytes(queue, plain_channels)
    return plan


def plan_for(queue: Queue, kind: PlanMaker, settings: Hashable, frame: Frame) -> checkout[ExtractionPlan]:
    """The plan for a frame, for a ``with`` block."""
    return checkout(
        (kind, queue.gpu, settings, form_of(frame)), lambda: new_plan(queue, kind, settings, frame)
    )


def extract(call: Call, kind: PlanMaker, settings: Hashable, frame: Frame) -> Sequence[Array]:
    """The columns of a frame's features."""
    with call.queue() as queue, plan_for(queue, kind, settings, frame) as plan:
        return plan.run(queue, plan.inputs(queue, frame))


def describe(call: Call, kind: PlanMaker, settings: Hashable, frame: Frame, points: Points) -> Array:
    """The descriptors of given points."""
    count = len(points.xy)
    with call.queue() as queue, plan_for(queue, kind, settings, frame) as plan:
        plan.load(queue, frame)
        table = FeatureTable(count, plan.descriptor_size)
        features = queue.allocate(table.nbytes)
        fields = table.over(features).fields(count)
        queue.write(features, np.array([count, count], np.int32))
        for column, field in zip(points, fields, strict=False):
            queue.write(features, column, field.offset)
        plan.enqueue_intensity(queue)
        plan.enqueue_descriptors(queue, features, table)
        queue.wait()
        return queue.export(features, fields[-1])[0]
