"""The relative pose's part of the CPU kernel. ``relative_pose.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import largest, load, mask_bits, select, splat, sqrt
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import LANES
from tiepoint.geometry.models import five_point_cpu as five
from tiepoint.geometry.models.five_point_cpu import RAYS, ROOTS, ROWS
from tiepoint.geometry.models.pose_constants import FAR_AWAY, LONGEST_STEP, MOTIONLESS, POLISHING_STEPS
from tiepoint.geometry.models.rays_cpu import in_lanes, matches_at, pose_of, put_pose, put_poses, spread
from tiepoint.geometry.models.triples_cpu import (
    across,
    applied,
    axes_along,
    chosen,
    combined,
    inner,
    minus,
    moved,
    normal_of,
    plus,
    product,
    scaled,
    tangents_of,
    transposed,
    turned,
    unit,
)
from tiepoint.geometry.samples_cpu import get, get_triple, put


@helper
def _rays_of(scratch: Any, i: int) -> Any:
    return get_triple(scratch, RAYS + 6 * i, i64(1)), get_triple(scratch, RAYS + 6 * i + 3, i64(1))


@helper
def _put_all(scratch: Any, at: int, vectors: Any) -> None:
    for k, vector in enumerate(vectors):
        put(scratch, at + k, vector)


@helper
def _aligned(samples: Any, side: int, scratch: Any) -> Any:
    """The axes of one image's rays, in which those are written to the scratch."""
    zero = splat(f32(0), LANES)
    total, at, step = (zero, zero, zero), RAYS + side, i64(1)
    for i in range(0, 30, 6):
        ray = unit(in_lanes(samples, side + i))
        _put_all(scratch, at + i, ray)
        total = plus(total, ray)
    z, x, y = axes_along(
        total, across(total, minus(get_triple(scratch, at, step), get_triple(scratch, at + 6, step)))
    )
    for i in range(at, at + 30, 6):
        _put_all(scratch, i, applied((x, y, z), get_triple(scratch, i, step)))
    return x, y, z


@helper
def _decomposed(e: Any, scratch: Any) -> Any:
    columns, agreement = transposed(e), splat(f32(0), LANES)
    t = unit(normal_of(columns[0], columns[1], columns[2]))
    for i in range(5):
        a, b = _rays_of(scratch, i)
        agreement += inner(across(t, b), applied(e, a))
    t = chosen(agreement < 0, scaled(t, -1.0), t)
    x = moved(moved(across(e[1], e[2]), e[2], -t[1]), e[1], t[2])
    y = moved(moved(across(e[2], e[0]), e[0], -t[2]), e[2], t[0])
    return axes_along(x, y), t


@helper
def _polished(rotation: Any, t: Any, scratch: Any) -> Any:
    zero = splat(f32(0), LANES)
    for i in range(5):
        a, b = _rays_of(scratch, i)
        c = applied(rotation, a)
        normal = across(c, b)
        miss = -inner(t, normal)
        _put_all(scratch, ROWS + 7 * i, across(c, across(b, t)) + moved(normal, t, miss) + (miss,))
    five.orthonormalise(scratch, i64(ROWS), i64(5), i64(7), i64(6))
    turn = zero, zero, zero
    for i in range(ROWS, ROWS + 35, 7):
        turn = moved(turn, get_triple(scratch, i, i64(1)), get(scratch, i + 6))
        t = moved(t, get_triple(scratch, i + 3, i64(1)), get(scratch, i + 6))
    return turned(rotation, turn), unit(t)


@helper
def _squared_gap(p: Any, q: Any) -> Any:
    return inner(minus(p, q), minus(p, q))


@helper
def _solve(samples: Any, matrices: Any, scratch: Any) -> int:
    axes_a, axes_b = _aligned(samples, i64(0), scratch), _aligned(samples, i64(3), scratch)
    motion, back = splat(f32(0), LANES), transposed(axes_b)
    for i in range(5):
        a, b = _rays_of(scratch, i)
        motion += _squared_gap(a, b)
    still = mask_bits(motion < f32(MOTIONLESS) * f32(MOTIONLESS))
    counts = put_poses(product(back, axes_a), axes_b[0], still, matrices, i64(0))

    found = five.solve_essential(scratch)
    for root in range(largest(found)):
        rotation, t = _decomposed(five.essential_at(scratch, get(scratch, ROOTS + root)), scratch)
        for _ in range(POLISHING_STEPS):
            rotation, t = _polished(rotation, t, scratch)
        ahead = behind = found > root
        for i in range(5):
            a, b = _rays_of(scratch, i)
            c = applied(rotation, a)
            normal, distant = across(b, c), _squared_gap(c, b) < f32(FAR_AWAY) * f32(FAR_AWAY)
            along_c, along_b = inner(across(t, b), normal), inner(across(t, c), normal)
            ahead &= distant | (along_c > 0) & (along_b > 0)
            behind &= distant | (along_c < 0) & (along_b < 0)
        t, lanes = combined(axes_b, chosen(ahead, t, scaled(t, -1.0))), mask_bits(ahead | behind) & ~still
        counts = put_poses(product(back, product(rotation, axes_a)), t, lanes, matrices, counts)
    return counts


@helper
def _squared_error(matrix: Any, matches: Any) -> Any:
    rotation, t = pose_of(matrix)
    c, b = applied(rotation, matches[:3]), matches[3:]
    normal, in_b, in_a = across(b, c), across(t, c), across(t, b)
    miss, ahead = inner(in_b, b), (inner(in_a, normal) > 0) & (inner(in_b, normal) > 0)
    above = select(ahead, miss * miss, select(inner(c, b) > 0, inner(normal, normal), np.inf))
    return above / select(ahead, inner(in_a, in_a) + inner(in_b, in_b), inner(c, c) + inner(b, b))


@helper
def _may_agree(matrix: Any, matches: Any, limit: Any) -> Any:
    rotation, t = pose_of(matrix)
    x, y, z = transposed(rotation)
    a, b = matches[:3], matches[3:]
    miss = inner(combined((across(t, x), across(t, y), across(t, z)), a), b)
    return miss * miss < (inner(a, a) + inner(b, b)) * limit


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    rotation, t = pose_of(matrix)
    c, b = applied(rotation, matches[:3]), matches[3:]
    in_b, in_a = across(t, c), across(b, t)
    scale = 1.0 / sqrt(inner(in_a, in_a) + inner(in_b, in_b))
    error = -inner(in_b, b) * scale
    b, c = scaled(moved(b, in_b, error * scale), scale), moved(c, in_a, error * scale)
    normal, (first, second) = across(c, b), tangents_of(t)
    return ((*across(c, across(b, t)), inner(normal, first), inner(normal, second), error),)


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    if abs(step[0] + step[3] + step[4]) < LONGEST_STEP:
        (rotation, t), (_, along_first, along_second) = pose_of(load(matrix, 0, 9)), spread(step, i64(2))
        first, second = tangents_of(t)
        t = unit(moved(moved(t, first, along_first), second, along_second))
        put_pose(turned(rotation, spread(step, i64(0))), t, matrix)


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work) + five.SCRATCH_VECTORS * LANES, f32)
    stages_cpu.try_samples(
        matches_at, _solve, _may_agree, _squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
