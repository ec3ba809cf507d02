"""What the stages of tracking hand on."""

from typing import NamedTuple

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, u8
from tiepoint.devices.cpu.signatures import Out1, Out2, Out3


class Solution(NamedTuple):
    """What is known of N subsets. The stages work on it in place, and only on the rows that are still OK.

    Attributes:
        warps: About the subsets' centres.
        score: (N,).
        status: (N,).
        sigma: (N,) standard errors; 0 where there was no refinement.
        rival: (N, 2): the displacement at the search's second peak, or NaN if that is no rival.
    """

    warps: Out3[f32]
    score: Out1[f32]
    status: Out1[u8]
    sigma: Out1[f32]
    rival: Out2[f32]


def solution_from(warps: Out3[f32]) -> Solution:
    """These warps with no score, no rival, and OK."""
    score, sigma = np.zeros(len(warps), np.float32), np.zeros(len(warps), np.float32)
    rival = np.full((len(warps), 2), np.nan, np.float32)
    return Solution(warps, score, np.zeros(len(warps), np.uint8), sigma, rival)


@helper
def copy_row(source: Solution, row: int, target: Solution, to: int) -> None:
    """All that is known of one subset."""
    for axis in range(2):
        target.rival[to, axis] = source.rival[row, axis]
        for term in range(source.warps.shape[1]):
            target.warps[to, term, axis] = source.warps[row, term, axis]
    target.score[to], target.status[to], target.sigma[to] = (
        source.score[row],
        source.status[row],
        source.sigma[row],
    )
