"""The rigid transform's part of the CPU kernel. ``rigid.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import splat, sqrt
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.transfer_cpu import (
    about_anchor,
    follow_by,
    put_turn,
    squared_error,
    step_between,
)
from tiepoint.geometry.models.transfer_cpu import may_agree_affinely as may_agree
from tiepoint.geometry.samples_cpu import pair_of
from tiepoint.geometry.stages_cpu import pairs_at


@helper
def _solve(samples: Any, matrices: Any, scratch: Any) -> int:
    p = pair_of(samples, i64(0))
    u = step_between(p, pair_of(samples, i64(1)))
    middle = p[0] + u[0] * 0.5, p[1] + u[1] * 0.5, p[2] + u[2] * 0.5, p[3] + u[3] * 0.5
    along, across = u[0] * u[2] + u[1] * u[3], u[0] * u[3] - u[1] * u[2]
    length = sqrt(along * along + across * across)
    return put_turn(along / length, across / length, middle, length > 0, matrices)


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    x, y, dx, dy = about_anchor(matrix, anchor, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    return (-y, one, zero, dx), (x, zero, one, dy)


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    turn, x, y = step[0], step[1], step[2]
    s = turn / (f32(1) + turn * turn * f32(0.25))
    less = s * turn * f32(-0.5)
    follow_by(matrix, anchor, (less, -s, x, s, less, y, f32(0), f32(0)))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
