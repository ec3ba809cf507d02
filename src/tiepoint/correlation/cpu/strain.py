"""The strain at each point, on the CPU. `gpu/strain.cl` is its twin."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiepoint.correlation.settings import COLLINEAR, DEPENDENT, ENGINEERING, GREEN
from tiepoint.devices.cpu.jit import f64, helper, i32, i64, kernel, parallel_kernel, u32, u64
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2

_TERMS = 6  # 1, x, y, x², xy and y²
SUMS = (_TERMS, _TERMS + 2)
"""The shape of the room that `slopes` works in."""
_DEGREES = 180 / math.pi


class Neighbourhoods(NamedTuple):
    """Points, and around point i the points ``members[starts[i] : starts[i + 1]]``, itself among them."""

    xy: In2[f64]
    starts: In1[i64]
    members: In1[i32]


@helper
def _is_clear(mask: Any, x: int, y: int, dx: int, dy: int) -> Any:
    """Whether no pixel is masked on a line. One beyond the mask's bounds is like the nearest within them."""
    clear, balance = mask[y, x], abs(dx) - abs(dy)
    # No step is diagonal, since that could slip through a slanted crack of one pixel.
    for _ in range(abs(dx) + abs(dy)):
        if balance > 0:
            x, balance = x + (1 if dx > 0 else -1), balance - 2 * abs(dy)
        else:
            y, balance = y + (1 if dy > 0 else -1), balance + 2 * abs(dx)
        clear &= mask[min(max(y, 0), mask.shape[0] - 1), min(max(x, 0), mask.shape[1] - 1)]
    return clear


@parallel_kernel
def mark_links(
    first: int,
    stop: int,
    pixels: In2[i64],
    pairs: In2[i64],
    corners: In1[np.bool_],
    mask: In2[np.bool_],
    links: Out2[np.bool_],
) -> None:
    """Whether each end of each pair has the other as a neighbour. A corner needs its opposite corner too."""
    for pair in range(first, stop):
        a, b = pixels[pairs[pair, 0]], pixels[pairs[pair, 1]]
        dx, dy = b[0] - a[0], b[1] - a[1]
        links[pair, 0] = links[pair, 1] = joined = _is_clear(mask, a[0], a[1], dx, dy)
        if joined and corners[pair]:
            links[pair, 0] = _is_clear(mask, a[0], a[1], -dx, -dy)
            links[pair, 1] = _is_clear(mask, b[0], b[1], dx, dy)


@kernel
def list_members(pairs: In2[i64], links: In2[np.bool_], starts: Out1[i64], members: Out1[i32]) -> None:
    """From each pair of neighbours, named once, and its links. `starts` must be zero."""
    for pair in range(len(pairs)):
        starts[pairs[pair, 0]] += links[pair, 0]
        starts[pairs[pair, 1]] += links[pair, 1]
    end = 0
    for point in range(len(starts) - 1):
        end += starts[point] + 1
        starts[point], members[end - 1] = end - 1, point
    starts[len(starts) - 1] = end
    # Each list is filled from its end, which leaves its start behind.
    for pair in range(len(pairs)):
        for side in range(2):
            if links[pair, side]:
                point = pairs[pair, side]
                starts[point] -= 1
                members[starts[point]] = pairs[pair, 1 - side]


@helper
def _counts(displacement: Any, solved: Any, point: int) -> Any:
    return solved[point] & math.isfinite(displacement[point, 0] + displacement[point, 1])


@helper
def _plane(near: Neighbourhoods, displacement: Any, solved: Any, point: int) -> tuple[Any, Any, Any, Any]:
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
def _quadratic(
    near: Neighbourhoods, displacement: Any, solved: Any, point: int, sums: Any
) -> tuple[Any, Any, Any, Any]:
    """The same slopes of a quadratic. `sums` takes the normal equations, with the sides of u and v last."""
    for row in range(_TERMS):
        for column in range(_TERMS + 2):
            sums[row, column] = 0
    for link in range(near.starts[point], near.starts[point + 1]):
        other = u32(near.members[u64(link)])
        if _counts(displacement, solved, other):
            dx, dy = near.xy[other, 0] - near.xy[point, 0], near.xy[other, 1] - near.xy[point, 1]
            du, dv = (
                displacement[other, 0] - displacement[point, 0],
                displacement[other, 1] - displacement[point, 1],
            )
            terms = (1.0, dx, dy, dx * dx, dx * dy, dy * dy, du, dv)
            for row in range(_TERMS):
                for column in range(_TERMS + 2):
                    sums[row, column] += terms[row] * terms[column]
    squares = (sums[3, 3], sums[4, 4], sums[5, 5])
    # Gauss-Jordan. A term that these points cannot tell from the others, as on two rows, stays 0.
    for pivot in range(_TERMS):
        if pivot < 3 or sums[pivot, pivot] > DEPENDENT * squares[max(pivot - 3, 0)]:
            for row in range(_TERMS):
                share = 0.0 if row == pivot else sums[row, pivot] / sums[pivot, pivot]
                for column in range(_TERMS + 2):
                    sums[row, column] -= share * sums[pivot, column]
    u, v = _TERMS, _TERMS + 1
    return sums[1, u] / sums[1, 1], sums[2, u] / sums[2, 2], sums[1, v] / sums[1, 1], sums[2, v] / sums[2, 2]


@helper
def slopes(
    near: Neighbourhoods, displacement: Any, solved: Any, point: int, order: int, sums: Any
) -> tuple[Any, Any, Any, Any]:
    """∂u/∂x, ∂u/∂y, ∂v/∂x and ∂v/∂y at a point, or NaN."""
    found = _plane(near, displacement, solved, point)
    if order == 2 and math.isfinite(found[0]):
        found = _quadratic(near, displacement, solved, point, sums)
    return found


@helper
def _along_axis(squared_stretch: Any, measure: int) -> Any:
    if measure == GREEN:
        return (squared_stretch - 1) / 2
    return np.sqrt(squared_stretch) - 1 if measure == ENGINEERING else np.log(squared_stretch) / 2


@helper
def store_strain(strain: Any, point: int, gradient: Any, lift: Any, measure: int) -> None:
    """Fill a column with the fields of `Strain`. `lift` holds the slopes of the motion out of the plane."""
    (ux, uy, vx, vy), (wx, wy) = gradient, lift
    xx, yy = (1 + ux) ** 2 + vx * vx + wx * wx, uy * uy + (1 + vy) ** 2 + wy * wy
    xy = (1 + ux) * uy + vx * (1 + vy) + wx * wy
    # On Mohr's circle of FᵀF, whose principal axes every measure shares.
    centre, apart = (xx + yy) / 2, (xx - yy) / 2
    radius = np.sqrt(apart * apart + xy * xy)
    major, minor = _along_axis(centre + radius, measure), _along_axis(centre - radius, measure)
    mean, gain = (major + minor) / 2, 0.0 if radius == 0 else (major - minor) / (2 * radius)
    angle, rotation = _DEGREES / 2 * math.atan2(xy, apart), _DEGREES * math.atan2(vx - uy, 2 + ux + vy)
    von_mises = np.sqrt(4 / 3 * (major * major + major * minor + minor * minor))
    tensor = mean + gain * apart, mean - gain * apart, gain * xy
    for row, value in enumerate((*tensor, major, minor, angle, von_mises, rotation)):
        strain[row, point] = value


@parallel_kernel
def fit_strain(
    first: int,
    stop: int,
    near: Neighbourhoods,
    displacement: In2[f64],
    solved: In1[np.bool_],
    order: int,
    measure: int,
    strain: Out2[f64],
) -> None:
    """`strain` gets a row for each field of `Strain`."""
    sums = np.zeros(SUMS, np.float64)
    for point in range(first, stop):
        store_strain(
            strain, point, slopes(near, displacement, solved, point, order, sums), (0.0, 0.0), measure
        )
