"""The checked options of `Corners`."""

from typing import NamedTuple

from tiepoint.features.corners.constants import PLACING_RADIUS
from tiepoint.features.selection import MAX_FEATURES, Budget, Level

MAX_BLOCK, MAX_DISTANCE = 15, 2000


class Search(NamedTuple):
    """What makes a corner."""

    block: int
    quality: float
    min_distance: float
    subpixel: bool

    @property
    def border(self) -> int:
        """How many of the outermost pixels cannot be peaks, for lack of gradients around them."""
        return max(self.block // 2 + 2, self.subpixel * (PLACING_RADIUS + 1))


class Settings(NamedTuple):
    """The search, and how many of its corners to keep."""

    search: Search
    limit: int
    spread: tuple[int, int] | None

    @property
    def wanted(self) -> int:
        """The count of spaced corners at which the search can stop."""
        return self.limit if self.spread is None else MAX_FEATURES

    def budget(self, shape: tuple[int, int]) -> Budget:
        return Budget(self.limit, self.spread, (Level(0, shape[1], *shape),))


def most_peaks(shape: tuple[int, int]) -> int:
    """No two peaks touch."""
    return ((shape[0] + 1) // 2) * ((shape[1] + 1) // 2)
