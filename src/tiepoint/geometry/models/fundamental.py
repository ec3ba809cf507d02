"""The fundamental matrix: the epipolar geometry of two views of any rigid scene, bᵀ F a = 0."""

from typing import Any

import numpy as np

from tiepoint.geometry.model import Challenge, Doubles, Model
from tiepoint.geometry.models.families import EPIPOLAR
from tiepoint.geometry.models.parallax_gpu import start_planes

# Exact matches that fix a step less well than this, as those of a plane do, do not move the matrix that way.
_UNDETERMINED = 1e-6


def _polish(matrix: Doubles, points: Doubles) -> Doubles:
    """A Gauss-Newton step on bᵀ F a that keeps the rank, as in ``fundamental.h``."""
    left, sizes, right = np.linalg.svd(matrix)
    equations = ((left.T @ points[2:])[:, None] * (right @ points[[0, 1, 4]])).reshape(9, -1).T
    entries = np.diag([sizes[0], sizes[1], 0]).ravel()
    entries[1:8] -= np.linalg.lstsq(equations[:, 1:8], equations @ entries, rcond=_UNDETERMINED)[0]
    return np.asarray(left @ entries.reshape(3, 3) @ right)


def _finish_challenge(call: Any, sets: Any, searches: Any, begun: Any) -> None:
    from tiepoint.geometry.models import parallax

    parallax.look_off_the_plane(call, sets, searches, begun)


FUNDAMENTAL = Model(
    name="fundamental",
    noun="fundamental matrix",
    threshold=1.0,
    sample_size=7,
    solutions=3,
    parameters=7,
    degeneracy="collinear or repeated points, or points that cannot all be in front of two cameras",
    family=EPIPOLAR,
    polish=_polish,
    # Five deviations: a wrong match can lie close to a line, as it seldom does to a point.
    reach_per_noise=25.0,
    challenge=Challenge(start_planes, _finish_challenge),
)
