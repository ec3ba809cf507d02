"""The affine transform: any linear map, and a shift."""

import numpy as np

from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.models.families import TRANSFER


def _polish(_: Doubles, points: Doubles) -> Doubles:
    rows = np.linalg.lstsq(points[[0, 1, 4]].T, points[2:4].T, rcond=None)[0].T
    return np.vstack([rows, (0, 0, 1)])


AFFINE = Model(
    name="affine",
    noun="affine transform",
    threshold=3.0,
    sample_size=3,
    solutions=1,
    parameters=6,
    degeneracy="collinear or repeated points",
    family=TRANSFER,
    polish=_polish,
)
