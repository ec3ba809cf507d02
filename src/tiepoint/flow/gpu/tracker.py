"""A `PointTracker` on a GPU. Its state stays there, and a step is one upload, one graph and one wait."""

from collections import defaultdict
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field, Queue, Recording
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.corners.gpu import SPACING_HEADER, CornerSearch, Image
from tiepoint.features.corners.settings import Settings as CornerSettings
from tiepoint.features.corners.settings import most_peaks
from tiepoint.flow.constants import LEAD
from tiepoint.flow.gpu.follow import CONSTANTS, HEADERS, Follower
from tiepoint.flow.gpu.pyramid import Pyramid, enqueue_levels
from tiepoint.flow.record import Memory, TrackedPoints, no_points
from tiepoint.flow.settings import Settings, layout_of
from tiepoint.images.frame import BYTE_RANGE, Frame

_ITEMS, _HOLD_ITEMS = 256, 128
_PROGRAM = Program(
    [*HEADERS, SPACING_HEADER, "flow/gpu/tracker.cl"],
    {**CONSTANTS, "ITEMS": _ITEMS, "HOLD_ITEMS": _HOLD_ITEMS},
)
PROGRAMS = [_PROGRAM]
_COUNT, _NEXT_ID = Field(0, np.int32, ()), Field(8, np.int64, ())


class _Side:
    """What is known of one frame. A step reads one side and writes the other, so a failure loses nothing.

    Attributes:
        table: Its points: see tracker.cl.
        copy: The same on the host.
        recordings: The step that ends on this side, for each form of frame.
    """

    def __init__(self, plan: Plan, queue: Queue, pyramid: Pyramid, rows: int) -> None:
        self.pyramid, self.recordings = pyramid, defaultdict[tuple[int, bool], Recording](Recording)
        self.xy_at, self._previous_at, self.guess_at, self._age_at = (16 + 8 * n * rows for n in range(1, 5))
        self.copy = queue.gpu.pinned(self._age_at + 4 * rows)
        self.table = plan.reserve(queue.gpu, len(self.copy))
        self.count, self.next_id = _COUNT.view(self.copy), _NEXT_ID.view(self.copy)

    def fields(self, count: int) -> list[Field]:
        """The columns of `TrackedPoints`."""
        positions = [Field(at, np.float32, (count, 2)) for at in (self.xy_at, self._previous_at)]
        return [Field(16, np.int64, (count,)), *positions, Field(self._age_at, np.int32, (count,))]

    def columns(self) -> list[NDArray[np.generic]]:
        """The same, from the host's copy."""
        memory, count = self.copy.copy(), self.count.item()
        return [
            np.ndarray(count, np.int64, memory, 16),
            np.ndarray((count, 2), np.float32, memory, self.xy_at),
            np.ndarray((count, 2), np.float32, memory, self._previous_at),
            np.ndarray(count, np.int32, memory, self._age_at),
        ]

    def put(self, queue: Queue, points: TrackedPoints, next_id: int) -> None:
        self.copy[:] = 0
        self.count[()], self.next_id[()] = len(points), next_id
        for field, column in zip(self.fields(len(points)), vars(points).values(), strict=True):
            field.view(self.copy)[:] = column
        guess = Field(self.guess_at, np.float32, points.xy.shape).view(self.copy)
        guess[:] = (points.xy - points.previous_xy) * LEAD
        queue.upload(self.table, self.copy)


class GpuTracker(Plan):
    """For frames of one shape. It belongs to its tracker, and is never in the cache of plans."""

    def __init__(
        self, call: Call, flow: Settings, corners: CornerSettings, shape: tuple[int, int], next_id: int
    ) -> None:
        self._call, self._shape, self._distance = call, shape, corners.search.min_distance
        layout, rows = layout_of(shape, flow.levels), corners.limit
        with call.queue() as queue:
            self._old, self._new = (_Side(self, queue, Pyramid(self, queue, layout), rows) for _ in range(2))
            self._follower = Follower(self, queue, flow, layout, rows)
            # With room for every peak there could be, no step is ever done again.
            self._search = CornerSearch(self, queue, corners, shape, most_peaks(shape))
            self._mask, self._held = (
                self.reserve(queue.gpu, shape[0] * shape[1]),
                self.reserve(queue.gpu, rows),
            )
            for side in (self._old, self._new):
                side.put(queue, no_points(), next_id)

    @property
    def next_id(self) -> int:
        return int(self._old.next_id)

    def _enqueue(self, masked: bool, queue: Queue) -> None:
        old, new, search, rows = self._old, self._new, self._search, self._follower.rows
        image, followed = (
            Image(new.pyramid.levels, self._mask, masked),
            (old.table, self._follower.tracks, rows),
        )
        search.enqueue_start(queue)
        enqueue_levels(queue, [new.pyramid])
        beside = queue.fork()
        search.enqueue_responses(beside, image)
        self._follower.enqueue(queue, old.pyramid, new.pyramid, old.table, old.xy_at, False, old.guess_at)
        ground = self._mask, int(masked), *self._shape, self._distance, search.tally
        queue.launch(_PROGRAM, "hold_points", rows, _HOLD_ITEMS, *followed, *ground, self._held)
        queue.join(beside)
        search.enqueue_spacing(queue, image)
        kept = self._held, search.tally, search.xy
        queue.launch(_PROGRAM, "list_points", ceil_div(rows, _ITEMS), _ITEMS, *followed, *kept, new.table)
        queue.download(new.copy, new.table)

    def step(self, call: Call, frame: Frame) -> TrackedPoints:
        new, masked = self._new, frame.mask is not None
        with call.queue() as queue:
            if masked:
                queue.write(self._mask, frame.mask)
            new.pyramid.load(queue, frame, self._mask if masked else None)
            queue.replay(new.recordings[new.pyramid.channels, masked], partial(self._enqueue, masked))
            if queue.resident:
                queue.copy(own := queue.allocate(len(new.copy)), new.table, len(new.copy))
                queue.wait()
                columns = queue.export(own, *new.fields(new.count.item()))
        self._old, self._new = new, self._old
        return TrackedPoints(*map(call.give, columns if call.resident else new.columns()))

    def memory(self) -> Memory:
        with self._call.queue() as queue:
            (intensity,) = queue.read(self._old.pyramid.levels, Field(0, np.float32, self._shape))
        return Memory(intensity, TrackedPoints(*self._old.columns()))

    def resume(self, call: Call, memory: Memory) -> None:
        with call.queue() as queue:
            self._old.pyramid.load(queue, Frame(memory.intensity, None, BYTE_RANGE))
            enqueue_levels(queue, [self._old.pyramid])
            self._old.put(queue, memory.points, self.next_id)
