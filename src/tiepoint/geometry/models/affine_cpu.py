"""The affine transform's part of the CPU kernel. ``affine.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import load, splat
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.transfer_cpu import (
    about_anchor,
    follow_by,
    put_affine,
    squared_error,
    step_between,
    triangles,
)
from tiepoint.geometry.models.transfer_cpu import may_agree_affinely as may_agree
from tiepoint.geometry.samples_cpu import pair_of
from tiepoint.geometry.stages_cpu import pairs_at


@helper
def _row(p: Any, u: Any, v: Any, area: Any, axis: int) -> Any:
    by_x, by_y = (u[axis] * v[1] - v[axis] * u[1]) / area, (v[axis] * u[0] - u[axis] * v[0]) / area
    return by_x, by_y, p[axis] - by_x * p[0] - by_y * p[1]


@helper
def _solve(samples: Any, matrices: Any, scratch: Any) -> int:
    p, q, r = pair_of(samples, i64(0)), pair_of(samples, i64(1)), pair_of(samples, i64(2))
    (area_a, area_b), u, v = triangles(p, q, r), step_between(p, q), step_between(p, r)
    top, middle = _row(p, u, v, area_a, i64(2)), _row(p, u, v, area_a, i64(3))
    return put_affine(top, middle, (area_a != 0) & (area_b != 0), matrices)


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    x, y, dx, dy = about_anchor(matrix, anchor, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    return (x, y, one, zero, zero, zero, dx), (zero, zero, zero, x, y, one, dy)


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    s = load(step, 0, 6)
    follow_by(matrix, anchor, (s[0], s[1], s[2], s[3], s[4], s[5], f32(0), f32(0)))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
