"""Resizing on a GPU."""

from itertools import pairwise

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import Plan
from tiepoint.devices.sizes import ceil_div
from tiepoint.primitives.resize import Chain

_ITEMS = 128
_STRIP = 8
PROGRAMS = [
    Program(
        ["primitives/pixel.h", "primitives/resize/resize.cl"],
        {"ITEMS": _ITEMS, "STRIP": _STRIP, "PIXEL_BYTES": 1 if eight_bit else 4},
    )
    for eight_bit in (False, True)
]


class Resizer:
    """The launches of a plan that make every plane of a chain from the first."""

    def __init__(self, plan: Plan, queue: Queue, chain: Chain, eight_bit: bool) -> None:
        self._chain, self._program = chain, PROGRAMS[eight_bit]
        self._tables = plan.constant(queue, chain.sources), plan.constant(queue, chain.weights)

    def enqueue(self, queue: Queue, pixels: Buffer) -> None:
        """`pixels` holds the planes, in under 2³¹ elements."""
        for start, (old, new) in zip(self._chain.starts.tolist(), pairwise(self._chain.planes), strict=False):
            groups = ceil_div(new.width, _ITEMS) * ceil_div(new.height, _STRIP)
            arguments = (pixels, old.offset, old.pitch, *new, *self._tables, start)
            queue.launch(self._program, "resize", groups, _ITEMS, *arguments)
