"""The kernels of least squares: Hartley's normalisation, and the homography with the least transfer error.

Points are (5, N) rows of xa, ya, xb, yb and ones.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f64, helper, kernel
from tiepoint.devices.cpu.signatures import In2, Out1, Out2
from tiepoint.devices.cpu.simd import fma, lane_numbers, select, splat

_MAX_STEPS, _INVERSE_ITERATIONS = 10, 30
# A descent ends when a step leaves more than this share of the squared error.
_SETTLED = 0.9999
# This share of their trace on the diagonal keeps the normal equations solvable.
_DAMPING = 1e-14
# Points lie on a line if their variance across it is this share of that along it.
_COLLINEAR = 1e-12


@kernel
def normalise(points: In2[f64], line_will_do: bool, normal: Out2[f64], frame: Out1[f64]) -> None:
    """Put the points about their centroids, at a mean distance of √2.

    `frame` gets each image's centre and size. A size is 0 if the points are not spread enough.
    """
    count = points.shape[1]
    for image in range(2):
        xs, ys = points[2 * image], points[2 * image + 1]
        centre_x = centre_y = xx = xy = yy = size = 0.0
        for i in range(count):  # about the first point, which is exact if all are equal
            centre_x, centre_y = centre_x + (xs[i] - xs[0]), centre_y + (ys[i] - ys[0])
        centre_x, centre_y = xs[0] + centre_x / count, ys[0] + centre_y / count
        for i in range(count):
            x, y = xs[i] - centre_x, ys[i] - centre_y
            xx, xy, yy, size = xx + x * x, xy + x * y, yy + y * y, size + math.sqrt(x * x + y * y)
        spread = xx + yy if line_will_do else xx * yy - xy * xy - _COLLINEAR * (xx + yy) * (xx + yy)
        size = size / (count * math.sqrt(2)) if 0 < spread < math.inf else 0.0
        frame[3 * image], frame[3 * image + 1], frame[3 * image + 2] = centre_x, centre_y, size
        for i in range(count):
            normal[2 * image, i], normal[2 * image + 1, i] = (
                (xs[i] - centre_x) / size,
                (ys[i] - centre_y) / size,
            )
            normal[4, i] = 1.0


@helper
def _four(a: float, b: float, c: float, d: float) -> Any:
    lane = lane_numbers(4)
    return select(lane == 0, a, select(lane == 1, b, select(lane == 2, c, d)))


@helper
def _fill(points: Any, h: Any, linear: bool, equations: Any, gradient: Any) -> float:
    """The normal equations of the direct linear transform, or of a step from h. Returns the squared error.

    Either way a match has the rows (p, 0, -u p) and (0, p, -v p), so their products need only four weights.
    """
    xx = xy = xw = yy = yw = ww = by_x = by_y = by_w = splat(0.0, 4)
    for i in range(points.shape[1]):
        x, y, w, u, v = points[0, i], points[1, i], 1.0, points[2, i], points[3, i]
        if not linear:
            w = 1 / (h[6] * x + h[7] * y + h[8])
            x, y = x * w, y * w
            u, v = h[0] * x + h[1] * y + h[2] * w, h[3] * x + h[4] * y + h[5] * w
        du, dv = u - points[2, i], v - points[3, i]
        weights, pulls = _four(1.0, -u, -v, u * u + v * v), _four(du, dv, -u * du - v * dv, du * du + dv * dv)
        xx, xy, xw = fma(weights, x * x, xx), fma(weights, x * y, xy), fma(weights, x * w, xw)
        yy, yw, ww = fma(weights, y * y, yy), fma(weights, y * w, yw), fma(weights, w * w, ww)
        by_x, by_y, by_w = fma(pulls, x, by_x), fma(pulls, y, by_y), fma(pulls, _four(w, w, w, 1.0), by_w)
    for at, sums in enumerate((xx, xy, xw, xy, yy, yw, xw, yw, ww)):
        for block, value in enumerate(
            (sums[0], 0.0, sums[1], 0.0, sums[0], sums[2], sums[1], sums[2], sums[3])
        ):
            equations[block // 3 * 3 + at // 3, block % 3 * 3 + at % 3] = value
    for column, sums in enumerate((by_x, by_y, by_w)):
        gradient[column], gradient[3 + column], gradient[6 + column] = sums[0], sums[1], sums[2]
    return float(by_w[3])


@helper
def _invert(equations: Any, fixed: Any) -> None:
    """In place, once they are damped and made to forbid a step along `fixed`."""
    trace = 0.0
    for i in range(9):
        trace += equations[i, i]
    for i in range(9):
        for k in range(9):
            equations[i, k] += trace * (fixed[i] * fixed[k] + _DAMPING * (i == k))
    for i in range(9):
        inverse, equations[i, i] = 1 / equations[i, i], 1.0
        for k in range(9):
            equations[i, k] *= inverse
        for j in range(9):
            if j != i:
                factor, equations[j, i] = equations[j, i], 0.0
                for k in range(9):
                    equations[j, k] -= factor * equations[i, k]


@helper
def _multiply(matrix: Any, vector: Any, product: Any) -> float:
    """Returns the product's length."""
    squares = 0.0
    for i in range(9):
        entry = 0.0
        for k in range(9):
            entry += matrix[i, k] * vector[k]
        product[i], squares = entry, squares + entry * entry
    return math.sqrt(squares)


@kernel
def fit_homography(points: In2[f64], best: Out1[f64]) -> None:
    """The direct linear transform of normalised points, then Gauss-Newton steps that lower the error."""
    equations, h, gradient, step = np.empty((9, 9)), np.empty(9), np.empty(9), np.empty(9)
    for i in range(9):
        h[i], best[i] = 0.0, math.sqrt(i + 2.0)  # any start will do that is not perpendicular to the answer
    least = math.inf
    for number in range(-1, _MAX_STEPS + 1):
        error = _fill(points, h, number < 0, equations, gradient)
        if number >= 0:
            for i in range(9 if error < least else 0):
                best[i] = h[i]
            if not error < _SETTLED * least:
                break
            least = error
        _invert(equations, h)  # the matrix's scale is free
        for _ in range(_INVERSE_ITERATIONS if number < 0 else 0):
            length = _multiply(equations, best, step)
            for i in range(9):
                h[i] = best[i] = step[i] / length
        _multiply(equations, gradient, step)
        for i in range(9):
            h[i] -= step[i]
