"""How close a fundamental matrix is to the true epipolar geometry of the fountain-P11 views."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import tiepoint as tp

VIEWS = 11
THRESHOLD, CONFIDENCE, SAMPLES = 1.0, 0.9999, 10_000

Estimator = Callable[[Any, Any], Any]
"""Takes matched points, and gives their fundamental matrix."""


def magsac(a: Any, b: Any) -> Any:
    import cv2

    return cv2.findFundamentalMat(a, b, cv2.USAC_MAGSAC, THRESHOLD, CONFIDENCE, SAMPLES)[0]


def poselib(a: Any, b: Any) -> Any:
    import poselib

    options = {"max_epipolar_error": THRESHOLD, "success_prob": CONFIDENCE, "max_iterations": SAMPLES}
    return poselib.estimate_fundamental(a, b, options)[0]


def true_matrix(folder: Path, first: int, second: int) -> Any:
    a, b = (np.loadtxt(folder / f"{view:04}.camera", max_rows=8) for view in (first, second))
    rays_a, rays_b = (camera[4:7] @ np.linalg.inv(camera[:3]) for camera in (a, b))
    return rays_b.T @ np.cross(np.eye(3), b[7] - a[7]) @ rays_a


@cache
def features(folder: Path, view: int) -> tp.Features:
    return tp.SIFT().extract(tp.read_image(folder / f"{view:04}.jpg"))


@cache
def pairs(folder: Path, gap: int) -> list[tuple[Any, Any, Any]]:
    """The matched points and the true matrix of all views that are `gap` apart."""
    found = []
    for view in range(VIEWS - gap):
        matches = tp.match(features(folder, view), features(folder, view + gap))
        a, b = np.array([matches.xy_a, matches.xy_b], np.float64)
        found.append((a, b, true_matrix(folder, view, view + gap)))
    return found


def to_lines(matrix: Any, a: Any, b: Any) -> Any:
    """The shortest step from each point of b to its epipolar line."""
    lines = a @ matrix[:, :2].T + matrix[:, 2]
    normals = lines[:, :2]
    return -normals * ((np.sum(normals * b, axis=1) + lines[:, 2]) / np.sum(normals**2, axis=1))[:, None]


def distance(matrix: Any, a: Any, b: Any, truth: Any) -> float:
    """The mean distance in pixels from its lines of the right matches, once moved onto the true lines."""
    steps = to_lines(truth, a, b)
    right = np.linalg.norm(steps, axis=1) < 2 * THRESHOLD
    return float(np.linalg.norm(to_lines(matrix, a[right], (b + steps)[right]), axis=1).mean())


def mean_distance(folder: Path, gap: int, estimate: Estimator) -> float:
    return float(np.mean([distance(estimate(a, b), a, b, truth) for a, b, truth in pairs(folder, gap)]))
