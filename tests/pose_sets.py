"""Poses to search, and the comparison with brute force."""

from functools import partial

import numpy as np

import benchmarks.rows.poses
from definitions import pose_distances

METRICS = ["se3", "pseudo"]
IDENTITY = np.array([0.0, 0, 0, 0, 0, 0, 1])

random_poses = partial(benchmarks.rows.poses.random_poses, side=4)


def at_positions(x):
    poses = np.tile(IDENTITY, (len(x), 1))
    poses[:, 0] = x
    return poses


def assert_exact(index, poses, queries, k):
    """Every search agrees with brute force. Only poses whose distances are within rounding may swap."""
    truth = pose_distances(poses, queries, index.metric, index.weight)
    precision = 1e-12 if index.device.kind == "cpu" else 1e-6
    close = {"rtol": precision, "atol": precision * max(index.weight, 1e-3)}
    everything = index.distances(queries)
    np.testing.assert_allclose(everything, truth, **close)
    order = np.argsort(everything, axis=1, kind="stable")

    indices, distances = index.knn(queries, k)
    assert (indices.dtype, distances.dtype, indices.shape) == (np.int64, np.float64, (len(queries), k))
    np.testing.assert_array_equal(indices[:, : len(poses)], order[:, :k])
    np.testing.assert_array_equal(distances[:, : len(poses)], np.sort(everything)[:, :k])
    assert (indices[:, len(poses) :] == -1).all() and np.isposinf(distances[:, len(poses) :]).all()

    radius = distances[0, min(k, len(poses)) - 1]
    offsets, indices, distances = index.radius_search(queries, radius)
    within = np.sort(everything) <= radius
    np.testing.assert_array_equal(offsets, [0, *within.sum(1).cumsum()])
    np.testing.assert_array_equal(indices, order[within])
    np.testing.assert_array_equal(distances, np.sort(everything)[within])
