"""Adjusting a transform to points whose errors differ in size and direction, and of which some are wrong."""

import numpy as np

from tiepoint.geometry.model import Doubles
from tiepoint.pipelines.stacks.pyramid import mapped

_ENTRIES = np.eye(9).reshape(9, 3, 3)
_SHIFTS, _TURN = [_ENTRIES[2], _ENTRIES[5]], _ENTRIES[3] - _ENTRIES[1]
# The directions in which each model can leave the identity.
GENERATORS = {
    "translation": np.array(_SHIFTS),
    "rigid": np.array([*_SHIFTS, _TURN]),
    "similarity": np.array([*_SHIFTS, _TURN, _ENTRIES[0] + _ENTRIES[4]]),
    "affine": _ENTRIES[:6],
    "homography": _ENTRIES[:8],
}

_STEPS = 12
_SETTLED = 1e-4  # pixels
# Tukey's weights end at this many times the median squared error, which is 6 sigma of Gaussian errors.
_REACH = 26.0


def adjusted(model: str, matrix: Doubles, xy_a: Doubles, xy_b: Doubles, information: Doubles) -> Doubles:
    """The model near `matrix` that best takes a to b, by Gauss-Newton with Tukey's weights.

    `information` is (N, 2, 2): the inverse of each match's covariance in a, up to a common factor.
    """
    (x, y), size = xy_a.mean(0), max(float(xy_a.std(0).max()), 1)
    from_unit = np.array([[size, 0, x], [0, size, y], [0, 0, 1]])
    generators = from_unit @ GENERATORS[model] @ np.linalg.inv(from_unit)
    motions = (generators @ np.vstack([xy_a.T, np.ones(len(xy_a))])).T
    jacobians = motions[:, :2] - xy_a[:, :, None] * motions[:, 2:]
    weighted = jacobians.transpose(0, 2, 1) @ information
    for _ in range(_STEPS):
        errors = mapped(np.linalg.inv(matrix), xy_b) - xy_a
        squares = np.einsum("ni,nij,nj->n", errors, information, errors)
        reach = max(_REACH * float(np.median(squares)), 1e-30)
        rows = weighted * np.square(1 - np.minimum(squares, reach) / reach)[:, None, None]
        normal, right = (rows @ jacobians).sum(0), np.einsum("npi,ni->p", rows, errors)
        step = np.linalg.lstsq(normal, right, rcond=1e-9)[0]
        # Cayley's transform keeps the matrix within its model.
        half = np.tensordot(step / 2, generators, 1)
        matrix = matrix @ np.linalg.solve(np.eye(3) - half, np.eye(3) + half)
        if np.abs(jacobians @ step).max() < _SETTLED:
            break
    return np.asarray(matrix / matrix[2, 2])
