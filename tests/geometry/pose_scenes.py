"""Synthetic views for the poses, and their errors by definition."""

from typing import NamedTuple

import numpy as np

import tiepoint as tp
from benchmarks.camera_poses import pose_error
from geometry.scenes import CAMERA, MOVE, TURN

PINHOLE = tp.Camera(CAMERA, shape=(600, 800))
LENSES = {
    "pinhole": PINHOLE,
    "skewed": tp.Camera([[900, 30, 380], [0, 600, 310], [0, 0, 1]], shape=(600, 800)),
    "distorted": tp.Camera(CAMERA, [-0.25, 0.08, 0.002, -0.001], shape=(600, 800)),
    "fisheye": tp.Camera(
        [[170, 0, 250], [0, 170, 250], [0, 0, 1]], [0.01, 0, 0, 0], "fisheye", shape=(500, 500)
    ),
    "sphere": tp.Camera(None, model="equirectangular", shape=(1000, 2000)),
}


class Views(NamedTuple):
    """Matched pixels, and their points in a's frame."""

    a: np.ndarray
    b: np.ndarray
    xyz: np.ndarray


def views(count, right, noise=0.3, seed=0, lenses=(PINHOLE, PINHOLE), planar=0, move=MOVE, patch=1.0):
    """The first `right` follow the truth, and the first `planar` are on a wall. They fill a `patch` of a."""
    random, (size_a, size_b) = np.random.default_rng(seed), (np.array(one.shape[::-1]) for one in lenses)
    a, b = (
        size_a * (0.5 + patch * random.uniform(-0.5, 0.5, (count, 2))),
        random.uniform(0, size_b, (count, 2)),
    )
    rays, distances = lenses[0].rays(a), random.uniform(3, 9, count)
    distances[:planar] = 6 / (rays[:planar] @ (0.2, 0.1, 1))
    xyz = rays * distances[:, None]
    b[:right] = lenses[1].project(xyz[:right] @ TURN.T + move) + random.normal(0, noise, (right, 2))
    return Views(a, b, xyz)


def error_of(fit, move=MOVE):
    return pose_error((fit.rotation, fit.translation), (TURN, move))
