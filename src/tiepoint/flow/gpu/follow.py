"""Optical flow on a GPU: from two frames' pixels to the columns of `Tracks`, with one wait."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.plans import Plan, VariedPlan, checkout
from tiepoint.devices.sizes import size_class
from tiepoint.errors import InputError
from tiepoint.flow import constants
from tiepoint.flow.frames import FRAME_NAMES, unusable_frame
from tiepoint.flow.gpu.pyramid import Pyramid, enqueue_levels
from tiepoint.flow.settings import MAX_WINDOW, Layout, Settings, layout_of, window_weights
from tiepoint.images.frame import Frame

HEADERS, CONSTANTS = ("primitives/float64.h", "flow/gpu/tracks.h"), constants_of(constants)
_ROW_BYTES, _XY_AT = 53, 16


@cache
def _program(window: int) -> Program:
    files = ["primitives/plane.h", *HEADERS, "flow/gpu/windows.h", "flow/gpu/follow.cl"]
    return Program(files, {**CONSTANTS, "WINDOW": window})


PROGRAMS = [_program(21), _program(MAX_WINDOW)]


def _track_fields(rows: int, count: int) -> list[Field]:
    """The first rows of a table of tracks: see tracks.h."""
    return [
        Field(0, np.float64, (count, 2)),
        Field(16 * rows, np.float64, (count, 2)),
        Field(32 * rows, np.float32, (count, 2, 2)),
        Field(48 * rows, np.float32, (count,)),
        Field(52 * rows, np.uint8, (count,)),
    ]


class Follower:
    """The launch of a plan that follows up to `rows` points, and the table of `tracks` that it fills."""

    def __init__(self, plan: Plan, queue: Queue, settings: Settings, layout: Layout, rows: int) -> None:
        self.rows, self.tracks = rows, plan.reserve(queue.gpu, _ROW_BYTES * rows)
        self._program = _program(settings.window)
        planes, weights = (
            plan.constant(queue, one) for one in (layout.table, window_weights(settings.window))
        )
        self._options = planes, len(layout.planes), weights, settings.check, settings.min_score

    def enqueue(
        self, queue: Queue, a: Pyramid, b: Pyramid, points: Buffer, xy_at: int, wide: bool, guess_at: int
    ) -> None:
        """Follow the points in a buffer: see `follow_points`."""
        arguments = (
            a.levels,
            b.levels,
            *self._options,
            points,
            xy_at,
            int(wide),
            guess_at,
            self.tracks,
            self.rows,
        )
        queue.launch(self._program, "follow_points", self.rows, constants.LANES, *arguments)


class _FlowPlan(VariedPlan):
    """For frames of one shape, and up to `rows` points."""

    def __init__(self, queue: Queue, settings: Settings, shape: tuple[int, int], rows: int) -> None:
        super().__init__()
        layout = layout_of(shape, settings.levels)
        self._pyramids = Pyramid(self, queue, layout), Pyramid(self, queue, layout)
        self._follower = Follower(self, queue, settings, layout, rows)
        self._count, self._guess_at = 0, _XY_AT + 16 * rows
        self._points = self.reserve(queue.gpu, self._guess_at + 8 * rows)

    def _enqueue(self, wide: bool, guessed: bool, queue: Queue) -> Buffer:
        enqueue_levels(queue, self._pyramids)
        self._follower.enqueue(queue, *self._pyramids, self._points, _XY_AT, wide, guessed * self._guess_at)
        return self._follower.tracks

    def run(self, queue: Queue, frames: Sequence[Frame], xy: Array, guess: Array | None) -> Sequence[Array]:
        inputs = [(self._points, xy, _XY_AT)]
        if guess is not None:
            inputs.append((self._points, guess, self._guess_at))
        for name, pyramid, frame in zip(FRAME_NAMES, self._pyramids, frames, strict=True):
            try:
                inputs += pyramid.inputs(queue, frame)
            except InputError as error:
                raise unusable_frame(name, error) from error
        if len(xy) != self._count:
            self._count, self._fields = len(xy), _track_fields(self._follower.rows, len(xy))
            queue.write(self._points, np.array([len(xy)], np.int32))
        options, nbytes = (xy.itemsize == 8, guess is not None), _ROW_BYTES * self._follower.rows
        channels = self._pyramids[0].channels, self._pyramids[1].channels
        tracks = self.replay_for(queue, (channels, options), partial(self._enqueue, *options), inputs, nbytes)
        columns = queue.export(tracks, *self._fields)
        queue.wait()
        return columns


def flow(
    call: Call, settings: Settings, frames: Sequence[Frame], xy: Array, guess: Array | None
) -> Sequence[Array]:
    """The columns of `Tracks`, for one or more float32 or float64 points."""
    sizes = frames[0].shape, size_class(len(xy))
    with (
        call.queue() as queue,
        checkout((_FlowPlan, queue.gpu, settings, sizes), lambda: _FlowPlan(queue, settings, *sizes)) as plan,
    ):
        return plan.run(queue, frames, xy, guess)
