"""Separable filters on a GPU."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tiepoint.devices.gpu import Buffer, Queue, ceil_div, round_up
from tiepoint.devices.plans import Plan
from tiepoint.devices.program import Program
from tiepoint.primitives.blur import BlurJob, Taps, gaussian_taps
from tiepoint.primitives.plane import Plane

_ITEMS = 256
_COLUMNS = 128
_STRIP = 16
_TILE_HEIGHT = _STRIP * _ITEMS // _COLUMNS


def _halo(taps: Taps) -> int:
    return round_up(len(taps) - 1, 4)


@cache
def _program(taps: Taps) -> Program:
    shape = {"ITEMS": _ITEMS, "COLUMNS": _COLUMNS, "STRIP": _STRIP, "HALO": _halo(taps)}
    return Program(
        ["primitives/plane.h", "primitives/blur/blur.cl"],
        {**shape, "RADIUS": len(taps) - 1, "TAPS": np.array(taps)},
    )


PROGRAMS = [_program(gaussian_taps(3.0))]


class Blur:
    """One launch of a plan, which applies one filter to any number of planes."""

    def __init__(self, plan: Plan, queue: Queue, jobs: Sequence[BlurJob], taps: Taps) -> None:
        self._program, self._jobs, self._tiles = _program(taps), len(jobs), 0
        table = []
        for source, target, halved in jobs:
            table.append([self._tiles, *source, *target, *(halved or Plane(0, 0, 0, 0))])
            across = ceil_div(source.width, _COLUMNS - 2 * _halo(taps))
            self._tiles += across * ceil_div(source.height, _TILE_HEIGHT)
        self._table = plan.constant(queue, np.array(table, np.int64))

    def enqueue(self, queue: Queue, sources: Buffer, targets: Buffer) -> None:
        """Filter the jobs' planes of `sources` into `targets`, which may be the same buffer."""
        queue.launch(self._program, "blur", self._tiles, _ITEMS, sources, targets, self._table, self._jobs)
