"""What the models that send a point to a line share, in float64. The helpers run in NumPy too.

Their error is the Sampson distance: to first order, how far a match's two points must move, together, to fit.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import Out1, Out2
from tiepoint.geometry.models.transfer_float64 import taking_a
from tiepoint.geometry.sets import B_SIZE, B_X, B_Y, Sets, measure_sets

# A band about an epipolar line covers at most this times its error times the root of the image's area:
# twice for its sides, √2 for an error that both images share, and 2 for the line's length.
CHANCE_FACTOR = 4 * math.sqrt(2)
# Enough to single out the least singular value if it is below half of the next.
_SQUARINGS = 6


@helper
def _inner(p: Any, q: Any) -> Any:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


@helper
def _across(p: Any, q: Any) -> Any:
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]


@helper
def _products(rows: Any, p: Any, scale: Any) -> Any:
    return _inner(rows[0], p) * scale, _inner(rows[1], p) * scale, _inner(rows[2], p) * scale


@helper
def _without(row: Any, direction: Any) -> Any:
    share = _inner(row, direction) / _inner(direction, direction)
    return row[0] - share * direction[0], row[1] - share * direction[1], row[2] - share * direction[2]


@helper
def _rank_two(f: Any) -> Any:
    """The rows of the nearest matrix of rank 2. Powers of the adjugate give the direction to take out."""
    left, middle, right = (f[0], f[3], f[6]), (f[1], f[4], f[7]), (f[2], f[5], f[8])
    power = _across(middle, right), _across(right, left), _across(left, middle)
    rows = (f[0], f[1], f[2]), (f[3], f[4], f[5]), (f[6], f[7], f[8])
    for _ in range(_SQUARINGS):
        p, q, r = power
        trace = _inner(p, p) + _inner(q, q) + _inner(r, r)
        if not trace:
            return rows
        power = _products(power, p, 1 / trace), _products(power, q, 1 / trace), _products(power, r, 1 / trace)
    p, q, r = power
    epipole = p if p[0] >= max(q[1], r[2]) else q if q[1] >= r[2] else r
    return _without(rows[0], epipole), _without(rows[1], epipole), _without(rows[2], epipole)


@helper
def restore(matrix: Any, frame: Any) -> Any:
    """The matrix in the caller's units, with rank 2, unit norm, and its largest entry positive."""
    rows, size, x, y = _rank_two(matrix), frame[B_SIZE], frame[B_X], frame[B_Y]
    p, q, r = taking_a(rows[0], frame), taking_a(rows[1], frame), taking_a(rows[2], frame)
    r = (
        size * r[0] - x * p[0] - y * q[0],
        size * r[1] - x * p[1] - y * q[1],
        size * r[2] - x * p[2] - y * q[2],
    )
    f, largest, squares = p + q + r, p[0], 0.0
    for entry in f:
        largest = entry if abs(entry) > abs(largest) else largest
    for entry in f:
        squares += (entry / largest) * (entry / largest)
    n = largest * np.sqrt(squares)
    return f[0] / n, f[1] / n, f[2] / n, f[3] / n, f[4] / n, f[5] / n, f[6] / n, f[7] / n, f[8] / n


@helper
def error(f: Any, xa: Any, ya: Any, xb: Any, yb: Any) -> Any:
    """A match's Sampson distance."""
    u, v, w = f[0] * xa + f[1] * ya + f[2], f[3] * xa + f[4] * ya + f[5], f[6] * xa + f[7] * ya + f[8]
    s, t = f[0] * xb + f[3] * yb + f[6], f[1] * xb + f[4] * yb + f[7]
    gradient = u * u + v * v + s * s + t * t
    # The last term makes it NaN, and not zero, for a point so wild that the gradient overflows.
    return np.abs(u * xb + v * yb + w) / np.sqrt(gradient) + 0 * gradient


@parallel_kernel
def measure(first: int, stop: int, sets: Sets, matrices: Out2[f64], errors: Out1[f64]) -> None:
    """`measure_sets` for these models."""
    measure_sets(restore, error, first, stop, sets, matrices, errors)
