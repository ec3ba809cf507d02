"""The affine transform's part of the CPU kernel. ``affine.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel
from tiepoint.devices.cpu.simd import load, splat, store_one
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.transfer_cpu import about_anchor, follow_by, may_agree, squared_error, triangles
from tiepoint.geometry.stages_cpu import pairs_at


@helper
def _solve(sample: Any, matrices: Any, scratch: Any) -> int:
    p, q, r = load(sample, 0, 4), load(sample, 4, 4), load(sample, 8, 4)
    area_a, area_b = triangles(p, q, r)
    if area_a == 0 or area_b == 0:
        return 0
    u, v = q - p, r - p
    by_x, by_y = (u * v[1] - v * u[1]) / area_a, (v * u[0] - u * v[0]) / area_a
    shift = p - by_x * p[0] - by_y * p[1]
    for i, entry in enumerate(
        (by_x[2], by_y[2], shift[2], by_x[3], by_y[3], shift[3], f32(0), f32(0), f32(1))
    ):
        store_one(matrices, i, entry)
    return 1


@helper
def _linearise(matrix: Any, sample: Any, matches: Any) -> Any:
    x, y, dx, dy = about_anchor(matrix, sample, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    return (x, y, one, zero, zero, zero, dx), (zero, zero, zero, x, y, one, dy)


@helper
def _take_step(matrix: Any, sample: Any, step: Any) -> None:
    s = load(step, 0, 6)
    follow_by(matrix, sample, (s[0], s[1], s[2], s[3], s[4], s[5], f32(0), f32(0)))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
