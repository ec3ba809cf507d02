"""Synthetic matches for each model, and errors by their definitions."""

import numpy as np

from benchmarks.homographies import mapped

SIZE = np.array([800, 600])
CAMERA = np.array([[700, 0, 400], [0, 700, 300], [0, 0, 1]])
TURN = np.array([[np.cos(0.15), 0, -np.sin(0.15)], [0, 1, 0], [np.sin(0.15), 0, np.cos(0.15)]])
MOVE = np.array([1.0, 0.15, 0.2])
MAPS = {
    "homography": np.array([[0.9, 0.12, 40], [-0.08, 1.05, 25], [1.5e-4, -1e-4, 1]]),
    "affine": np.array([[0.9, 0.2, 40], [-0.08, 1.1, 25], [0, 0, 1]]),
    "similarity": np.array([[0.9, -0.2, 90], [0.2, 0.9, -40], [0, 0, 1]]),
    "rigid": np.array([[0.96, -0.28, 90], [0.28, 0.96, -40], [0, 0, 1]]),
    "translation": np.array([[1, 0, 90.3], [0, 1, -40.6], [0, 0, 1]]),
}
SAMPLE_SIZES = {"homography": 4, "affine": 3, "similarity": 2, "rigid": 2, "translation": 1, "fundamental": 7}


def homogeneous(xy):
    return np.column_stack([xy, np.ones(len(xy))])


def errors(model, matrix, a, b):
    """Transfer errors, or Sampson distances."""
    if model != "fundamental":
        return np.linalg.norm(mapped(matrix, a) - b, axis=1)
    in_b, in_a = homogeneous(a) @ matrix.T, homogeneous(b) @ matrix
    return np.abs(np.sum(in_b * homogeneous(b), axis=1)) / np.linalg.norm([*in_a.T[:2], *in_b.T[:2]], axis=0)


def matches(model, count, right, noise=0.3, seed=0, planar=0, move=MOVE, turn=TURN):
    """The first `right` follow the truth, with noise in b. In 3D, the first `planar` are on a wall."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, SIZE, (2, count, 2))
    if model == "fundamental":
        rays = homogeneous(a[:right]) @ np.linalg.inv(CAMERA).T
        depths = random.uniform(3, 9, right)
        depths[:planar] = 10 / (rays[:planar] @ (0.2, 0.1, 1))
        seen = ((rays * depths[:, None]) @ turn.T + move) @ CAMERA.T
        b[:right] = seen[:, :2] / seen[:, 2:]
    else:
        b[:right] = mapped(MAPS[model], a[:right])
    b[:right] += random.normal(0, noise, (right, 2))
    return a, b


def distance_from_truth(model, matrix, **scene):
    """The mean error of exact matches that the fit has not seen."""
    return errors(model, matrix, *matches(model, 200, 200, noise=0, seed=999, **scene)).mean()
