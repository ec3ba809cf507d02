"""Camera poses: the fountain's true ones, their errors, and the peers' estimators."""

import itertools
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp
from benchmarks import fountain
from benchmarks.fountain import CONFIDENCE, SAMPLES, THRESHOLD, VIEWS

REPROJECTION = 4.0

Pose = tuple[Any, Any]
"""A rotation and a translation."""


def turn_error(pose: Pose, truth: Pose) -> float:
    return float(np.degrees(Rotation.from_matrix(pose[0] @ truth[0].T).magnitude()))


def pose_error(pose: Pose | None, truth: Pose) -> float:
    """The larger of the errors in rotation and in the translation's direction, in degrees."""
    if pose is None:
        return np.inf
    ours, true = np.ravel(pose[1]), truth[1]
    direction = np.arctan2(np.linalg.norm(np.cross(ours, true)), ours @ true)
    return max(turn_error(pose, truth), float(np.degrees(direction)))


def position_error(pose: Pose, truth: Pose) -> float:
    return float(np.linalg.norm(pose[0].T @ np.ravel(pose[1]) - truth[0].T @ truth[1]))


@cache
def fountain_camera(folder: Path) -> tp.Camera:
    return tp.Camera(np.loadtxt(folder / "K.txt"), shape=(1024, 1536))


def true_pose(folder: Path, view: int) -> Pose:
    rows = np.loadtxt(folder / f"{view:04}.camera", max_rows=8)
    rotation = Rotation.from_matrix(rows[4:7].T).as_matrix()
    return rotation, -rotation @ rows[7]


@cache
def _matches(folder: Path, first: int, second: int) -> tp.Matches:
    return tp.match(fountain.features(folder, first), fountain.features(folder, second))


def all_pairs(folder: Path) -> list[tuple[Any, Any, Pose]]:
    """The matched points and the true relative pose of all 55 pairs."""
    found = []
    for first, second in itertools.combinations(range(VIEWS), 2):
        (turn_a, shift_a), (turn_b, shift_b) = true_pose(folder, first), true_pose(folder, second)
        matches, turn = _matches(folder, first, second), turn_b @ turn_a.T
        a, b = np.array([matches.xy_a, matches.xy_b], np.float64)
        found.append((a, b, (turn, shift_b - turn @ shift_a)))
    return found


def all_queries(folder: Path) -> list[tuple[Any, Any, Pose]]:
    """Pixels, points and the true pose of each view, against the points that two neighbours triangulate.

    The two are any neighbours of which the nearer is up to three views away.
    """
    found = []
    for first in range(VIEWS - 1):
        pair, poses = _matches(folder, first, first + 1), [true_pose(folder, first + i) for i in (0, 1)]
        seen = np.stack([pair.xy_a, pair.xy_b])
        points = tp.triangulate(seen, fountain_camera(folder), [np.column_stack(pose) for pose in poses])
        world = np.full((len(fountain.features(folder, first)), 3), np.nan)
        good = points.ok & (points.error < THRESHOLD)
        world[pair.pairs[good, 0]] = points.xyz[good]
        for view in set(range(max(first - 3, 0), min(first + 5, VIEWS))) - {first, first + 1}:
            matches = _matches(folder, first, view)
            xyz = world[matches.pairs[:, 0]]
            known = np.isfinite(xyz[:, 0])
            found.append((matches.xy_b[known].astype(np.float64), xyz[known], true_pose(folder, view)))
    return found


def ours(find: Any, first: Any, second: Any, camera: tp.Camera, device: str) -> Pose | None:
    try:
        fit = find(first, second, camera, device=device)
    except tp.NoFitError:
        return None
    return fit.rotation, fit.translation


def opencv_relative(a: Any, b: Any, camera: tp.Camera) -> Pose:
    import cv2

    essential, mask = cv2.findEssentialMat(
        a, b, camera.matrix, cv2.USAC_MAGSAC, CONFIDENCE, THRESHOLD, SAMPLES
    )
    return tuple(cv2.recoverPose(essential[:3], a, b, camera.matrix, mask=mask)[1:3])


def opencv_absolute(xy: Any, xyz: Any, camera: tp.Camera) -> Pose:
    import cv2

    limits = {"iterationsCount": SAMPLES, "reprojectionError": REPROJECTION, "confidence": CONFIDENCE}
    _, turn, shift, _ = cv2.solvePnPRansac(xyz, xy, camera.matrix, None, **limits)
    return cv2.Rodrigues(turn)[0], shift


def _as_poselib(camera: tp.Camera) -> dict[str, Any]:
    return {"model": "PINHOLE", "width": 0, "height": 0, "params": camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]]}


def poselib_relative(a: Any, b: Any, camera: tp.Camera) -> Pose:
    import poselib

    lens = _as_poselib(camera)
    pose, _ = poselib.estimate_relative_pose(a, b, lens, lens, {"max_epipolar_error": THRESHOLD}, {})
    return pose.R, pose.t


def poselib_absolute(xy: Any, xyz: Any, camera: tp.Camera) -> Pose:
    import poselib

    pose, _ = poselib.estimate_absolute_pose(
        xy, xyz, _as_poselib(camera), {"max_reproj_error": REPROJECTION}, {}
    )
    return pose.R, pose.t
