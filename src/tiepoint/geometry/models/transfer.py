"""What the models that map points to points share.

Their error is the forward transfer error, the distance in b between a match's point and where the matrix
sends its partner.
"""

import math
from typing import Any

import numpy as np

from tiepoint.geometry.model import Doubles, Frame


def restore(matrix: Doubles, a: Frame, b: Frame) -> Doubles:
    """The matrix in the caller's units, with 1 as its last entry."""
    restored: Doubles = b.restoring().dot(matrix).dot(a.normalising())
    # Where a's origin goes exactly to infinity, a rounding error's worth moves it off.
    restored[2, 2] = corner = restored[2, 2] or a.size * math.ulp(1)
    restored /= corner
    return restored


def errors(matrix: Doubles, points: Doubles) -> Doubles:
    """The transfer error of each match."""
    widened = np.zeros((3, 5))
    widened[:, :2], widened[:, 4] = matrix[:, :2], matrix[:, 2]
    mapped = widened @ points
    offsets = mapped[:2]
    offsets /= mapped[2]
    offsets -= points[2:4]
    offsets *= offsets
    distances: Doubles = np.sqrt(offsets[0] + offsets[1])
    return distances


def chance(errors: Any, area: float) -> Any:
    """The share of the area that lies within each error of a point."""
    return math.pi / area * errors**2
