"""What the models that map points to points share on the CPU. ``transfer.h`` explains the same functions."""

from typing import Any

from tiepoint.devices.cpu.jit import f32, helper
from tiepoint.devices.cpu.simd import absolute, evens, fma, load, load_one, odds, select, store
from tiepoint.geometry.constants import FLATNESS


@helper
def triangles(p: Any, q: Any, r: Any) -> Any:
    """Twice the signed areas that three matches span in a and in b, or 0 where they are flat."""
    u, v, w = q - p, r - p, r - q
    ux, uy, vx, vy, wx, wy = evens(u), odds(u), evens(v), odds(v), evens(w), odds(w)
    areas = ux * vy - uy * vx
    sides = ux * ux + uy * uy + vx * vx + vy * vy + wx * wx + wy * wy
    areas = select(absolute(areas) > sides * FLATNESS, areas, 0)
    return areas[0], areas[1]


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
    return dx * dx < w * w * limit


@helper
def about_anchor(matrix: Any, sample: Any, matches: Any) -> Any:
    """The mapped points less the sample's first point in b, and the two residuals."""
    x, y = _transfer(matrix, matches)
    return x - load_one(sample, 2), y - load_one(sample, 3), matches[2] - x, matches[3] - y


@helper
def follow_by(matrix: Any, sample: Any, step: Any) -> None:
    """Follow a matrix, in place, by a small homography about the sample's first point in b."""
    anchor = load(sample, 2, 2)
    top, middle, w = load(matrix, 0, 3), load(matrix, 3, 3), load(matrix, 6, 3)
    x, y = top - w * anchor[0], middle - w * anchor[1]
    dw = x * step[6] + y * step[7]
    store(matrix, 0, top + (x * step[0] + y * step[1] + w * step[2] + dw * anchor[0]))
    store(matrix, 3, middle + (x * step[3] + y * step[4] + w * step[5] + dw * anchor[1]))
    store(matrix, 6, w + dw)
