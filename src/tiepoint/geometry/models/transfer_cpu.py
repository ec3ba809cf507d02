"""What the models that map points to points share on the CPU. ``transfer.h`` explains the same functions."""

from typing import Any

from tiepoint.devices.cpu.jit import f32, helper, i64
from tiepoint.devices.cpu.simd import absolute, fma, load, mask_bits, select, splat, sqrt, store
from tiepoint.geometry.constants import FLATNESS, LANES
from tiepoint.geometry.samples_cpu import put_solutions


@helper
def _triangle(p: Any, q: Any, r: Any) -> Any:
    ux, uy, vx, vy, wx, wy = q[0] - p[0], q[1] - p[1], r[0] - p[0], r[1] - p[1], r[0] - q[0], r[1] - q[1]
    area, sides = ux * vy - uy * vx, ux * ux + uy * uy + vx * vx + vy * vy + wx * wx + wy * wy
    return select(absolute(area) > sides * FLATNESS, area, 0)


@helper
def triangles(p: Any, q: Any, r: Any) -> Any:
    """Twice the signed areas that three matches span in a and in b, or 0 where they are flat."""
    return _triangle(p[:2], q[:2], r[:2]), _triangle(p[2:], q[2:], r[2:])


@helper
def step_between(p: Any, q: Any) -> Any:
    """From one match to another, in a and in b."""
    return q[0] - p[0], q[1] - p[1], q[2] - p[2], q[3] - p[3]


@helper
def put_affine(top: Any, middle: Any, valid: Any, matrices: Any) -> int:
    """Make the matrix with these two rows the solution of each valid sample. Returns the counts."""
    zero = splat(f32(0), LANES)
    return put_solutions(top + middle + (zero, zero, zero + 1), mask_bits(valid), matrices, i64(0))


@helper
def put_turn(c: Any, s: Any, p: Any, valid: Any, matrices: Any) -> int:
    """The same for the matrix that starts as [[c, -s], [s, c]] and fits a match."""
    x, y = p[2] - (c * p[0] - s * p[1]), p[3] - (s * p[0] + c * p[1])
    return put_affine((c, -s, x), (s, c, y), valid, matrices)


@helper
def _transfer(h: Any, matches: Any) -> Any:
    x, y, _, _ = matches
    scale = f32(1) / fma(h[6], x, fma(h[7], y, h[8]))
    return fma(h[0], x, fma(h[1], y, h[2])) * scale, fma(h[3], x, fma(h[4], y, h[5])) * scale


@helper
def squared_error(matrix: Any, matches: Any) -> Any:
    """The squared distance in b between each point and its mapped partner."""
    x, y = _transfer(matrix, matches)
    dx, dy = matches[2] - x, matches[3] - y
    return fma(dx, dx, dy * dy)


@helper
def may_agree(h: Any, matches: Any, limit: Any) -> Any:
    """Whether the error in x alone is within the limit, which needs no division."""
    x, y, target_x, _ = matches
    w = fma(h[6], x, fma(h[7], y, h[8]))
    dx = fma(-target_x, w, fma(h[0], x, fma(h[1], y, h[2])))
    return absolute(dx) < absolute(w * sqrt(limit))


@helper
def may_agree_affinely(h: Any, matches: Any, limit: Any) -> Any:
    """The same for a matrix whose last row is (0, 0, 1)."""
    x, y, target_x, _ = matches
    return absolute(fma(h[0], x, fma(h[1], y, h[2])) - target_x) < sqrt(limit)


@helper
def about_anchor(matrix: Any, anchor: Any, matches: Any) -> Any:
    """The mapped points less the anchor's point in b, and the two residuals."""
    x, y = _transfer(matrix, matches)
    return x - anchor[2], y - anchor[3], matches[2] - x, matches[3] - y


@helper
def follow_by(matrix: Any, anchor: Any, step: Any) -> None:
    """Follow a matrix, in place, by a small homography about the anchor's point in b."""
    top, middle, w = load(matrix, 0, 3), load(matrix, 3, 3), load(matrix, 6, 3)
    x, y = top - w * anchor[2], middle - w * anchor[3]
    dw = x * step[6] + y * step[7]
    store(matrix, 0, top + (x * step[0] + y * step[1] + w * step[2] + dw * anchor[2]))
    store(matrix, 3, middle + (x * step[3] + y * step[4] + w * step[5] + dw * anchor[3]))
    store(matrix, 6, w + dw)
