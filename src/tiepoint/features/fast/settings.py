"""What the CPU and the GPU share of FAST."""

from typing import NamedTuple

import numpy as np

from tiepoint.features.selection import Budget, Level
from tiepoint.images.frame import Frame

RADIUS = 3
# Clockwise from the top.
RING_X = np.array([0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1])
RING_Y = np.roll(RING_X, 4)
DIAMETER = 2.0 * RADIUS + 1
MAX_BORDER = 1 << 28


class Search(NamedTuple):
    """What makes a corner. `summed` chooses the sum of differences as its strength."""

    threshold: float
    arc_length: int
    nonmax: bool
    summed: bool
    border: int

    def in_eight_bits(self, frame: Frame) -> bool:
        """Whether the frame's pixels are its intensity already, and strengths fit their type."""
        return frame.plain_channels == 1 and not self.summed


class Settings(NamedTuple):
    """The checked options of `FAST`."""

    search: Search
    limit: int
    spread: tuple[int, int] | None

    def budget(self, shape: tuple[int, int]) -> Budget:
        """For an image without gaps between rows."""
        return Budget(self.limit, self.spread, (Level(0, shape[1], *shape),))
