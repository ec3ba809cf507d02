"""Links from poses to their nearest: earlier ones of the same trajectory, or those of another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.poses.index import PoseIndex
from tiepoint.primitives.lists import check_result_size


class Links(NamedTuple):
    """(M, 2) rows of a pose and of its neighbour, by pose and then nearest first, and (M,) distances."""

    pairs: NDArray[np.int64]
    distances: NDArray[np.float64]


def nearest_links(index: PoseIndex, poses: NDArray[np.float64], k: int, radius: float) -> Links:
    """Each pose's k nearest in the index, as far as they are within the radius."""
    return _within(*index.knn(poses, min(k, len(index))), radius)


def loop_links(
    index: PoseIndex, poses: NDArray[np.float64], times: NDArray[np.int64], gap: int, k: int, radius: float
) -> Links:
    """Each pose's k nearest within the radius among those at least `gap` earlier. The index starts empty.

    Poses join it as they become old enough. A radius search would first list all the recent ones, which
    for a sensor at rest is every pair.
    """
    order, k = np.argsort(times, kind="stable"), min(k, len(poses))
    check_result_size(len(poses) * k, "ask for fewer neighbours")
    indices, distances = np.full((len(poses), k), -1), np.full((len(poses), k), np.inf)
    ordered, old_enough = times[order].tolist(), 0
    for row, time in zip(order, ordered, strict=True):
        while time - ordered[old_enough] >= gap:
            old_enough += 1
        index.add(poses[order[len(index) : old_enough]])
        indices[row], distances[row] = index.knn(poses[row], k)
    return _within(order[indices], distances, radius)


def _within(indices: NDArray[np.int64], distances: NDArray[np.float64], radius: float) -> Links:
    near = np.isfinite(distances) & (distances <= radius)
    return Links(np.column_stack([near.nonzero()[0], indices[near]]), distances[near])


def separations(
    a: NDArray[np.float64], b: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The translations and the angles, in radians, between two sets of unit rows, one for one."""
    chords = np.minimum(*(np.linalg.norm(a[:, 3:] + sign * b[:, 3:], axis=1) for sign in (1, -1)))
    return np.linalg.norm(a[:, :3] - b[:, :3], axis=1), 4 * np.arcsin(chords / 2)
