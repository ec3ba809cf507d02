"""The strain at each point, on the CPU. `gpu/strain.cl` is its twin."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiepoint.correlation.settings import COLLINEAR, ENGINEERING, GREEN
from tiepoint.devices.cpu.jit import f64, helper, i32, i64, kernel, parallel_kernel, u32, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2


class Neighbourhoods(NamedTuple):
    """Points, and around point i the points ``members[starts[i] : starts[i + 1]]``, itself among them."""

    xy: In2[f64]
    starts: In1[i64]
    members: In1[i32]


@kernel
def list_members(pairs: In2[i64], starts: Out1[i64], members: Out1[i32]) -> None:
    """From each pair of neighbours, named once. `starts` must be zero."""
    for pair in range(len(pairs)):
        starts[pairs[pair, 0]] += 1
        starts[pairs[pair, 1]] += 1
    end = 0
    for point in range(len(starts) - 1):
        end += starts[point] + 1
        starts[point], members[end - 1] = end - 1, point
    starts[len(starts) - 1] = end
    # Each list is filled from its end, which leaves its start behind.
    for pair in range(len(pairs)):
        for side in range(2):
            point = pairs[pair, side]
            starts[point] -= 1
            members[starts[point]] = pairs[pair, 1 - side]


@helper
def _counts(displacement: Any, solved: Any, point: int) -> Any:
    return solved[point] & math.isfinite(displacement[point, 0] + displacement[point, 1])


@helper
def _gradient(near: Neighbourhoods, displacement: Any, solved: Any, point: int) -> tuple[Any, Any, Any, Any]:
    """∂u/∂x, ∂u/∂y, ∂v/∂x and ∂v/∂y by least squares, from sums about the point itself."""
    own_x, own_y = near.xy[point, 0], near.xy[point, 1]
    own_u, own_v = displacement[point, 0], displacement[point, 1]
    count = x = y = u = v = xx = xy = yy = xu = yu = xv = yv = 0.0
    for link in range(near.starts[point], near.starts[point + 1]):
        other = u32(near.members[u64(link)])  # unsigned, which spares the test for counting from the end
        if _counts(displacement, solved, other):
            dx, dy = near.xy[other, 0] - own_x, near.xy[other, 1] - own_y
            du, dv = displacement[other, 0] - own_u, displacement[other, 1] - own_v
            count, x, y, u, v = count + 1, x + dx, y + dy, u + du, v + dv
            xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
            xu, yu, xv, yv = xu + dx * du, yu + dy * du, xv + dx * dv, yv + dy * dv
    mean_x, mean_y = x / count, y / count
    xx, xy, yy = xx - mean_x * x, xy - mean_x * y, yy - mean_y * y
    xu, yu, xv, yv = xu - mean_x * u, yu - mean_y * u, xv - mean_x * v, yv - mean_y * v
    determinant = xx * yy - xy * xy
    fits = _counts(displacement, solved, point) and count >= 3 and determinant > COLLINEAR * (xx + yy) ** 2
    scale = 1 / determinant if fits else np.nan
    ux, uy, vx, vy = yy * xu - xy * yu, xx * yu - xy * xu, yy * xv - xy * yv, xx * yv - xy * xv
    return ux * scale, uy * scale, vx * scale, vy * scale


@helper
def _along_axis(squared_stretch: Any, measure: int) -> Any:
    if measure == GREEN:
        return (squared_stretch - 1) / 2
    return np.sqrt(squared_stretch) - 1 if measure == ENGINEERING else np.log(squared_stretch) / 2


@parallel_kernel
def fit_strain(
    first: int,
    stop: int,
    near: Neighbourhoods,
    displacement: In2[f64],
    solved: In1[np.bool_],
    measure: int,
    strain: Out2[f64],
) -> None:
    """`strain` gets a row for each field of `Strain`."""
    for point in range(first, stop):
        ux, uy, vx, vy = _gradient(near, displacement, solved, point)
        xx, yy, xy = (1 + ux) ** 2 + vx * vx, uy * uy + (1 + vy) ** 2, (1 + ux) * uy + vx * (1 + vy)
        # On Mohr's circle of FᵀF, whose principal axes every measure shares.
        centre, apart = (xx + yy) / 2, (xx - yy) / 2
        radius = np.sqrt(apart * apart + xy * xy)
        major, minor = _along_axis(centre + radius, measure), _along_axis(centre - radius, measure)
        mean, gain = (major + minor) / 2, 0.0 if radius == 0 else (major - minor) / (2 * radius)
        for row, value in enumerate((mean + gain * apart, mean - gain * apart, gain * xy, major, minor)):
            strain[row, point] = value
