"""What the models that map points to points share.

Their error is the forward transfer error, the distance in b between a match's point and where the matrix
sends its partner.
"""

import math
from typing import Any

import numpy as np

from tiepoint.geometry.model import Doubles, Normalisation

# Takes (xa, ya, 1) from a match.
_PICK_A = np.eye(5)[[0, 1, 4]]


def restore(matrix: Doubles, a: Normalisation, b: Normalisation) -> Doubles:
    """The matrix in the caller's units, with 1 as its last entry."""
    top, middle, bottom = [(x, y, w * a.size - x * a.x - y * a.y) for x, y, w in matrix.tolist()]
    # Where a's origin goes exactly to infinity, a rounding error's worth moves it off.
    corner = bottom[2] or a.size * math.ulp(1)
    rows = [
        (b.size * row[i] + centre * bottom[i]) / corner
        for row, centre in ((top, b.x), (middle, b.y))
        for i in range(3)
    ]
    return np.array((*rows, bottom[0] / corner, bottom[1] / corner, 1.0)).reshape(3, 3)


def errors(matrix: Doubles, points: Doubles) -> Doubles:
    """The transfer error of each match."""
    mapped = matrix.dot(_PICK_A).dot(points)
    offsets = mapped[:2] / mapped[2]
    offsets -= points[2:4]
    offsets *= offsets
    distances: Doubles = np.sqrt(offsets[0] + offsets[1])
    return distances


def chance(errors: Any, area: float) -> Any:
    """The share of the area that lies within each error of a point."""
    return math.pi / area * errors**2
