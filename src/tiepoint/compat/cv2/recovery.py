"""`recoverPose`: of the four poses of an essential matrix, the one with the most points in front."""

from typing import Annotated, Any

import numpy as np

from tiepoint.cameras.camera import rays_of
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import (
    optional_array,
    required_matrix,
    written_to,
)
from tiepoint.compat.cv2.essential import essential_by_lenses
from tiepoint.compat.cv2.fits import matched_points
from tiepoint.compat.cv2.handover import Matrix, overloaded
from tiepoint.compat.cv2.pose import camera_by_focal, camera_of
from tiepoint.compat.cv2.projective import homogeneous_points
from tiepoint.errors import InputError

Essential = Annotated[Any, lambda value: getattr(optional_array("E", value), "shape", (3, 3)) == (3, 3)]

_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1.0]])
_FARTHEST = 50.0  # in baselines


def _recover(
    essential: Any, points1: Any, points2: Any, cameras: Any, farthest: float, R: Any, t: Any, mask: Any
) -> tuple[Any, ...]:
    """The count of points in front, R, t, their mask, and all points as (4, N)."""
    if not np.isfinite(essential := required_matrix("E", essential, (3, 3))).all():
        raise InputError("E has a value that is NaN or infinite")
    pixels, given = matched_points(points1, points2), optional_array("mask", mask)
    if given is not None and given.size != pixels.shape[1]:
        raise InputError(
            f"mask must have an entry for each of the {pixels.shape[1]} matches, not {given.size}"
        )
    marks = np.full(pixels.shape[1], 255, np.uint8) if given is None else given.ravel().astype(np.uint8)
    a, b = rays_of(cameras[0], pixels[:2].T).T, rays_of(cameras[-1], pixels[2:4].T).T
    left, _, right = np.linalg.svd(essential)
    handedness, candidates = np.sign(np.linalg.det(left @ right)), []
    with np.errstate(all="ignore"):
        flat = np.vstack([a[:2] / a[2], b[:2] / b[2]])
        for turn in (_QUARTER_TURN, _QUARTER_TURN.T):
            pose = np.column_stack([handedness * left @ turn @ right, left[:, 2]])
            points = homogeneous_points(np.vstack([np.eye(3, 4), pose]), flat)
            depths = np.array([points[2], pose[2] @ points]) / points[3]
            near = (abs(depths) < farthest).all(axis=0)
            # The opposite translation mirrors every point through the first camera.
            for sign in (1, -1):
                good = marks * (near & (sign * depths > 0).all(axis=0))
                candidates.append((np.count_nonzero(good), sign, pose, good, points))
    count, sign, pose, good, points = max(candidates, key=lambda candidate: candidate[0])
    points[3] *= sign
    good = written_to(mask, good.reshape((-1, 1) if given is None else given.shape))
    return int(count), written_to(R, pose[:, :3].copy()), written_to(t, sign * pose[:, 3:]), good, points


def _by_matrix(
    E: Essential,
    points1: Any,
    points2: Any,
    cameraMatrix: Any,
    R: Matrix = None,
    t: Any = None,
    mask: Any = None,
) -> tuple[Any, ...]:
    """How many points lie in front and within 50 baselines, R, t of length 1, and the mask of those."""
    return _recover(E, points1, points2, [camera_of(cameraMatrix)], _FARTHEST, R, t, mask)[:4]


def _by_focal(
    E: Essential,
    points1: Any,
    points2: Any,
    R: Any = None,
    t: Matrix = None,
    focal: float = 1.0,
    pp: Any = (0, 0),
    mask: Any = None,
) -> tuple[Any, ...]:
    return _recover(E, points1, points2, [camera_by_focal(focal, pp)], _FARTHEST, R, t, mask)[:4]


def _with_points(
    E: Essential,
    points1: Any,
    points2: Any,
    cameraMatrix: Any,
    distanceThresh: float,
    R: Any = None,
    t: Any = None,
    mask: Any = None,
    triangulatedPoints: Any = None,
) -> tuple[Any, ...]:
    *found, points = _recover(E, points1, points2, [camera_of(cameraMatrix)], distanceThresh, R, t, mask)
    return *found, written_to(triangulatedPoints, points)


def _from_points(
    points1: Any,
    points2: Any,
    cameraMatrix1: Any,
    distCoeffs1: Any,
    cameraMatrix2: Any,
    distCoeffs2: Any,
    E: Any = None,
    R: Any = None,
    t: Any = None,
    method: int = cv.RANSAC,
    prob: float = 0.999,
    threshold: float = 1.0,
    mask: Any = None,
) -> tuple[Any, ...]:
    lenses = cameraMatrix1, distCoeffs1, cameraMatrix2, distCoeffs2
    essential, inliers = essential_by_lenses(points1, points2, *lenses, method, prob, threshold, mask)
    if essential is None:
        raise InputError("the matches are fewer than five, or degenerate; check their number first")
    cameras = camera_of(*lenses[:2]), camera_of(*lenses[2:])
    count, *pose = _recover(essential, points1, points2, cameras, _FARTHEST, R, t, inliers)[:4]
    return count, written_to(E, essential), *pose


recoverPose = overloaded("recoverPose", _by_matrix, _by_focal, _with_points, _from_points)
