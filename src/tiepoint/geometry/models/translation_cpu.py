"""The translation's part of the CPU kernel. ``translation.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import load_one, splat, store_one
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.transfer_cpu import about_anchor, put_affine, squared_error
from tiepoint.geometry.models.transfer_cpu import may_agree_affinely as may_agree
from tiepoint.geometry.samples_cpu import pair_of
from tiepoint.geometry.stages_cpu import pairs_at


@helper
def _solve(samples: Any, matrices: Any, scratch: Any) -> int:
    p, zero = pair_of(samples, i64(0)), splat(f32(0), LANES)
    return put_affine((zero + 1, zero, p[2] - p[0]), (zero, zero + 1, p[3] - p[1]), zero == 0, matrices)


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    _, _, dx, dy = about_anchor(matrix, anchor, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    return (one, zero, dx), (zero, one, dy)


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    store_one(matrix, 2, load_one(matrix, 2) + load_one(step, 0))
    store_one(matrix, 5, load_one(matrix, 5) + load_one(step, 1))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
