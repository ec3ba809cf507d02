"""`solvePnPRansac`: a camera's pose from points of the world and their pixels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import (
    optional_array,
    usac_options,
    written_to,
)
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.handover import overloaded
from tiepoint.compat.cv2.pose import LEAST_SUPPORT, camera_of, fit_pose
from tiepoint.errors import InputError
from tiepoint.poses.forms import matrix_rows


def _solve(
    world: Any, pixels: Any, camera: tp.Camera, options: tuple[Any, ...], rvec: Any, tvec: Any
) -> tuple[Any, ...]:
    xyz, xy = _rows("objectPoints", world, 3), _rows("imagePoints", pixels, 2)
    if not len(xyz) == len(xy) >= 4:
        counts = f"{len(xyz)} objectPoints and {len(xy)} imagePoints"
        raise InputError(f"a pose needs at least 4 matches, and there are {counts}; check their number first")
    fit, inliers = fit_pose(tp.find_absolute_pose, xy, xyz, [camera], options)
    if fit is None or inliers.sum() < min(LEAST_SUPPORT, len(xy)):
        return (
            False,
            np.zeros((3, 1)) if rvec is None else rvec,
            np.zeros((3, 1)) if tvec is None else tvec,
            None,
        )
    *axis, cosine = matrix_rows(fit.matrix[None])[0, 3:].tolist()
    sine = math.copysign(math.hypot(*axis), cosine)
    turn = np.multiply(axis, sine and 2 * math.atan2(abs(sine), abs(cosine)) / sine)
    rows = np.flatnonzero(inliers).astype(np.int32)[:, None]
    return True, written_to(rvec, turn[:, None]), written_to(tvec, fit.translation[:, None]), rows


def _rows(name: str, value: Any, width: int) -> NDArray[Any]:
    points = optional_array(name, value)
    if points is None:
        return np.empty((0, width))
    if points.shape[-1:] != (width,) or (
        points.ndim != 2 and (points.ndim != 3 or 1 not in points.shape[:2])
    ):
        raise InputError(f"{name} must have the shape (N, {width}) or (N, 1, {width}), not {points.shape}")
    return points.reshape(-1, width)


def _by_options(
    objectPoints: Any,
    imagePoints: Any,
    cameraMatrix: Any,
    distCoeffs: Any,
    rvec: Any = None,
    tvec: Any = None,
    useExtrinsicGuess: Any = False,
    iterationsCount: Any = 100,
    reprojectionError: float = 8.0,
    confidence: float = 0.99,
    inliers: Any = None,
    flags: int = 0,
) -> tuple[Any, ...]:
    """Whether there is a pose, its (3, 1) rotation vector and translation, and the inliers' (M, 1) indices.

    The pose is always refined on its inliers, so neither a guess nor the choice of a solver changes it.
    """
    options = flags if flags >= cv.USAC_DEFAULT else cv.RANSAC, reprojectionError, confidence, iterationsCount
    return _solve(objectPoints, imagePoints, camera_of(cameraMatrix, distCoeffs), options, rvec, tvec)


def _by_params(
    objectPoints: Any,
    imagePoints: Any,
    cameraMatrix: Any,
    distCoeffs: Any,
    rvec: Any = None,
    tvec: Any = None,
    inliers: Any = None,
    params: Any = None,
) -> tuple[Any, ...]:
    if params is None or optional_array("cameraMatrix", cameraMatrix) is None:
        raise NotOfferedError("tiepoint does not offer a pose without params, or without a cameraMatrix")
    camera = camera_of(cameraMatrix, distCoeffs)
    found, *pose = _solve(objectPoints, imagePoints, camera, usac_options(params), rvec, tvec)
    return found, cameraMatrix, *pose


solvePnPRansac = overloaded("solvePnPRansac", _by_options, _by_params)
