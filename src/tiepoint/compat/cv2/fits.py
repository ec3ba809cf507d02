"""OpenCV's functions that fit a model to matched points.

Points are (N, 2), (N, 1, 2) or (1, N, 2), in arrays or lists, and may have a third, homogeneous coordinate.
Each function returns a float64 matrix, or None if there is none, and an (N, 1) uint8 mask of its inliers.
A match that is not finite is an outlier.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import (
    offered,
    offered_confidence,
    optional_array,
    usac_options,
    written_to,
)
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.estimators import least_median_threshold, least_squares, seven_point
from tiepoint.compat.cv2.handover import overloaded
from tiepoint.devices.call import Call
from tiepoint.errors import InputError, NoFitError
from tiepoint.geometry.consensus import float64_of
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.fitting import fit_sets
from tiepoint.geometry.model import Doubles, Matched, Model
from tiepoint.geometry.models.affine import AFFINE
from tiepoint.geometry.models.fundamental import FUNDAMENTAL
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.models.similarity import SIMILARITY
from tiepoint.geometry.options import Options
from tiepoint.geometry.points import check_count
from tiepoint.geometry.sets import QUALITY

Result = tuple[Doubles | None, NDArray[np.uint8] | None]

_USAC = (cv.USAC_DEFAULT, cv.USAC_PARALLEL, cv.USAC_FAST, cv.USAC_ACCURATE, cv.USAC_MAGSAC)
METHODS = {
    0: "squares",
    cv.LMEDS: "median",
    **dict.fromkeys((cv.RANSAC, *_USAC), "ransac"),
    **dict.fromkeys((cv.RHO, cv.USAC_PROSAC), "best first"),
}
# Past seven matches, OpenCV takes the numbers that are no robust method's for LMEDS.
_FUNDAMENTAL_METHODS = METHODS | {0: "median", cv.FM_7POINT: "median", cv.FM_8POINT: "squares"}
_DEFAULT_THRESHOLD = 3.0
# OpenCV stops after a few dozen samples of easy matches, so the search is asked to check early too.
_FIRST_ROUND = 64


def _homography(
    srcPoints: Any,
    dstPoints: Any,
    method: int = 0,
    ransacReprojThreshold: float = _DEFAULT_THRESHOLD,
    mask: Any = None,
    maxIters: int = 2000,
    confidence: float = 0.995,
) -> Result:
    """The 3 × 3 homography, and which matches lie within the threshold of it, whatever the method."""
    kind = offered("method", method, METHODS, "0, RANSAC, LMEDS, RHO or a USAC_ constant")
    job = _Job(
        HOMOGRAPHY, matched_points(srcPoints, dstPoints), kind, ransacReprojThreshold, maxIters, confidence
    )
    if (count := job.points.shape[1]) < HOMOGRAPHY.sample_size:
        raise InputError(f"a homography needs at least 4 matches, not {count}; check their number first")
    matrix, _ = job.solve()
    return matrix, job.mask(matrix, job.threshold, mask)


def _homography_by_params(srcPoints: Any, dstPoints: Any, params: Any, mask: Any = None) -> Result:
    method, threshold, confidence, iterations = usac_options(params)
    return _homography(srcPoints, dstPoints, method, threshold, mask, iterations, confidence)


def _fundamental(
    points1: Any,
    points2: Any,
    method: int = cv.FM_RANSAC,
    ransacReprojThreshold: float = _DEFAULT_THRESHOLD,
    confidence: float = 0.99,
    maxIters: Any = 1000,
    mask: Any = None,
) -> Result:
    """The 3 × 3 fundamental matrix, with 1 as its last entry unless that is 0, and its inliers.

    Seven matches give all their one or three matrices, one below the other, and fewer give (None, None).
    The threshold limits the distance of both points from their epipolar lines, or for the USAC methods the
    Sampson distance.
    """
    if maxIters is None or isinstance(maxIters, np.ndarray):  # the overload that has the mask in this place
        maxIters, mask = 1000, mask if maxIters is None else maxIters
    advice = "FM_7POINT, FM_8POINT, FM_RANSAC, FM_LMEDS, USAC_DEFAULT or USAC_MAGSAC"
    kind = offered("method", method, _FUNDAMENTAL_METHODS, advice)
    job = _Job(
        FUNDAMENTAL, matched_points(points1, points2), kind, ransacReprojThreshold, maxIters, confidence
    )
    if job.points.shape[1] < FUNDAMENTAL.sample_size:
        return None, None
    job.to_lines = method < cv.USAC_DEFAULT
    matrix, threshold = job.solve()
    inliers = job.mask(matrix, threshold, mask)
    if matrix is not None:
        matrix = matrix / _divisor(matrix[2::3, 2:].repeat(3, axis=0))
    return matrix, inliers


def _fundamental_by_params(points1: Any, points2: Any, params: Any, mask: Any = None) -> Result:
    return _fundamental(points1, points2, *usac_options(params), mask)


def _affine_estimator(model: Model, name: str, summary: str) -> Callable[..., Result]:
    def estimate(
        from_: Any,
        to: Any,
        inliers: Any = None,
        method: int = cv.RANSAC,
        ransacReprojThreshold: float = _DEFAULT_THRESHOLD,
        maxIters: int = 2000,
        confidence: float = 0.99,
        refineIters: int = 10,
    ) -> Result:
        if not isinstance(inliers, np.ndarray | int | None):  # OpenCV takes a number here for an array
            raise NotOfferedError(f"tiepoint does not offer {type(inliers).__name__} for the inliers")
        if checks.integer("refineIters", refineIters, 0) == 0:
            raise NotOfferedError("tiepoint does not offer refineIters=0, as it always refines")
        kind = offered("method", method, METHODS, "0, RANSAC, LMEDS or a USAC_ constant")
        job = _Job(model, matched_points(from_, to), kind, ransacReprojThreshold, maxIters, confidence)
        matrix, threshold = job.solve()
        return None if matrix is None else matrix[:2], job.mask(matrix, threshold, inliers)

    def by_params(pts1: Any, pts2: Any, params: Any, inliers: Any = None) -> Result:
        method, threshold, confidence, iterations = usac_options(params)
        return estimate(pts1, pts2, inliers, method, threshold, iterations, confidence)

    estimate.__doc__ = summary
    return overloaded(name, estimate, by_params)


findHomography = overloaded("findHomography", _homography, _homography_by_params)
findFundamentalMat = overloaded("findFundamentalMat", _fundamental, _fundamental_by_params)
estimateAffine2D = _affine_estimator(
    AFFINE, "estimateAffine2D", "The 2 × 3 affine transform, and its inliers."
)
estimateAffinePartial2D = _affine_estimator(
    SIMILARITY, "estimateAffinePartial2D", "The 2 × 3 matrix of a turn, a scale and a shift, and its inliers."
)


@dataclass
class _Job:
    """One fit. With `to_lines`, an error is the larger distance of a match's points from their lines."""

    model: Model
    points: Doubles
    kind: str
    threshold: float
    max_iterations: int
    confidence: float
    to_lines: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, float) and self.threshold == math.inf):
            threshold = checks.number("ransacReprojThreshold", self.threshold)
            self.threshold = threshold if threshold > 0 else _DEFAULT_THRESHOLD
        elif self.kind != "median":
            self.kind = "squares"  # every match is an inlier
        self.max_iterations = max(checks.integer("maxIters", self.max_iterations), 1)
        if self.kind != "squares":
            self.confidence = offered_confidence("confidence", self.confidence)
        self._usable = self.points
        self._fit: Fit | None = None
        if np.count_nonzero(finite := np.isfinite(self.points)) < finite.size:
            self._usable = np.ascontiguousarray(self.points[:, finite.all(axis=0)])

    @np.errstate(all="ignore")
    def solve(self) -> tuple[Doubles | None, float]:
        """The matrix or None, and the largest error of its inliers."""
        try:
            matrix, threshold = self._estimate()
        except NoFitError:
            return None, 0
        return matrix if np.isfinite(matrix).all() else None, threshold

    def mask(self, matrix: Doubles | None, threshold: float, output: Any) -> NDArray[np.uint8]:
        """The matches within the threshold of the matrix."""
        if matrix is None:
            inliers: Any = np.zeros(self.points.shape[1], bool)
        elif threshold == math.inf:
            inliers = np.isfinite(self.points).all(axis=0)
        elif (fit := self._fit) and fit.threshold == threshold and self._usable is self.points:
            inliers = fit.inliers
        else:
            inliers = self._errors(matrix, self.points) <= threshold
        return written_to(output, inliers.view(np.uint8)[:, None])

    def _estimate(self) -> tuple[Doubles, float]:
        model, points = self.model, self._usable
        if (spare := points.shape[1] - model.sample_size) < 0:
            raise NoFitError("too few matches")
        if spare == 0 and model is FUNDAMENTAL:
            return np.vstack(seven_point(points)), math.inf
        if spare == 0 or self.kind == "squares":
            return least_squares(model, points), math.inf
        threshold = self.threshold
        if self.kind == "median":
            threshold = least_median_threshold(model, points, self._errors, self._search)
        return self._search(threshold), threshold

    def _search(self, threshold: float) -> Doubles:
        points, ordered = self._usable, self.kind == "best first"
        check_count(count := points.shape[1])
        if ordered:
            points = points.copy()
            points[QUALITY] = -np.arange(count)
        if self.to_lines:  # between like views, the Sampson distance is that to a line over √2
            threshold /= math.sqrt(2)
        options = Options(threshold, self.confidence, self.max_iterations, 0, False, first_round=_FIRST_ROUND)
        (fit,) = fit_sets(Call("auto"), self.model, [Matched(points, ordered)], options)
        if isinstance(fit, NoFitError):
            raise fit
        self._fit = fit
        return np.asarray(fit.matrix)

    @np.errstate(all="ignore")
    def _errors(self, matrix: Doubles, points: Doubles) -> Doubles:
        if not self.to_lines:
            return np.asarray(float64_of(self.model).error(matrix.ravel(), *points[:4]))
        in_b, in_a = matrix @ points[[0, 1, 4]], matrix.T @ points[2:]
        slope = np.minimum(np.square(in_b[:2]).sum(axis=0), np.square(in_a[:2]).sum(axis=0))
        return np.asarray(np.abs((in_b * points[2:]).sum(axis=0)) / np.sqrt(slope))


def matched_points(first: Any, second: Any) -> Doubles:
    """(5, N) rows of xa, ya, xb, yb and ones."""
    a, b = _xy("the first points", first), _xy("the second points", second)
    if len(a) != len(b):
        raise InputError(f"there are {len(a)} first points and {len(b)} second ones; give both of each match")
    points = np.ones((5, len(a)))
    points[:2], points[2:4] = a.T, b.T
    return points


def _xy(name: str, value: Any) -> NDArray[Any]:
    points = optional_array(name, value)
    if points is None:
        return np.empty((0, 2))
    if points.ndim == 3 and 1 in points.shape[:2]:
        points = points.reshape(-1, points.shape[2])
    if points.shape[1:] not in ((2,), (3,)):
        raise InputError(f"{name} must have the shape (N, 2) or (N, 1, 2), not {points.shape}")
    if points.shape[1] == 2:
        return points
    # As in OpenCV, a third coordinate of 0 counts as 1, so the (X, Y, 0) of a flat target will do.
    with np.errstate(all="ignore"):
        return np.asarray(points[:, :2] / _divisor(points[:, 2:]))


def _divisor(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.abs(values) <= np.finfo(np.float32).eps, 1, values)
