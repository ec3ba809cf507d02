"""What OpenCV's functions for poses share: its cameras, and its options for the search.

As there, a camera matrix's skew is not read. A match that is not finite is an outlier.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint import checks
from tiepoint.compat.cv2.arguments import (
    offered,
    offered_confidence,
    optional_array,
    required_matrix,
)
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.fits import METHODS
from tiepoint.errors import NoFitError

_ROBUST = {number: kind for number, kind in METHODS.items() if kind in ("ransac", "best first")}
LEAST_SUPPORT = 5


def camera_of(matrix: Any, distortion: Any = None) -> tp.Camera:
    (fx, _, cx), (_, fy, cy), _ = required_matrix("cameraMatrix", matrix, (3, 3)).tolist()
    terms = optional_array("distCoeffs", distortion)
    return _pinhole(fx, fy, cx, cy, () if terms is None else tuple(terms.ravel().tolist()))


@lru_cache(16)
def _pinhole(fx: float, fy: float, cx: float, cy: float, terms: tuple[float, ...] = ()) -> tp.Camera:
    if fx < 0 or fy < 0:
        raise NotOfferedError("tiepoint does not offer a negative focal length")
    return tp.Camera([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], terms)


def camera_by_focal(focal: float, pp: Any) -> tp.Camera:
    cx, cy = required_matrix("pp", [pp], (1, 2))[0].tolist()
    return _pinhole(focal := checks.number("focal", focal), focal, cx, cy)


def fit_pose(
    find: Callable[..., tp.PoseFit], first: Any, second: Any, cameras: Any, options: tuple[Any, ...]
) -> tuple[tp.PoseFit | None, NDArray[np.bool_]]:
    """The pose or None, and its inliers. `options` are as `usac_options` gives them."""
    method, threshold, confidence, iterations = options
    kind = offered("method", method, _ROBUST, "RANSAC and the USAC_ constants")
    inliers = np.ones(len(first), bool)
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        inliers = np.isfinite(np.c_[first, second]).all(axis=1)
        first, second = first[inliers], second[inliers]
    try:
        fit = find(
            first,
            second,
            *cameras,
            threshold=threshold,
            confidence=offered_confidence("confidence", confidence),
            max_iterations=max(checks.integer("the most iterations", iterations), 1),
            quality=-np.arange(len(first)) if kind == "best first" else None,
            check_chance=False,
            max_uncertainty=None,
        )
    except NoFitError:
        return None, np.zeros_like(inliers)
    inliers[inliers] = fit.inliers
    return fit, inliers
