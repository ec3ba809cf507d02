"""The translation: a shift alone."""

import numpy as np

from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.models.families import TRANSFER


def _polish(_: Doubles, points: Doubles) -> Doubles:
    matrix = np.eye(3)
    matrix[:2, 2] = (points[2:4] - points[:2]).mean(1)
    return matrix


TRANSLATION = Model(
    name="translation",
    noun="translation",
    threshold=3.0,
    sample_size=1,
    solutions=1,
    parameters=2,
    degeneracy="points too far apart for float32",
    family=TRANSFER,
    polish=_polish,
    fixed_by_line=True,
    keeps_lengths=True,
)
