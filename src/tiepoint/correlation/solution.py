"""What the stages of tracking hand on."""

from typing import NamedTuple

import numpy as np

from tiepoint.devices.cpu.jit import f32, u8
from tiepoint.devices.cpu.signatures import Out1, Out3


class Solution(NamedTuple):
    """Warps about the subsets' centres, and their (N,) scores and statuses.

    The search, the refinement and the judging work on it in place, and only on the rows that are still OK.
    """

    warps: Out3[f32]
    score: Out1[f32]
    status: Out1[u8]


def blank_solution(count: int, terms: int) -> Solution:
    """No motion, no score, and OK."""
    warps = np.zeros((count, terms, 2), np.float32)
    return Solution(warps, np.zeros(count, np.float32), np.zeros(count, np.uint8))
