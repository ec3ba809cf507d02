"""Separable filters on a GPU."""

from bisect import bisect
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.primitives.blur import BlurJob, Taps, gaussian_taps
from tiepoint.primitives.plane import NO_PLANE, Plane

_ITEMS = 256
_COLUMNS = 128
_STRIP = 16
_TILE_HEIGHT = _STRIP * _ITEMS // _COLUMNS
_CHAIN_SIDE, _CHAIN_ITEMS = 50, 250
# With a wider halo, too little of a chain's square would be of use.
_WIDEST_HALO = 16


def _halo(taps: Taps) -> int:
    return round_up(len(taps) - 1, 4)


@cache
def _program(taps: Taps) -> Program:
    shape = {"ITEMS": _ITEMS, "COLUMNS": _COLUMNS, "STRIP": _STRIP, "HALO": _halo(taps)}
    return Program(
        ["primitives/plane.h", "primitives/blur/blur.cl"],
        {**shape, "RADIUS": len(taps) - 1, "TAPS": np.array(taps)},
    )


@cache
def _chain_program(filters: tuple[Taps, ...]) -> Program:
    radii = np.array([len(taps) - 1 for taps in filters])
    table = np.array([np.pad(taps, (0, radii.max() + 1 - len(taps))) for taps in filters])
    shape = {"ITEMS": _CHAIN_ITEMS, "SIDE": _CHAIN_SIDE, "STAGES": len(filters), "HALO": radii.sum()}
    return Program(
        ["primitives/plane.h", "primitives/blur/chain.cl"],
        {**shape, "RADIUS": radii.max(), "RADII": radii, "TAPS": table},
    )


PROGRAMS = [_program(gaussian_taps(3.0)), _chain_program((gaussian_taps(1.0), gaussian_taps(4.0)))]


class Blur:
    """One launch of a plan, which applies one filter to any number of planes."""

    def __init__(self, plan: Plan, queue: Queue, jobs: Sequence[BlurJob], taps: Taps) -> None:
        self._program, self._jobs, self._tiles = _program(taps), len(jobs), 0
        table = []
        for source, target, halved in jobs:
            table.append([self._tiles, *source, *target, *(halved or NO_PLANE)])
            across = ceil_div(source.width, _COLUMNS - 2 * _halo(taps))
            self._tiles += across * ceil_div(source.height, _TILE_HEIGHT)
        self._table = plan.constant(queue, np.array(table, np.int64))

    def enqueue(self, queue: Queue, sources: Buffer, targets: Buffer, halves: Buffer = None) -> None:
        """Filter the jobs' planes of `sources` into `targets`, which may be the same buffer.

        Their halved planes lie in `halves`, if that is given.
        """
        arguments = (sources, targets, self._table, self._jobs, targets if halves is None else halves)
        queue.launch(self._program, "blur", self._tiles, _ITEMS, *arguments)


def blur_chain(
    queue: Queue, planes: Buffer, source: Plane, stride: int, filters: Sequence[Taps], halved: Plane | None
) -> None:
    """Filter a plane again and again in few launches, which for a small plane take longer than the work.

    Each result lies `stride` after its source, and `halved` is as in `BlurJob`, for the last of them.
    """
    halos = list(accumulate(len(taps) - 1 for taps in filters))
    stages = max(bisect(halos, _WIDEST_HALO), 1)
    tile, rest = _CHAIN_SIDE - 2 * halos[stages - 1], filters[stages:]
    half = NO_PLANE if rest or halved is None else halved
    arguments = (planes, np.int64(source.offset), *source[1:], stride, np.int64(half.offset), half.pitch)
    groups = ceil_div(source.height, tile) * ceil_div(source.width, tile)
    queue.launch(_chain_program(tuple(filters[:stages])), "blur_chain", groups, _CHAIN_ITEMS, *arguments)
    if rest:
        blur_chain(
            queue, planes, source._replace(offset=source.offset + stages * stride), stride, rest, halved
        )
