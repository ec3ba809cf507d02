"""The strain of a surface in space, in its tangent plane.

Position and displacement are both fitted as functions of the left image's pixels. The slopes of the position
span the tangent plane, and turn those of the displacement into slopes along it.
"""

import math
from typing import Any

import numpy as np

from tiepoint.correlation.cpu.strain import SUMS, Neighbourhoods, slopes, store_strain
from tiepoint.devices.cpu.jit import f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In3, Out2


@helper
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def _unit(a: Any, sign: float) -> Any:
    scale = sign / math.sqrt(_dot(a, a))
    return a[0] * scale, a[1] * scale, a[2] * scale


@helper
def _along_surface(axis: Any, motion: Any, inverse: Any) -> Any:
    """The slopes along the surface of the motion along an axis."""
    by_x, by_y = _dot(axis, motion[0]), _dot(axis, motion[1])
    return by_x * inverse[0] + by_y * inverse[2], by_x * inverse[1] + by_y * inverse[3]


@parallel_kernel
def fit_surface_strain(
    first: int,
    stop: int,
    near: Neighbourhoods,
    values: In3[f64],
    solved: In1[np.bool_],
    facing: float,
    order: int,
    measure: int,
    strain: Out2[f64],
) -> None:
    """`values` is (3, N, 2): each coordinate and its displacement. `facing` is the normals' sign, ±1."""
    sums, found = np.zeros(SUMS, np.float64), np.zeros((4, 3), np.float64)
    for point in range(first, stop):
        for axis in range(3):
            for row, value in enumerate(slopes(near, values[axis], solved, point, order, sums)):
                found[row, axis] = value
        by_x, by_y = (found[0, 0], found[0, 1], found[0, 2]), (found[1, 0], found[1, 1], found[1, 2])
        motion = (found[2, 0], found[2, 1], found[2, 2]), (found[3, 0], found[3, 1], found[3, 2])
        normal = _unit(_cross(by_x, by_y), facing)
        y = _unit(_cross(normal, (1.0, 0.0, 0.0)), 1.0)
        x = _cross(y, normal)
        a, b, c, d = _dot(x, by_x), _dot(x, by_y), _dot(y, by_x), _dot(y, by_y)
        scale = 1 / (a * d - b * c)
        inverse = d * scale, -b * scale, -c * scale, a * scale
        (ux, uy), (vx, vy) = _along_surface(x, motion, inverse), _along_surface(y, motion, inverse)
        store_strain(strain, point, (ux, uy, vx, vy), _along_surface(normal, motion, inverse), measure)
