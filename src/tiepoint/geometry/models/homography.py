"""The homography: the map between two views of a plane, or two views from one place."""

import numpy as np

from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.models.families import TRANSFER


def _polish(_: Doubles, points: Doubles) -> Doubles:
    """The direct linear transform, which is as good as any for the nearly exact points that it gets."""
    a = points[[0, 1, 4]].T
    zeros = np.zeros_like(a)
    equations = np.block([[a, zeros, -points[2, :, None] * a], [zeros, a, -points[3, :, None] * a]])
    return np.asarray(np.linalg.svd(np.linalg.qr(equations, mode="r"))[2][-1].reshape(3, 3))


HOMOGRAPHY = Model(
    name="homography",
    noun="homography",
    threshold=3.0,
    sample_size=4,
    solutions=1,
    parameters=8,
    degeneracy="collinear or repeated points, or an order that no view of a plane gives",
    family=TRANSFER,
    polish=_polish,
)
