"""Choosing which candidates to keep.

A candidate is a 64-bit key: the complement of its response's bits, then its place, so that ascending keys
run from strongest to weakest with ties going by level, row and column.

Without budgets the smallest keys are kept. With them, candidates form groups, by cell of the `spread` grid
and by level if levels have shares. The n-th strongest of a group, counted from 0, has its turn at n / share,
and the earliest turns are kept, the stronger first among equals. So each group keeps its strongest, in
proportion to its share, and what one group cannot use passes to the others.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.errors import InputError

MAX_FEATURES = 1 << 26
MAX_SPREAD = 256

Spread = int | tuple[int, int] | None


class Level(NamedTuple):
    """A pyramid level, whose pixel (x, y) has the place ``start + y * pitch + x``."""

    start: int
    pitch: int
    height: int
    width: int
    share: float = 0.0


class Budget(NamedTuple):
    """How many candidates to keep, over which grid of (rows, columns), and the levels by ascending start."""

    limit: int
    spread: tuple[int, int] | None
    levels: tuple[Level, ...]

    @property
    def by_level(self) -> bool:
        """Whether each level has a budget of its own."""
        return len(self.levels) > 1 and all(level.share > 0 for level in self.levels)

    def binds(self, count: int) -> bool:
        """Whether, of so many candidates, it might keep others than the strongest."""
        return count > self.limit and (self.spread is not None or self.by_level)

    def level_table(self) -> NDArray[np.int64]:
        """Rows of (start, pitch, height, width)."""
        return np.array([level[:4] for level in self.levels], np.int64)

    def turn_lengths(self) -> NDArray[np.float32]:
        """For each level, the time between two turns of one of its groups."""
        return np.array([1 / level.share if self.by_level else 1 for level in self.levels], np.float32)


def checked_limit(max_features: Any) -> int:
    """The option `max_features` as a number."""
    if max_features is None:
        return MAX_FEATURES
    return min(checks.integer("max_features", max_features, 1), MAX_FEATURES)


def checked_spread(spread: Any) -> tuple[int, int] | None:
    """The option `spread` as (rows, columns), or None for a single cell."""
    if spread is None:
        return None
    sides = spread if isinstance(spread, tuple) else (spread, spread)
    if len(sides) != 2:
        raise InputError(
            f"spread must be a number of cells along each side, or (rows, columns), not {spread!r}"
        )
    rows, columns = (checks.integer("spread", side, 1, MAX_SPREAD) for side in sides)
    return (rows, columns) if rows * columns > 1 else None
