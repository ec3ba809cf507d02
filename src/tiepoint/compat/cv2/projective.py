"""`triangulatePoints`: OpenCV's linear triangulation, which takes any two projection matrices."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.compat.cv2.arguments import optional_array, required_matrix, written_to
from tiepoint.compat.cv2.handover import like_opencv
from tiepoint.devices.cpu.jit import f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import In2, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.errors import InputError

# Each doubles the power of the ratio between the two least singular values. Only a mismatch needs many.
_MOST_SQUARINGS = 30
_SETTLED = 1 - 1e-7


@like_opencv
def triangulatePoints(
    projMatr1: Any, projMatr2: Any, projPoints1: Any, projPoints2: Any, points4D: Any = None
) -> NDArray[Any]:
    """(4, N) homogeneous points of length 1, of the pixels' type, from two (2, N) or (N, 1, 2) arrays."""
    matrices = [required_matrix("each projection matrix", one, (3, 4)) for one in (projMatr1, projMatr2)]
    a, b = _rows("projPoints1", projPoints1), _rows("projPoints2", projPoints2)
    if a.shape != b.shape:
        raise InputError(f"there are {a.shape[1]} first points and {b.shape[1]} second ones")
    points = homogeneous_points(np.vstack(matrices), np.vstack([a, b]))
    return written_to(points4D, points.astype(a.dtype if a.dtype == np.float32 else np.float64, copy=False))


def homogeneous_points(matrices: NDArray[Any], pixels: NDArray[Any]) -> NDArray[np.float64]:
    """(4, N) points for two projections as (6, 4), and (4, N) rows of xa, ya, xb and yb."""
    points = np.empty(pixels.shape)
    arguments = np.ascontiguousarray(matrices, np.float64), np.ascontiguousarray(pixels, np.float64)
    in_parallel(_null_vectors, pixels.shape[1], *arguments, points, grain=512)
    return points


def _rows(name: str, value: Any) -> NDArray[Any]:
    points = optional_array(name, value)
    if points is not None and points.ndim == 3 and points.shape[2] == 2 and 1 in points.shape[:2]:
        return points.reshape(-1, 2).T
    if points is None or points.ndim not in (1, 2) or len(points) != 2:
        found = "empty" if points is None else points.shape
        raise InputError(f"{name} must have the shape (2, N) or (N, 1, 2), not {found}; is it transposed?")
    return points.reshape(2, -1)


@helper
def _equation(matrices: Any, row: int, last: int, pixel: float) -> Any:
    p, q = matrices[row], matrices[last]
    return pixel * q[0] - p[0], pixel * q[1] - p[1], pixel * q[2] - p[2], pixel * q[3] - p[3]


@helper
def _perpendicular(a: Any, b: Any, c: Any) -> Any:
    """The cross product in four dimensions."""
    m01, m02, m03 = b[0] * c[1] - b[1] * c[0], b[0] * c[2] - b[2] * c[0], b[0] * c[3] - b[3] * c[0]
    m12, m13, m23 = b[1] * c[2] - b[2] * c[1], b[1] * c[3] - b[3] * c[1], b[2] * c[3] - b[3] * c[2]
    x, y = a[1] * m23 - a[2] * m13 + a[3] * m12, a[2] * m03 - a[0] * m23 - a[3] * m02
    return x, y, a[0] * m13 - a[1] * m03 + a[3] * m01, a[1] * m02 - a[0] * m12 - a[2] * m01


@helper
def _gram_row(v: Any, k: int, scale: float) -> Any:
    a, b, c, d = v[0][k] * scale, v[1][k] * scale, v[2][k] * scale, v[3][k] * scale
    return (
        a * v[0][0] + b * v[1][0] + c * v[2][0] + d * v[3][0],
        a * v[0][1] + b * v[1][1] + c * v[2][1] + d * v[3][1],
        a * v[0][2] + b * v[1][2] + c * v[2][2] + d * v[3][2],
        a * v[0][3] + b * v[1][3] + c * v[2][3] + d * v[3][3],
    )


@parallel_kernel
def _null_vectors(first: int, stop: int, matrices: In2[f64], pixels: In2[f64], points: Out2[f64]) -> None:
    """The least singular vector of four equations is the greatest of their adjugate, which squaring finds."""
    for i in range(first, stop):
        a, b = _equation(matrices, 0, 2, pixels[0, i]), _equation(matrices, 1, 2, pixels[1, i])
        c, d = _equation(matrices, 3, 5, pixels[2, i]), _equation(matrices, 4, 5, pixels[3, i])
        v = _perpendicular(b, c, d), _perpendicular(a, c, d), _perpendicular(a, b, d), _perpendicular(a, b, c)
        scale = 1.0
        for squarings in range(_MOST_SQUARINGS):
            v = _gram_row(v, 0, scale), _gram_row(v, 1, scale), _gram_row(v, 2, scale), _gram_row(v, 3, scale)
            trace = v[0][0] + v[1][1] + v[2][2] + v[3][3]
            if squarings and not trace < _SETTLED:
                break
            scale = 1.0 / (trace * trace)
        best, weight = v[0], v[0][0]
        for k in range(1, 4):
            if v[k][k] > weight:
                best, weight = v[k], v[k][k]
        scale = math.copysign(1.0 / math.sqrt(weight * trace), best[3])
        for k in range(4):
            points[k, i] = best[k] * scale
