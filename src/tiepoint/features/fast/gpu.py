"""FAST on a GPU."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.fast.settings import DIAMETER, RADIUS, RING_X, RING_Y, Search, Settings
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan
from tiepoint.features.selection.gpu import Selector
from tiepoint.primitives.plane import Plane

_ITEMS = 256
_TILE_WIDTH, _TILE_HEIGHT = 62, 30

HEADERS = ("primitives/plane.h", "primitives/pixel.h", TABLE_HEADER, "features/fast/planes.h")


@cache
def _program(eight_bit: bool, arc_length: int, summed: bool) -> Program:
    return Program(
        [*HEADERS, "features/fast/corners.cl"],
        {
            **TABLE_CONSTANTS,
            "PIXEL_BYTES": 1 if eight_bit else 4,
            "ARC_LENGTH": arc_length,
            "SUMMED": summed,
            "RADIUS": RADIUS,
            "RING_X": RING_X,
            "RING_Y": RING_Y,
            "DIAMETER": DIAMETER,
            "ITEMS": _ITEMS,
            "TILE_WIDTH": _TILE_WIDTH,
            "TILE_HEIGHT": _TILE_HEIGHT,
        },
    )


PROGRAMS = [_program(True, 9, False), _program(False, 16, False), _program(False, 12, True)]


def tile_count(planes: Sequence[Plane], width: int, height: int) -> int:
    """The work-groups of a kernel that calls plane_of_tile."""
    return sum(ceil_div(plane.width, width) * ceil_div(plane.height, height) for plane in planes)


class CornerFinder:
    """The launch of a plan that appends the keys of the corners in planes of its `intensity`.

    Attributes:
        planes: The planes' table on the device.
    """

    def __init__(self, plan: ExtractionPlan, queue: Queue, search: Search, planes: Sequence[Plane]) -> None:
        self.program = _program(plan.eight_bit, search.arc_length, search.summed)
        self.planes = plan.constant(queue, np.array(planes, np.int64))
        self._starts = [tile_count(planes[:i], _TILE_WIDTH, _TILE_HEIGHT) for i in range(len(planes) + 1)]
        options = (search.threshold, int(search.nonmax), search.border, plan.mask, int(plan.masked))
        self._arguments = (plan.intensity, self.planes, *options)

    def enqueue(self, queue: Queue, selector: Selector, features: Buffer, planes: range = range(1)) -> None:
        """Append to the selector's keys, and count them as the table's candidates."""
        first, stop = self._starts[planes.start], self._starts[planes.stop]
        arguments = (*self._arguments, first, selector.keys, selector.capacity, features)
        if stop > first:
            queue.launch(self.program, "find_corners", stop - first, _ITEMS, *arguments)


class FastPlan(ExtractionPlan):
    """FAST for one image shape and type of pixel."""

    descriptor_size = 0

    def __init__(
        self, queue: Queue, variant: tuple[Settings, bool], shape: tuple[int, int], masked: bool
    ) -> None:
        settings, eight_bit = variant
        super().__init__(queue, shape, masked, settings.limit, eight_bit=eight_bit)
        self._budget = settings.budget(shape)
        self._finder = CornerFinder(self, queue, settings.search, [Plane(0, shape[1], *shape)])

    def usual_candidates(self) -> int:
        return max(self.shape[0] * self.shape[1] // 256, 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        self._selector = Selector(self, queue, capacity, self._budget)

    def enqueue(self, queue: Queue) -> None:
        self._finder.enqueue(queue, self._selector, self.features)
        keys = self._selector.enqueue(queue, self.features)
        kept = min(self.limit, self._selector.capacity)
        arguments = (keys, kept, self.shape[1], self.features, self.table.rows)
        queue.launch(self._finder.program, "list_corners", ceil_div(kept, _ITEMS), _ITEMS, *arguments)
