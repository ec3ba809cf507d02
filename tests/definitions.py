"""Correlation, grids, angles and distances of poses by their definitions, in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation


def correlation_scores(template, image):
    """The normalised cross-correlation with each window that fits, and 0 where either is flat."""
    template, rows = template.astype(float) - template.mean(dtype=float), []
    for row in sliding_window_view(image.astype(float), template.shape):
        row = row - row.mean((1, 2), keepdims=True)
        norms = np.sqrt((row**2).sum((1, 2)) * (template**2).sum())
        rows.append((row * template).sum((1, 2)) / np.where(norms < 1e-9, np.inf, norms))
    return np.array(rows)


def grid_points(mask, step, subset):
    """The [x, y] of each subset of a grid that lies wholly within the mask."""
    (height, width), half = mask.shape, subset // 2
    return [
        [x, y]
        for y in range(half, height - half, step)
        for x in range(half, width - half, step)
        if mask[y - half : y + half + 1, x - half : x + half + 1].all()
    ]


def turn_between(a, b):
    """The degrees between two directions, from 0 to 180."""
    return abs((a - b + 180) % 360 - 180)


def pose_distances(poses, queries, metric="se3", weight=1.0):
    """From each query to each pose."""
    poses, queries = poses.astype(float), queries.astype(float)
    rotations = Rotation.from_quat(poses[:, 3:])
    angles = np.array([(rotations * Rotation.from_quat(query[3:]).inv()).magnitude() for query in queries])
    shifts = np.linalg.norm(queries[:, None, :3] - poses[:, :3], axis=2)
    return shifts + weight * angles if metric == "se3" else shifts**2 + weight * np.sin(angles / 2) ** 2
