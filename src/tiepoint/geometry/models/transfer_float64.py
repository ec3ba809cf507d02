"""What the models that map points to points share, in float64. The helpers run in NumPy too.

Their error is the forward transfer error, the distance in b between a match's point and where the matrix
sends its partner.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import Out1, Out2
from tiepoint.geometry.sets import A_SIZE, A_X, A_Y, B_SIZE, B_X, B_Y, Sets, measure_sets

# A disc about a point covers this times its error squared.
CHANCE_FACTOR = math.pi
_ROUNDING = math.ulp(1)


@helper
def taking_a(row: Any, frame: Any) -> Any:
    """A row of a matrix for a's normalised points, as one for the caller's, up to scale."""
    return row[0], row[1], row[2] * frame[A_SIZE] - row[0] * frame[A_X] - row[1] * frame[A_Y]


@helper
def _giving_b(row: Any, bottom: Any, size: Any, centre: Any, corner: Any) -> Any:
    x, y = size * row[0] + centre * bottom[0], size * row[1] + centre * bottom[1]
    return x / corner, y / corner, (size * row[2] + centre * bottom[2]) / corner


@helper
def restore(h: Any, frame: Any) -> Any:
    """The matrix in the caller's units, with 1 as its last entry."""
    bottom, size = taking_a((h[6], h[7], h[8]), frame), frame[B_SIZE]
    # Where a's origin goes exactly to infinity, a rounding error's worth moves it off.
    corner = bottom[2] if bottom[2] != 0 else frame[A_SIZE] * _ROUNDING
    p = _giving_b(taking_a((h[0], h[1], h[2]), frame), bottom, size, frame[B_X], corner)
    q = _giving_b(taking_a((h[3], h[4], h[5]), frame), bottom, size, frame[B_Y], corner)
    return p[0], p[1], p[2], q[0], q[1], q[2], bottom[0] / corner, bottom[1] / corner, 1.0


@helper
def mapped(h: Any, x: Any, y: Any) -> Any:
    """Where a matrix sends a point."""
    w = h[6] * x + h[7] * y + h[8]
    return (h[0] * x + h[1] * y + h[2]) / w, (h[3] * x + h[4] * y + h[5]) / w


@helper
def error(h: Any, xa: Any, ya: Any, xb: Any, yb: Any) -> Any:
    """A match's transfer error."""
    x, y = mapped(h, xa, ya)
    return np.sqrt((x - xb) * (x - xb) + (y - yb) * (y - yb))


@parallel_kernel
def measure(first: int, stop: int, sets: Sets, matrices: Out2[f64], errors: Out1[f64]) -> None:
    """`measure_sets` for these models."""
    measure_sets(restore, error, first, stop, sets, matrices, errors)
