"""The similarity's part of the CPU kernel. ``similarity.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import load, splat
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
    span = u[0] * u[0] + u[1] * u[1]
    c, s = (u[0] * u[2] + u[1] * u[3]) / span, (u[0] * u[3] - u[1] * u[2]) / span
    return put_turn(c, s, p, c * c + s * s > 0, matrices)


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    x, y, dx, dy = about_anchor(matrix, anchor, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    return (x, -y, one, zero, dx), (y, x, zero, one, dy)


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    s = load(step, 0, 4)
    follow_by(matrix, anchor, (s[0], -s[1], s[2], s[1], s[0], s[3], f32(0), f32(0)))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
