"""Finding matches that are pulled aside because only a part of their subset follows them.

A subset that lies across a crack, or is partly hidden, settles between two motions and may still score well.
It fits far worse than the whole subsets beside it, and none of those continues into it. In a neck or a shear
band the fit worsens by degrees, so each point has a neighbour that is nearly as good or that leads to it.
"""

import numpy as np

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.subsets import Places, Rows

# A fit is poor if its residual, which is one less its score, exceeds the first of these. Coarse speckle hides
# a misfit from the score, so it is also poor if its sigma times the subset's side exceeds the second.
_POOR, _MISFIT = 0.025, 1.4
# A fit outdoes another that has so many times its residual.
_WORSE = 10
# A poor fit stays if one of so many good ones nearby foretells it, within so many pixels and standard errors.
_GUIDES, _MISS, _SIGMAS = 8, 0.4, 4
# A straddler's gradient takes up the step: it moves the subset's corners by at least this share of the miss.
_BEND = 0.5


def straddlers(settings: Settings, places: Places, found: Solution, trusted: Flags) -> Rows:
    """Those among the trusted points. Without measured gradients, no point foretells another."""
    rows = np.flatnonzero(trusted)
    if settings.solved_terms < 3 or not len(rows):
        return rows[:0]
    residual = 1 - found.score
    misfit = found.sigma[rows] * np.sqrt(np.prod(settings.sides))
    poor = (residual[rows] > _POOR) | (misfit > _MISFIT)
    poor &= residual[rows] > _WORSE * residual[rows].min()
    if not poor.any():
        return rows[:0]
    from scipy.spatial import KDTree

    rows, good, xy = rows[poor], rows[~poor], places[:, :2] / settings.sides
    distances, nearest = KDTree(xy[good], balanced_tree=False).query(xy[rows], _GUIDES, p=np.inf)
    guides, near = good[nearest.clip(max=len(good) - 1)], distances <= 1
    steps, warps = places[rows, None, :2] - places[guides, :2], found.warps[guides]
    foretold = warps[:, :, 0] + np.einsum("nki,nkij->nkj", steps, warps[:, :, 1:3])
    miss = np.linalg.norm(foretold - found.warps[rows, None, 0], axis=2)
    borne_out = near & (miss <= _MISS + _SIGMAS * found.sigma[guides])
    # A dim backdrop beside the specimen also fits poorly and moves otherwise, but it is not distorted.
    bend = abs(warps[:, :, 1:3] - found.warps[rows, None, 1:3]).max(3) @ settings.halves
    outdone = near & (_WORSE * residual[guides] < residual[rows, None]) & (bend > _BEND * miss)
    return np.asarray(rows[outdone.any(1) & ~borne_out.any(1)])
