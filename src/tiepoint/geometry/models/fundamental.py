"""The fundamental matrix: the epipolar geometry of two views of any rigid scene, bᵀ F a = 0.

Its error is the Sampson distance: to first order, how far a match's two points must move, together, to fit.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.sizes import ceil_div
from tiepoint.geometry.model import Doubles, Model, Normalisation, Steps, Task
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.points import for_kernels
from tiepoint.geometry.search import Search

# A plane is dominant if it holds this share of the inliers. So many samples of so many inliers find it.
_DOMINANT, _PLANE_SAMPLES, _PLANE_MATCHES = 2 / 3, 64, 256
# A match is on the plane within this many thresholds: a transfer error has the noise of all four coordinates.
_PLANE_WIDTH = 2.5
# Any epipole fits two matches off the plane, and a few more by luck. It takes this many to be worth a search.
_LEAST_PARALLAX = 6
_PENTAGON = np.array([(math.cos(0.4 * math.pi * i), math.sin(0.4 * math.pi * i)) for i in range(5)])
# A band about an epipolar line covers at most this times its error times the root of the image's area:
# twice for its sides, √2 for an error that both images share, and 2 for the line's length.
_BAND = 4 * math.sqrt(2)
# Exact matches that fix a step less well than this, as those of a plane do, do not move the matrix that way.
_UNDETERMINED = 1e-6


def _rank_two(matrix: Doubles) -> Doubles:
    left, sizes, right = np.linalg.svd(matrix)
    return np.asarray((left[:, :2] * sizes[:2]) @ right[:2])


def _restore(matrix: Doubles, a: Normalisation, b: Normalisation) -> Doubles:
    restored = b.normalising().T.dot(_rank_two(matrix)).dot(a.normalising())
    entries = restored.ravel().tolist()
    return np.asarray(restored / math.copysign(math.hypot(*entries), max(entries, key=abs)))


def _errors(matrix: Doubles, points: Doubles) -> Doubles:
    widened = np.zeros((5, 5))
    widened[:3, :2], widened[:3, 4] = matrix[:, :2], matrix[:, 2]
    widened[3:, 2:] = matrix.T[:2]
    lines = widened @ points  # the line in b, and the normal of the line in a
    product = lines[0] * points[2] + lines[1] * points[3] + lines[2]
    lines *= lines
    gradient = lines[0] + lines[1] + lines[3] + lines[4]
    return np.where(gradient < np.inf, np.abs(product) / np.sqrt(gradient), np.inf)


def _polish(matrix: Doubles, points: Doubles) -> Doubles:
    """A Gauss-Newton step on bᵀ F a that keeps the rank, as in ``fundamental.h``."""
    left, sizes, right = np.linalg.svd(matrix)
    equations = ((left.T @ points[2:])[:, None] * (right @ points[[0, 1, 4]])).reshape(9, -1).T
    entries = np.diag([sizes[0], sizes[1], 0]).ravel()
    entries[1:8] -= np.linalg.lstsq(equations[:, 1:8], equations @ entries, rcond=_UNDETERMINED)[0]
    return np.asarray(left @ entries.reshape(3, 3) @ right)


def _chance(errors: Any, area: float) -> Any:
    return _BAND / math.sqrt(area) * errors


def _look_off_the_plane(search: Search) -> Steps[None]:
    """If most inliers lie on one plane, search again by plane and parallax, and keep the better matrix.

    A matrix through five points of a plane can fit all of that plane whatever its other two matches are, and
    so have great support and a wrong epipole. Here five exact matches of the plane are pinned in every
    sample, and only the other two are drawn, from the matches off it.
    """
    if search.matrix is None:
        return
    task, threshold = search.task, math.sqrt(search.task.squared_threshold)
    points = np.ones((5, task.sampled))
    points[:4] = task.points[:, : task.sampled]
    inliers = np.flatnonzero(_errors(search.matrix, points) <= threshold)
    if len(inliers) < task.model.sample_size or task.sampled < task.model.sample_size + _LEAST_PARALLAX:
        return

    some = points.take(inliers[:: ceil_div(len(inliers), _PLANE_MATCHES)], 1)
    width = _PLANE_WIDTH * threshold
    plane = Search(
        Task(HOMOGRAPHY, for_kernels(some), some.shape[1], width**2, task.seed, False), 1, _PLANE_SAMPLES
    )
    yield from plane.run()
    if plane.matrix is None or plane.support < _DOMINANT * some.shape[1]:
        return
    on_plane = HOMOGRAPHY.errors(plane.matrix, points) <= width
    on, off = points.compress(on_plane, 1), points.compress(~on_plane, 1)
    if off.shape[1] < _LEAST_PARALLAX:
        return

    a = on[:2].mean(axis=1) + on[:2].std(axis=1) * _PENTAGON
    b = a @ plane.matrix[:, :2].T + plane.matrix[:, 2]
    pinned = np.hstack([a, b[:, :2] / b[:, 2:]]).astype(np.float32)
    task = task._replace(points=for_kernels(np.hstack([off, on])), sampled=off.shape[1], pinned=pinned)
    parallax = Search(task, search.confidence, search.max_iterations, _LEAST_PARALLAX)
    yield from parallax.run()
    if parallax.merit > search.merit:
        search.matrix = parallax.matrix


FUNDAMENTAL = Model(
    name="fundamental",
    noun="fundamental matrix",
    threshold=1.0,
    sample_size=7,
    solutions=3,
    parameters=7,
    degeneracy="collinear or repeated points, or points that cannot all be in front of two cameras",
    restore=_restore,
    errors=_errors,
    polish=_polish,
    chance=_chance,
    # Five deviations: a wrong match can lie close to a line, as it seldom does to a point.
    reach_per_noise=25.0,
    maps_points=False,
    challenge=_look_off_the_plane,
)
