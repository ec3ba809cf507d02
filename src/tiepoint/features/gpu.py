"""What every extractor does on a GPU: one recording from intensity to a table of features, and one wait."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Queue, Recording
from tiepoint.devices.plans import Plan, checkout
from tiepoint.devices.sizes import round_up
from tiepoint.features.columns import Points, column_types
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.gpu import intensity

_HEADER_BYTES = 256
_SMALL_TABLE_BYTES = 1 << 19
_COUNTERS = Field(0, np.int32, (2,))

TABLE_HEADER = "features/table.h"
TABLE_CONSTANTS = {"TABLE_HEADER_BYTES": _HEADER_BYTES}


class FeatureTable:
    """The layout of a buffer with two counters and a column for each field of `Features`: see table.h."""

    def __init__(self, rows: int, descriptor_size: int) -> None:
        self.rows = round_up(rows, 64)
        self.nbytes = _HEADER_BYTES
        self._columns = []
        for dtype, row in column_types(descriptor_size)[: None if descriptor_size else -1]:
            self._columns.append((self.nbytes, dtype, row))
            self.nbytes = Field(self.nbytes, dtype, (self.rows, *row)).end

    def fields(self, count: int) -> list[Field]:
        """The first `count` rows of each column."""
        return [Field(offset, dtype, (count, *row)) for offset, dtype, row in self._columns]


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
        self.capacity = self._fixed_bytes = 0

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

    def load(self, queue: Queue, frame: Frame) -> None:
        """Fill `intensity` and `mask`."""
        if frame.mask is not None:
            queue.write(self.mask, frame.mask)
        if self.eight_bit:
            queue.write(self.intensity, frame.pixels)
        else:
            intensity(queue, frame, self.mask if self.masked else None, self.intensity)

    def make_room(self, queue: Queue, capacity: int) -> None:
        """Replace the buffers that grow with the number of candidates. A failure leaves no room."""
        self.nbytes = self._fixed_bytes = self._fixed_bytes or self.nbytes
        self.capacity, self.recording, self._was_full = 0, Recording(), False
        self.table = FeatureTable(min(self.limit, capacity), self.descriptor_size)
        self.features = self.reserve(queue.gpu, self.table.nbytes)
        self.reserve_candidates(queue, capacity)
        self.capacity = capacity

    def enqueue_all(self, queue: Queue) -> None:
        """Queue the work for the loaded frame."""
        queue.zero(self.features, _COUNTERS.end)
        self.enqueue(queue)

    def run(self, queue: Queue) -> Sequence[Array]:
        """The columns of the loaded frame's features."""
        if not self.capacity:
            self.make_room(queue, self.usual_candidates())
        queue.replay(self.recording, self.enqueue_all)
        return self.columns(queue)

    def columns(self, queue: Queue) -> Sequence[Array]:
        """The results of `enqueue_all`, which is run again if it lacked room."""
        result = queue.allocate(self.table.nbytes)
        queue.copy(result, self.features, self.table.nbytes)
        # The last frame's count is likely again if it was the limit, so make the views while kernels run.
        early = self._was_full and queue.resident
        columns = queue.export(result, *self.table.fields(self.limit)) if early else []
        candidates, count = queue.read(result, _COUNTERS)[0].tolist()
        if (needed := max(candidates, count)) > self.capacity:
            self.make_room(queue, needed + needed // 2)
            return self.run(queue)
        self._was_full = count == self.limit
        if not (early and self._was_full):
            columns = queue.export(result, *self.table.fields(count))
        # Views of a large table that is mostly empty would keep all of it alive.
        wasteful = 4 * count < self.table.rows and self.table.nbytes > _SMALL_TABLE_BYTES
        return [column.copy() for column in columns] if wasteful else columns

    def count_in(self, downloaded: NDArray[np.uint8]) -> int | None:
        """How many features a host copy of `features` holds, or None if there was too little room."""
        candidates, count = _COUNTERS.view(downloaded).tolist()
        return count if max(candidates, count) <= self.capacity else None


PlanMaker = Callable[[Queue, Any, tuple[int, int], bool], ExtractionPlan]
"""A subclass of `ExtractionPlan`, which is made from (queue, settings, shape, masked)."""


def _plan(queue: Queue, kind: PlanMaker, settings: Hashable, frame: Frame) -> checkout[ExtractionPlan]:
    arguments = (settings, frame.shape, frame.mask is not None)
    return checkout((kind, queue.gpu, *arguments), lambda: kind(queue, *arguments))


def extract(call: Call, kind: PlanMaker, settings: Hashable, frame: Frame) -> Sequence[Array]:
    """The columns of a frame's features."""
    with call.queue() as queue, _plan(queue, kind, settings, frame) as plan:
        plan.load(queue, frame)
        return plan.run(queue)


def describe(call: Call, kind: PlanMaker, settings: Hashable, frame: Frame, points: Points) -> Array:
    """The descriptors of given points."""
    count = len(points.xy)
    with call.queue() as queue, _plan(queue, kind, settings, frame) as plan:
        plan.load(queue, frame)
        table = FeatureTable(count, plan.descriptor_size)
        features, fields = queue.allocate(table.nbytes), table.fields(count)
        queue.write(features, np.array([count, count], np.int32))
        for column, field in zip(points, fields, strict=False):
            queue.write(features, column, field.offset)
        plan.enqueue_descriptors(queue, features, table)
        queue.wait()
        return queue.export(features, fields[-1])[0]
