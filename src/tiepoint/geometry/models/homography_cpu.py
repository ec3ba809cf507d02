"""The homography's part of the CPU kernel. ``homography.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel
from tiepoint.devices.cpu.simd import lane_numbers, load, select, splat, store
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.transfer_cpu import about_anchor, follow_by, may_agree, squared_error, triangles
from tiepoint.geometry.stages_cpu import pairs_at


@helper
def _solve(sample: Any, matrices: Any, scratch: Any) -> int:
    whole_a, whole_b = triangles(load(sample, 0, 4), load(sample, 4, 4), load(sample, 8, 4))
    top = middle = bottom = splat(f32(0), 3)
    axes = lane_numbers(3)
    for i in range(3):
        p, q, r = load(sample, i * 4, 4), load(sample, (i + 1) % 3 * 4, 4), load(sample, (i + 2) % 3 * 4, 4)
        part_a, part_b = triangles(q, r, load(sample, 12, 4))
        if not (part_a * whole_a) * (part_b * whole_b) > 0:
            return 0
        weight = part_b / (part_a * whole_b)
        normal_x, normal_y = weight * (q[1] - r[1]), weight * (r[0] - q[0])
        line = select(axes == 0, normal_x, select(axes == 1, normal_y, -(normal_x * q[0] + normal_y * q[1])))
        top, middle, bottom = top + line * p[2], middle + line * p[3], bottom + line
    store(matrices, 0, top)
    store(matrices, 3, middle)
    store(matrices, 6, bottom)
    return 1


@helper
def _linearise(matrix: Any, sample: Any, matches: Any) -> Any:
    x, y, dx, dy = about_anchor(matrix, sample, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    along_x = x, y, one, zero, zero, zero, -x * x, -x * y, dx
    along_y = zero, zero, zero, x, y, one, -x * y, -y * y, dy
    return along_x, along_y


@helper
def _take_step(matrix: Any, sample: Any, step: Any) -> None:
    follow_by(matrix, sample, load(step, 0, 8))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
