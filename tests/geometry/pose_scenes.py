"""Synthetic views for the poses, and their errors by definition."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import tiepoint as tp
from benchmarks.camera_poses import pose_error
from geometry.scenes import CAMERA, MOVE, TURN
from support import texture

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


WIDE = tp.Camera([[150, 0, 160], [0, 150, 120], [0, 0, 1]], shape=(240, 320))
FISHEYE = tp.Camera([[130, 0, 160], [0, 130, 150], [0, 0, 1]], [0.02, 0, 0, 0], "fisheye", shape=(300, 320))
STEP = MOVE / 2


@cache
def room(camera, moved):
    """A view from inside a textured cube."""
    rotation, shift = (TURN, STEP) if moved else (np.eye(3), np.zeros(3))
    rays = camera.rays(np.mgrid[: camera.shape[0], : camera.shape[1]][::-1].reshape(2, -1).T) @ rotation
    centre = -rotation.T @ shift
    with np.errstate(all="ignore"):
        reach = (np.copysign(3, rays) - centre) / rays
    x, y, z = (centre + rays * reach.min(1, keepdims=True)).T
    places = 400 + 45 * y * (2 - z / 3) ** 0.5, 400 + 45 * (x + np.sign(x) * (3 - z) * (abs(x) > 2.999))
    return ndimage.map_coordinates(texture(800, 800), places, order=1).reshape(camera.shape)
