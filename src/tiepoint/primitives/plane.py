"""Where a float32 image lies in a larger array."""

from typing import NamedTuple

from tiepoint.devices.sizes import round_up

SLACK = 64
"""Floats that a CPU kernel may read past the end of a row, and write past the end of a padded one."""


class Plane(NamedTuple):
    """Pixel (x, y) is element ``offset + y * pitch + x``."""

    offset: int
    pitch: int
    height: int
    width: int

    @property
    def end(self) -> int:
        """The offset just after its last row."""
        return self.offset + self.pitch * self.height


NO_PLANE = Plane(0, 0, 0, 0)


def padded_plane(offset: int, height: int, width: int) -> Plane:
    """A plane whose rows hold whole vectors. An odd count of cache lines spreads a column over the cache."""
    return Plane(offset, round_up(width, SLACK) + 16, height, width)
