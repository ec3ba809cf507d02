"""Resizing on a GPU."""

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

    def enqueue(self, queue: Queue, pixels: Buffer, made: range) -> None:
        """Make the planes with these indices. `pixels` holds them all, in under 2³¹ elements."""
        for index in made:
            old, new = self._chain.planes[index - 1 : index + 1]
            start = int(self._chain.starts[index - 1])
            groups = ceil_div(new.width, _ITEMS) * ceil_div(new.height, _STRIP)
            arguments = (pixels, old.offset, old.pitch, *new, *self._tables, start)
            queue.launch(self._program, "resize", groups, _ITEMS, *arguments)
