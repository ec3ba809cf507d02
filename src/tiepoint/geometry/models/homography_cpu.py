"""The homography's part of the CPU kernel. ``homography.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import load, mask_bits, splat
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models.transfer_cpu import about_anchor, follow_by, may_agree, squared_error, triangles
from tiepoint.geometry.models.triples_cpu import plus, scaled
from tiepoint.geometry.samples_cpu import pair_of, put_solutions
from tiepoint.geometry.stages_cpu import pairs_at


@helper
def _solve(samples: Any, matrices: Any, scratch: Any) -> int:
    whole_a, whole_b = triangles(pair_of(samples, i64(0)), pair_of(samples, i64(1)), pair_of(samples, i64(2)))
    zero, lanes = splat(f32(0), LANES), i64(-1)
    top = middle = bottom = zero, zero, zero
    for i in range(3):
        p, q, r = pair_of(samples, i), pair_of(samples, (i + 1) % 3), pair_of(samples, (i + 2) % 3)
        part_a, part_b = triangles(q, r, pair_of(samples, i64(3)))
        lanes &= mask_bits((part_a * whole_a) * (part_b * whole_b) > 0)
        weight = part_b / (part_a * whole_b)
        normal_x, normal_y = weight * (q[1] - r[1]), weight * (r[0] - q[0])
        line = normal_x, normal_y, -(normal_x * q[0] + normal_y * q[1])
        top, middle, bottom = (
            plus(top, scaled(line, p[2])),
            plus(middle, scaled(line, p[3])),
            plus(bottom, line),
        )
    return put_solutions(top + middle + bottom, lanes, matrices, i64(0))


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    x, y, dx, dy = about_anchor(matrix, anchor, matches)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    along_x = x, y, one, zero, zero, zero, -x * x, -x * y, dx
    along_y = zero, zero, zero, x, y, one, -x * y, -y * y, dy
    return along_x, along_y


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    follow_by(matrix, anchor, load(step, 0, 8))


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        pairs_at, _solve, may_agree, squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
