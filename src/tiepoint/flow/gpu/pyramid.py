"""A frame's pyramid on a GPU."""

from collections.abc import Sequence
from itertools import pairwise

from tiepoint.devices.gpu.interface import Buffer, Input, Queue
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
        bytes: The buffer for a frame that has `plain_channels`, of `area` pixels.
        channels: The `plain_channels` of the loaded frame. What `enqueue_levels` does depends on them.
        launches: The work-groups and the scalars of `halve`, for each level but the last.
    """

    def __init__(self, plan: Plan, queue: Queue, layout: Layout) -> None:
        self.area, self.channels = layout.planes[0].end, 0
        self.launches = [
            (ceil_div(target.height * target.width, _ITEMS), (*source, *target[:2]))
            for source, target in pairwise(layout.planes)
        ]
        self.levels = plan.reserve(queue.gpu, 4 * layout.size)
        self.bytes = plan.reserve(queue.gpu, 4 * self.area)

    def inputs(self, queue: Queue, frame: Frame, mask: Buffer | None = None) -> list[Input]:
        """Take in a frame, whose mask is on the device already, but for the copies that are returned."""
        self.channels = frame.plain_channels
        if self.channels:
            return [(self.bytes, frame.pixels, 0)]
        intensity(queue, frame, mask, self.levels)
        return []

    def load(self, queue: Queue, frame: Frame, mask: Buffer | None = None) -> None:
        """Take in a frame, whose mask is on the device already."""
        for copy in self.inputs(queue, frame, mask):
            queue.write(*copy)


def enqueue_levels(queue: Queue, pyramids: Sequence[Pyramid]) -> None:
    """Make every level of one or two pyramids of one layout from their loaded frames."""
    first, second = pyramids[0], pyramids[-1]
    # From grey bytes, the first launch makes the first level as well as the second.
    from_bytes = first.channels == second.channels == 1 and bool(first.launches)
    for pyramid in pyramids:
        if pyramid.channels and not from_bytes:
            intensity_of_bytes(queue, pyramid.bytes, pyramid.area, pyramid.channels, pyramid.levels)
    for level, (groups, scalars) in enumerate(first.launches):
        program, sources = _OF_FLOATS, (first.levels, second.levels)
        if from_bytes and not level:
            program, sources = _OF_BYTES, (first.bytes, second.bytes)
        arguments = (*sources, first.levels, second.levels, *scalars)
        queue.launch(program, "halve", (groups, len(pyramids)), _ITEMS, *arguments)
