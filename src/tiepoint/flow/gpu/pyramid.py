"""A frame's pyramid on a GPU."""

from collections.abc import Sequence
from itertools import pairwise

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.flow.settings import Layout
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.gpu import intensity, intensity_of_bytes

_ITEMS = 128
PROGRAMS = _OF_BYTES, _OF_FLOATS = [
    Program(["primitives/pixel.h", "flow/gpu/pyramid.cl"], {"ITEMS": _ITEMS, "PIXEL_BYTES": size})
    for size in (1, 4)
]


class Pyramid:
    """Room in a plan for one frame's pyramid.

    Attributes:
        levels: The buffer with all of them.
        channels: The `plain_channels` of the loaded frame. What `enqueue` does depends on them.
        launches: The work-groups and the scalars of `halve`, for each level but the last.
    """

    def __init__(self, plan: Plan, queue: Queue, layout: Layout) -> None:
        self._area, self.channels = layout.planes[0].end, 0
        self.launches = [
            (ceil_div(target.height * target.width, _ITEMS), (*source, *target[:2]))
            for source, target in pairwise(layout.planes)
        ]
        self.levels = plan.reserve(queue.gpu, 4 * layout.size)
        self._bytes = plan.reserve(queue.gpu, 4 * self._area)

    def load(self, queue: Queue, frame: Frame, mask: Buffer | None = None) -> None:
        """Take in a frame, whose mask is on the device already."""
        self.channels = frame.plain_channels
        if self.channels:
            queue.write(self._bytes, frame.pixels)
        else:
            intensity(queue, frame, mask, self.levels)

    def enqueue_intensity(self, queue: Queue) -> None:
        """Make the first level from the loaded frame."""
        if self.channels:
            intensity_of_bytes(queue, self._bytes, self._area, self.channels, self.levels)

    def enqueue(self, queue: Queue) -> None:
        """Make every level from the loaded frame."""
        from_bytes = self.channels == 1 and bool(self.launches)
        if from_bytes:
            halve(queue, [self], 0, [self._bytes])
        else:
            self.enqueue_intensity(queue)
        for level in range(from_bytes, len(self.launches)):
            halve(queue, [self], level)


def halve(queue: Queue, pyramids: Sequence[Pyramid], level: int, grey: Sequence[Buffer] = ()) -> None:
    """Make the next level of one or two pyramids. From the frames' `grey` bytes, it makes the first two."""
    first, second = pyramids[0].levels, pyramids[-1].levels
    program, sources = (_OF_BYTES, (grey[0], grey[-1])) if grey else (_OF_FLOATS, (first, second))
    groups, scalars = pyramids[0].launches[level]
    queue.launch(program, "halve", (groups, len(pyramids)), _ITEMS, *sources, first, second, *scalars)
