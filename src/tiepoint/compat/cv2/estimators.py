"""The methods that OpenCV has beside RANSAC: least squares, least median of squares and seven points.

Points are (5, N) rows of xa, ya, xb, yb and ones, as for `Model.polish`.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tiepoint.compat.cv2.squares import fit_homography, normalise
from tiepoint.errors import NoFitError
from tiepoint.geometry.consensus import float64_of
from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.models.fundamental import FUNDAMENTAL
from tiepoint.geometry.models.homography import HOMOGRAPHY

# The search for the least median ends when a pass leaves more than this share of it.
_SETTLED_MEDIAN = 0.8
# Inliers of the least median lie within 2.5 deviations, each 1.4826 medians (Rousseeuw and Leroy, 1987).
_INLIER_MEDIANS = 2.5 * 1.4826
# Any first threshold leads to the least median. One that suits pixels leads there soonest.
_FIRST_THRESHOLD, _LEAST_THRESHOLD = 3.0, 0.001


def least_squares(model: Model, points: Doubles) -> Doubles:
    """The matrix with the least squared transfer error, or that of Hartley's eight-point algorithm."""
    normal, frame = _normalised(model, points)
    if model is FUNDAMENTAL:
        return _restored(model, _rank_two(_epipolar_basis(normal)[-1]), frame)
    if model is HOMOGRAPHY:
        fit_homography(normal, matrix := np.empty(9))
        return _restored(model, matrix, frame)
    return _restored(model, model.polish(np.eye(3), normal), frame)


def seven_point(points: Doubles) -> list[Doubles]:
    """The one or three fundamental matrices through seven matches."""
    normal, frame = _normalised(FUNDAMENTAL, points)
    first, second = _epipolar_basis(normal)[-2:]
    # The determinant of first + t · second is a cubic in t, which four values fix.
    knots = np.arange(-1.5, 2)
    roots = np.roots(np.polyfit(knots, np.linalg.det(first + knots[:, None, None] * second), 3))
    if not len(roots := roots.real[roots.imag == 0]):
        raise NoFitError("the seven matches are degenerate")
    return [_restored(FUNDAMENTAL, first + root * second, frame) for root in roots]


def least_median_threshold(
    model: Model,
    points: Doubles,
    errors: Callable[[Doubles, Doubles], Doubles],
    search: Callable[[float], Doubles],
) -> float:
    """The threshold for inliers that the least median error of any matrix implies.

    A matrix with more than half of the matches within another's median has a lower one. So `search` runs
    again with the best median so far as its threshold, until that stops falling.
    """

    def median_at(threshold: float) -> float:
        return float(np.median(errors(search(threshold), points)))

    median, before = median_at(_FIRST_THRESHOLD), math.inf
    with suppress(NoFitError):  # half of a few matches is less than a sample
        while _LEAST_THRESHOLD < median < _SETTLED_MEDIAN * before:
            median, before = min(median, median_at(median)), median
    threshold = _INLIER_MEDIANS * (1 + 5 / (points.shape[1] - model.sample_size)) * median
    if not math.isfinite(threshold):
        raise NoFitError("most matches have no finite error")
    return max(threshold, _LEAST_THRESHOLD)


def _normalised(model: Model, points: Doubles) -> tuple[Doubles, list[float]]:
    """The points about their centroids, at a mean distance of √2, and each image's centre and size."""
    normal, found = np.empty(points.shape), np.empty(6)
    normalise(np.ascontiguousarray(points), model.fixed_by_line, normal, found)
    if not all((frame := found.tolist())[2::3]):
        raise NoFitError(f"the points are not spread enough to fix the {model.noun}")
    return normal, frame


def _restored(model: Model, matrix: Doubles, frame: list[float]) -> Doubles:
    return np.array(float64_of(model).restore(matrix.ravel().tolist(), frame)).reshape(3, 3)


def _rank_two(matrix: Doubles) -> Doubles:
    """The nearest such matrix, however far off. The model's own way is for one that is close."""
    left, sizes, right = np.linalg.svd(matrix)
    return np.asarray((left[:, :2] * sizes[:2]) @ right[:2])


def _epipolar_basis(points: Doubles) -> Doubles:
    """Nine orthogonal matrices F, from the worst fit of bᵀ F a = 0 to the best."""
    equations = (points[2:, None] * points[[0, 1, 4]]).reshape(9, -1).T
    return np.asarray(np.linalg.svd(np.linalg.qr(equations, mode="r"))[2].reshape(9, 3, 3))
