"""A frame's pyramid on a GPU."""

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
    """

    def __init__(self, plan: Plan, queue: Queue, layout: Layout) -> None:
        self._planes, self.channels = layout.planes, 0
        self.levels = plan.reserve(queue.gpu, 4 * layout.size)
        self._bytes = plan.reserve(queue.gpu, 4 * layout.planes[0].end)

    def load(self, queue: Queue, frame: Frame, mask: Buffer | None = None) -> None:
        """Take in a frame, whose mask is on the device already."""
        self.channels = frame.plain_channels
        if self.channels:
            queue.write(self._bytes, frame.pixels)
        else:
            intensity(queue, frame, mask, self.levels)

    def enqueue(self, queue: Queue) -> None:
        """Make every level from the loaded frame."""
        from_bytes = self.channels == 1 and len(self._planes) > 1
        if self.channels and not from_bytes:
            intensity_of_bytes(queue, self._bytes, self._planes[0].end, self.channels, self.levels)
        program, pixels = (_OF_BYTES, self._bytes) if from_bytes else (_OF_FLOATS, self.levels)
        for source, target in pairwise(self._planes):
            groups = ceil_div(target.height * target.width, _ITEMS)
            queue.launch(program, "halve", groups, _ITEMS, pixels, self.levels, *source, *target[:2])
            program, pixels = _OF_FLOATS, self.levels
