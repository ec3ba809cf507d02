"""What is done for each point before and after its search and refinement. `gpu/points.cl` is its twin."""

from typing import Any

import numpy as np

from tiepoint.correlation.boxes import Totals, count_in_box
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import DEGRADED, LOST, SOLVED, Halves, X, Y
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.warps import Box, Shape, chain, footprint, outside, recentre
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, f64, helper, i32, i64, kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, In3, Out1, Out2, Out3


@kernel
def start_points(guess: In3[f32], fractions: In2[f32], usable: In1[u8], found: Solution) -> None:
    for point in range(len(guess)):
        found.sigma[point], found.rival[point, 0], found.rival[point, 1] = 0, np.nan, np.nan
        recentre(guess, point, -fractions[point, 0], -fractions[point, 1], found.warps, point)
        found.score[point], found.status[point] = 0, usable[point]


@helper
def _on_missing_pixels(box: Box, missing: Totals, reach: int) -> Any:
    left, top, right, bottom = simd.rint(box[0]), simd.rint(box[1]), simd.rint(box[2]), simd.rint(box[3])
    return count_in_box(missing, (left - reach, top - reach, right + reach, bottom + reach)) > 0


@kernel
def judge_points(
    places: In2[i32],
    settled: In1[np.bool_],
    halves: Halves,
    min_score: f32,
    shape: Shape,
    missing: In2[i32],
    reach: int,
    found: Solution,
) -> None:
    """Give each point that was tried the first status that applies. `missing` may have no rows."""
    for point in range(len(places)):
        if found.status[point] != Status.OK:
            continue
        box = footprint(found.warps, point, i64(places[point, X]), i64(places[point, Y]), halves)
        if len(missing) and _on_missing_pixels(box, missing, reach):
            found.status[point] = Status.MISSING_PIXELS
        elif found.score[point] == 0:
            found.status[point] = Status.NO_TEXTURE
        elif outside(box, shape, i64(0)):
            found.status[point] = Status.EDGE
        elif found.score[point] < min_score:
            found.status[point] = Status.LOW_SCORE
        elif not settled[point]:
            found.status[point] = Status.NOT_CONVERGED


@kernel
def finish_points(
    found: Solution,
    fractions: In2[f32],
    usable: In1[u8],
    base: In3[f32],
    update: f32,
    last: In3[f32],
    guess: Out3[f32],
    displacement: Out2[f64],
    gradient: Out3[f32],
    sigma: Out1[f32],
    tally: Out1[i32],
) -> None:
    """Write the points' own motion, after that of `base` if it has rows, and keep it as the next guess.

    A lost point keeps the guess that it had, which is in `last`.
    """
    motion = np.zeros((1, 3, 2), np.float32)
    for point in range(len(guess)):
        solved = found.status[point] == Status.OK
        if solved:
            recentre(found.warps, point, fractions[point, 0], fractions[point, 1], guess, point)
        else:
            recentre(last, point, f32(0), f32(0), guess, point)
        sigma[point] = found.sigma[point] if solved and found.sigma[point] > 0 else np.nan
        for term in range(3):
            for axis in range(2):
                motion[0, term, axis] = guess[point, term, axis] if solved else np.nan
        if solved and len(base):
            chain(base, point, motion, i64(0))
        for axis in range(2):
            displacement[point, axis] = motion[0, 0, axis]
            gradient[point, axis, 0], gradient[point, axis, 1] = motion[0, 1, axis], motion[0, 2, axis]
        tally[SOLVED] += solved
        tally[LOST] += usable[point] == Status.OK and not solved
        tally[DEGRADED] += solved and found.score[point] <= update
