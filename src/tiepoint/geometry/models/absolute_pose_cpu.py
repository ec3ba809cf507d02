"""The absolute pose's part of the CPU kernel. ``absolute_pose.h`` explains the same functions."""

from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import fma, load, mask_bits, select, splat, sqrt
from tiepoint.geometry import stages_cpu
from tiepoint.geometry.constants import FLATNESS, LANES
from tiepoint.geometry.models.pose_constants import TANGENT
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
    root_of_cubic,
    scaled,
    tangents_of,
    transposed,
    turned,
    unit,
)


@helper
def _determinant_of(m: Any) -> Any:
    return inner(m[0], across(m[1], m[2]))


@helper
def _mixed(m: Any, n: Any, share: Any) -> Any:
    return moved(m[0], n[0], share), moved(m[1], n[1], share), moved(m[2], n[2], share)


@helper
def _either(mask: Any, m: Any, n: Any) -> Any:
    return chosen(mask, m[0], n[0]), chosen(mask, m[1], n[1]), chosen(mask, m[2], n[2])


@helper
def _directions_on(conic: Any, p: Any, q: Any) -> Any:
    line = applied(conic, p)
    pp, pq, qq = inner(line, p), inner(line, q), inner(applied(conic, q), q)
    square = fma(pq, pq, -pp * qq)
    gap = sqrt(select((square < 0) & (square > fma(pp, pp, qq * qq) * -TANGENT), 0.0, square))
    root = select(pq < 0, gap - pq, -gap - pq)
    return unit(moved(scaled(p, root), q, pp)), unit(moved(scaled(p, qq), q, root))


@helper
def _singular_share(f: Any, g: Any) -> Any:
    above, below = _determinant_of(_mixed(f, g, 1.0)), _determinant_of(_mixed(f, g, -1.0))
    c0, c3 = _determinant_of(f), _determinant_of(g)
    return root_of_cubic(c0, (above - below) * 0.5 - c3, (above + below) * 0.5 - c0, c3, above)


@helper
def _solve(samples: Any, matrices: Any, scratch: Any) -> int:
    origin, zero = in_lanes(samples, i64(0)), splat(f32(0), LANES)
    side, other = minus(in_lanes(samples, i64(6)), origin), minus(in_lanes(samples, i64(12)), origin)
    first, second = unit(in_lanes(samples, i64(3))), unit(in_lanes(samples, i64(9)))
    third, axes = unit(in_lanes(samples, i64(15))), axes_along(side, other)
    base = inner(axes[0], side)
    along, height = inner(axes[0], other) / base, inner(axes[1], other) / base
    to_second, to_third = minus(second, first), minus(third, first)
    reach = 1.0 / sqrt(inner(to_second, to_second) + inner(to_third, to_third))
    u = scaled(to_second, reach), second, (zero, zero, zero)
    v_first = scaled(moved(to_third, to_second, -along), reach / height)
    v = v_first, scaled(minus(third, second), along / height), third

    uv = product(u, transposed(v))
    f, g = _mixed(product(u, transposed(u)), product(v, transposed(v)), -1.0), _mixed(uv, transposed(uv), 1.0)
    swap = _determinant_of(_mixed(f, g, 1.0)) * _determinant_of(_mixed(f, g, -1.0)) > 0
    kept, conic = _either(swap, g, f), _either(swap, f, g)
    lines = _mixed(kept, conic, _singular_share(kept, conic))
    vertex = unit(normal_of(lines[0], lines[1], lines[2]))
    tangents, counts = tangents_of(vertex), i64(0)
    for direction in _directions_on(lines, tangents[0], tangents[1]):
        for solution in _directions_on(conic, vertex, direction):
            x = chosen(solution[0] < 0, scaled(solution, -1.0), solution)
            seen, depth = combined(u, x), x[0] * reach
            rotation = product(transposed(axes_along(seen, combined(v, x))), axes)
            t = minus(scaled(first, depth * base / sqrt(inner(seen, seen))), applied(rotation, origin))
            ahead = (depth + x[1] > 0) & (fma(x[1], along, fma(x[2], height, depth)) > 0)
            lanes = mask_bits(ahead & (height > fma(along, along, 1.0) * FLATNESS))
            counts = put_poses(rotation, t, lanes, matrices, counts)
    return int(counts)


@helper
def _seen(matrix: Any, matches: Any) -> Any:
    rotation, t = pose_of(matrix)
    return plus(applied(rotation, matches[:3]), t)


@helper
def _squared_error(matrix: Any, matches: Any) -> Any:
    seen = _seen(matrix, matches)
    miss = across(seen, matches[3:])
    return select(inner(seen, matches[3:]) > 0, inner(miss, miss) / inner(seen, seen), np.inf)


@helper
def _may_agree(matrix: Any, matches: Any, limit: Any) -> Any:
    seen = _seen(matrix, matches)
    miss = across(seen, matches[3:])[1]
    return miss * miss < inner(seen, seen) * limit


@helper
def _row(shift: Any, arm: Any, seen: Any) -> Any:
    return across(arm, shift) + shift + (-inner(shift, seen),)


@helper
def _linearise(matrix: Any, anchor: Any, matches: Any) -> Any:
    seen, ray = _seen(matrix, matches), matches[3:]
    arm = applied(pose_of(matrix)[0], minus(matches[:3], spread(anchor, i64(0))))
    scale, (first, second) = sqrt(inner(ray, ray) / inner(seen, seen)), tangents_of(unit(ray))
    return _row(scaled(first, scale), arm, seen), _row(scaled(second, scale), arm, seen)


@helper
def _take_step(matrix: Any, anchor: Any, step: Any) -> None:
    (before, t), pivot = pose_of(load(matrix, 0, 9)), spread(anchor, i64(0))
    rotation = turned(before, spread(step, i64(0)))
    drift = minus(applied(before, pivot), applied(rotation, pivot))
    put_pose(rotation, plus(t, plus(drift, spread(step, i64(3)))), matrix)


@parallel_kernel
def try_samples(first: int, stop: int, work: stages_cpu.Work) -> None:
    """`stages_cpu.try_samples` for this model."""
    scratch = np.empty(stages_cpu.scratch_size(work), f32)
    stages_cpu.try_samples(
        matches_at, _solve, _may_agree, _squared_error, _linearise, _take_step, (first, stop), work, scratch
    )
