"""The similarity: a turn, one scale and a shift. It never mirrors."""

import numpy as np

from tiepoint.geometry.model import Doubles, Model
from tiepoint.geometry.models.families import TRANSFER


def _polish(_: Doubles, points: Doubles) -> Doubles:
    a, b = points[0:4:2] + 1j * points[1:4:2]
    turn = np.vdot(a - a.mean(), b - b.mean()) / (len(a) * a.var())
    shift = b.mean() - turn * a.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])


SIMILARITY = Model(
    name="similarity",
    noun="similarity",
    threshold=3.0,
    sample_size=2,
    solutions=1,
    parameters=4,
    degeneracy="repeated points",
    family=TRANSFER,
    polish=_polish,
    fixed_by_line=True,
)
