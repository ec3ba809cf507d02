"""`findEssentialMat`, in each of OpenCV's overloads."""

import math
from typing import Any

import numpy as np

import tiepoint as tp
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import (
    usac_options,
    written_to,
)
from tiepoint.compat.cv2.fits import Result, matched_points
from tiepoint.compat.cv2.handover import Matrix, overloaded
from tiepoint.compat.cv2.pose import LEAST_SUPPORT, camera_by_focal, camera_of, fit_pose


def _essential(points1: Any, points2: Any, cameras: Any, options: tuple[Any, ...], mask: Any) -> Result:
    points = matched_points(points1, points2)
    if points.shape[1] < LEAST_SUPPORT:
        return None, None
    fit, inliers = fit_pose(tp.find_relative_pose, points[:2].T, points[2:4].T, cameras, options)
    mask = written_to(mask, inliers.view(np.uint8)[:, None])
    if fit is None:
        return None, mask
    x, y, z = fit.translation if fit.translation.any() else (0, 0, 1)  # if it only turned, any direction fits
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ fit.rotation / math.sqrt(2), mask


def _essential_by_matrix(
    points1: Any,
    points2: Any,
    cameraMatrix: Matrix,
    method: int = cv.RANSAC,
    prob: float = 0.999,
    threshold: float = 1.0,
    maxIters: int = 1000,
    mask: Any = None,
) -> Result:
    """The 3 × 3 essential matrix of norm 1, or None, and its inliers, which lie before both cameras."""
    return _essential(points1, points2, [camera_of(cameraMatrix)], (method, threshold, prob, maxIters), mask)


def _essential_by_focal(
    points1: Any,
    points2: Any,
    focal: float = 1.0,
    pp: Any = (0, 0),
    method: int = cv.RANSAC,
    prob: float = 0.999,
    threshold: float = 1.0,
    maxIters: int = 1000,
    mask: Any = None,
) -> Result:
    return _essential(
        points1, points2, [camera_by_focal(focal, pp)], (method, threshold, prob, maxIters), mask
    )


def essential_by_lenses(
    points1: Any,
    points2: Any,
    cameraMatrix1: Any,
    distCoeffs1: Any,
    cameraMatrix2: Any,
    distCoeffs2: Any,
    method: int = cv.RANSAC,
    prob: float = 0.999,
    threshold: float = 1.0,
    mask: Any = None,
) -> Result:
    cameras = camera_of(cameraMatrix1, distCoeffs1), camera_of(cameraMatrix2, distCoeffs2)
    return _essential(points1, points2, cameras, (method, threshold, prob, 1000), mask)


def _essential_by_params(
    points1: Any,
    points2: Any,
    cameraMatrix1: Any,
    cameraMatrix2: Any,
    dist_coeff1: Any,
    dist_coeff2: Any,
    params: Any,
    mask: Any = None,
) -> Result:
    cameras = camera_of(cameraMatrix1, dist_coeff1), camera_of(cameraMatrix2, dist_coeff2)
    return _essential(points1, points2, cameras, usac_options(params), mask)


findEssentialMat = overloaded(
    "findEssentialMat", _essential_by_matrix, _essential_by_focal, essential_by_lenses, _essential_by_params
)
