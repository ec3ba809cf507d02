"""The homography's part of the CPU kernels. ``homography.h`` explains the same functions."""

from typing import Any

from tiepoint.devices.jit import f32, helper, kernel
from tiepoint.devices.simd import (
    absolute,
    evens,
    fma,
    lane_numbers,
    load,
    load_one,
    odds,
    select,
    splat,
    store,
)
from tiepoint.geometry import cpu
from tiepoint.geometry.constants import FLATNESS, LANES


@helper
def _triangles(p: Any, q: Any, r: Any) -> Any:
    """Twice the signed areas that three matches span in a and in b, or 0 where they are flat."""
    u, v, w = q - p, r - p, r - q
    ux, uy, vx, vy, wx, wy = evens(u), odds(u), evens(v), odds(v), evens(w), odds(w)
    areas = ux * vy - uy * vx
    sides = ux * ux + uy * uy + vx * vx + vy * vy + wx * wx + wy * wy
    areas = select(absolute(areas) > sides * FLATNESS, areas, 0)
    return areas[0], areas[1]


@helper
def _solve(sample: Any, matrices: Any) -> int:
    whole_a, whole_b = _triangles(load(sample, 0, 4), load(sample, 4, 4), load(sample, 8, 4))
    top = middle = bottom = splat(f32(0), 3)
    axes = lane_numbers(3)
    for i in range(3):
        p, q, r = load(sample, i * 4, 4), load(sample, (i + 1) % 3 * 4, 4), load(sample, (i + 2) % 3 * 4, 4)
        part_a, part_b = _triangles(q, r, load(sample, 12, 4))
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
def _transfer(h: Any, matches: Any) -> Any:
    x, y, _, _ = matches
    scale = f32(1) / fma(h[6], x, fma(h[7], y, h[8]))
    return fma(h[0], x, fma(h[1], y, h[2])) * scale, fma(h[3], x, fma(h[4], y, h[5])) * scale


@helper
def _squared_error(matrix: Any, matches: Any) -> Any:
    x, y = _transfer(matrix, matches)
    dx, dy = matches[2] - x, matches[3] - y
    return fma(dx, dx, dy * dy)


@helper
def _may_agree(h: Any, matches: Any, limit: Any) -> Any:
    """Whether the error in x alone is within the limit, which needs no division."""
    x, y, target_x, _ = matches
    w = fma(h[6], x, fma(h[7], y, h[8]))
    dx = fma(-target_x, w, fma(h[0], x, fma(h[1], y, h[2])))
    return dx * dx < w * w * limit


@helper
def _linearise(matrix: Any, sample: Any, matches: Any) -> Any:
    mapped_x, mapped_y = _transfer(matrix, matches)
    x, y = mapped_x - load_one(sample, 2), mapped_y - load_one(sample, 3)
    zero, one = splat(f32(0), LANES), splat(f32(1), LANES)
    return (
        (x, y, one, zero, zero, zero, -x * x, -x * y, matches[2] - mapped_x),
        (zero, zero, zero, x, y, one, -x * y, -y * y, matches[3] - mapped_y),
    )


@helper
def _take_step(matrices: Any, at: int, sample: Any, steps: Any) -> None:
    anchor, step = load(sample, 2, 2), load(steps, 0, 8)
    top, middle, w = load(matrices, at, 3), load(matrices, at + 3, 3), load(matrices, at + 6, 3)
    x, y = top - w * anchor[0], middle - w * anchor[1]
    dw = x * step[6] + y * step[7]
    store(matrices, at, top + (x * step[0] + y * step[1] + w * step[2] + dw * anchor[0]))
    store(matrices, at + 3, middle + (x * step[3] + y * step[4] + w * step[5] + dw * anchor[1]))
    store(matrices, at + 6, w + dw)


@kernel
def score_samples(start: int, stop: int, args: Any) -> None:
    """`cpu.score_samples` for homographies."""
    cpu.score_samples(_solve, _may_agree, _squared_error, start, stop, args)


@kernel
def refine_candidates(start: int, stop: int, args: Any) -> None:
    """`cpu.refine_candidates` for homographies."""
    cpu.refine_candidates(_solve, _may_agree, _squared_error, _linearise, _take_step, start, stop, args)
