"""A caller's points, and the grid that they may lie on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import contiguous, to_host
from tiepoint.errors import InputError
from tiepoint.primitives.points import as_points, require_finite

Doubles = NDArray[np.float64]

_OFF_GRID = 1e-3
_SPARSEST_GRID = 0.05


def take_points(name: str, points: Any) -> NDArray[np.float64]:
    """A copy on the host of a caller's points."""
    given = as_points(name, points)
    xy: NDArray[np.float64] = contiguous(to_host(given), np.float64)
    require_finite(name, xy)
    return xy.copy() if xy is given else xy


def grid_steps(xy: Doubles) -> Doubles | None:
    """The (x, y) steps of the grid that the points lie on, with or without holes; None if there is none."""
    if not len(xy):
        return np.ones(2)
    gaps = [np.diff(np.unique(column)) for column in xy.T]
    steps = np.array([min(gap[gap > _OFF_GRID], default=1.0) for gap in gaps])
    cells = (xy - xy.min(0)) / steps
    regular = np.abs(cells - np.rint(cells)).max() <= 10 * _OFF_GRID
    # Any whole pixels lie on a grid of step 1, of which they fill almost nothing.
    return steps if regular and len(xy) >= _SPARSEST_GRID * np.prod(cells.max(0) + 1) else None


def grid_cells(xy: Doubles) -> Doubles:
    """The column and row of each point of a grid."""
    if (steps := grid_steps(xy)) is None:
        raise InputError("the points are not on a grid, so window has no meaning; give a radius in pixels")
    return np.rint((xy - xy[:1]) / steps)
