"""An array on a GPU that may be larger than one buffer, which OpenCL can limit to a quarter of the memory."""

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tiepoint.devices.gpu.interface import Argument, Buffer, Gpu
from tiepoint.devices.plans import Plan
from tiepoint.primitives.plane import Plane

HEADER = "primitives/parts.h"
_MOST_PARTS = 4
# Floats before each later part, since a kernel may load the neighbour of a piece's first element.
_MARGIN = 64


def constants(split: bool) -> dict[str, int]:
    """What a program with `HEADER` needs. Kernels pay for the parts only if they are compiled for them."""
    return {"SPLIT": split, "PART_MARGIN": _MARGIN}


def _part_starts(piece_starts: Sequence[int], size: int, most_floats: int) -> list[int]:
    starts = [0]
    for start, stop in pairwise([*piece_starts, size]):
        if stop - starts[-1] > most_floats:
            starts.append(start)
        if stop - start > most_floats or len(starts) > _MOST_PARTS:
            return [0]  # some drivers allow more than they say, and the others refuse it
    return starts


class Parts:
    """`size` floats for a plan, in as few buffers as the device allows. No piece lies in two of them.

    Attributes:
        split: Whether there are several buffers.
        arguments: What a kernel's PARTS declares.
    """

    def __init__(self, plan: Plan, gpu: Gpu, piece_starts: Sequence[int], size: int) -> None:
        self._starts = starts = _part_starts(piece_starts, size, gpu.largest_buffer // 4 - _MARGIN)
        self._shifts = [start and start - _MARGIN for start in starts]
        self._buffers = buffers = [
            plan.reserve(gpu, 4 * (stop - shift))
            for shift, stop in zip(self._shifts, [*starts[1:], size], strict=True)
        ]
        self.split, unused = len(starts) > 1, _MOST_PARTS - len(starts)
        self.arguments: tuple[Argument, ...] = (
            (*buffers, *buffers[:1] * unused, *map(np.int64, starts[1:] + [size] * unused))
            if self.split
            else (buffers[0],)
        )

    def buffer(self, index: int) -> Buffer:
        """The buffer that holds an element."""
        return self._buffers[bisect(self._starts, index) - 1]

    def offset(self, index: int) -> int:
        """Where an element lies in its `buffer`."""
        return index - self._shifts[bisect(self._starts, index) - 1]

    def plane(self, plane: Plane) -> Plane:
        """Where a plane lies in its `buffer`."""
        return plane._replace(offset=self.offset(plane.offset))
