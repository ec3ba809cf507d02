"""Speckled surfaces in space as calibrated cameras see them, for the tests and the benchmark of stereo."""

import json
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import tiepoint as tp
from benchmarks.speckle import as_bytes, speckle

DISTANCE, PIXEL = 300.0, 0.2  # millimetres


def turn(x=0.0, y=0.0, z=0.0):
    return Rotation.from_euler("xyz", [x, y, z], degrees=True).as_matrix()


def converging_rig(shape, degrees=(-12, 12), distortion=(-0.2, 0.1, 0, 0), distance=DISTANCE):
    """Cameras that look at the world's origin from about -z."""
    focal = distance / PIXEL
    camera = tp.Camera([[focal, 0, shape[1] / 2], [0, focal, shape[0] / 2], [0, 0, 1]], distortion)
    return tp.Rig([camera] * len(degrees), [np.c_[turn(y=one), [0, 0, distance]] for one in degrees])


def save_calibration(path, rig):
    """As OpenCV's entries, whose world is the left camera's."""
    (left, right), pose = rig.cameras, rig.relative_pose()
    entries = {"M1": left.matrix, "D1": left.distortion, "M2": right.matrix, "D2": right.distortion}
    entries |= {"R": pose[:, :3], "T": pose[:, 3]}
    Path(path).write_text(json.dumps({name: one.tolist() for name, one in entries.items()}))


def on_plate(rig, view, xy, linear=None, shift=(0, 0, 0), height=None):
    """The (N, 3) material points that pixels show. They lie at z = height(x, y), and then move."""
    linear, pose = np.eye(3) if linear is None else linear, tp.invert_poses(rig.poses[view])
    origin = np.linalg.solve(linear, pose[:, 3] - shift)
    rays = rig.cameras[view].rays(xy) @ np.linalg.solve(linear, pose[:, :3]).T
    points = origin - rays * (origin[2] / rays[:, 2:])
    for _ in range(12 if height else 0):
        points = origin + rays * ((height(*points.T[:2]) - origin[2]) / rays[:, 2])[:, None]
    return points


def photographed(rig, view, shape, *arguments, noise=1.0, seed=0, **options):
    """What a camera sees of the plate of `on_plate`."""
    pixels = np.indices(shape, float)[::-1].reshape(2, -1).T
    x, y, _ = on_plate(rig, view, pixels, *arguments, **options).T / PIXEL
    paint = speckle((shape[0] * 3 // 2, shape[1] * 3 // 2))
    image = ndimage.map_coordinates(paint, [y, x], order=3, mode="grid-wrap").reshape(shape)
    return as_bytes(image + np.random.default_rng([seed, view]).normal(0, noise, shape))
