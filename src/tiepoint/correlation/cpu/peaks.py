"""The peaks among the scores of a search. `gpu/search.cl` has its twin."""

from typing import Any

import numpy as np

from tiepoint.correlation.cpu.sampling import LANES, Floats
from tiepoint.correlation.settings import ON_RIM, RIDGE, SUMMIT
from tiepoint.correlation.solution import Solution
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper


@helper
def slopes(warps: Floats, point: int) -> tuple[Any, Any, Any, Any]:
    """∂u/∂x, ∂v/∂x, ∂u/∂y and ∂v/∂y."""
    return warps[point, 1, 0], warps[point, 1, 1], warps[point, 2, 0], warps[point, 2, 1]


@helper
def _summit(scores: Floats, x: int, y: int) -> tuple[Any, Any, int]:
    """The top of the least-squares quadratic through the scores around (x, y), if it is within a pixel."""
    left = middle = right = above = level = below = f32(0)
    for i in range(-1, 2):
        left += scores[y + i, x - 1]
        middle += scores[y + i, x]
        right += scores[y + i, x + 1]
        above += scores[y - 1, x + i]
        level += scores[y, x + i]
        below += scores[y + 1, x + i]
    # Slopes and curvatures, each three times too large.
    gx, gy = (right - left) * f32(0.5), (below - above) * f32(0.5)
    xx, yy = (left - middle) + (right - middle), (above - level) + (below - level)
    twist = scores[y + 1, x + 1] - scores[y + 1, x - 1] + (scores[y - 1, x - 1] - scores[y - 1, x + 1])
    xy = twist * f32(0.75)
    determinant, along, down = xx * yy - xy * xy, xy * gy - yy * gx, xy * gx - xx * gy
    if xx < 0 and max(abs(along), abs(down)) < determinant:
        return along / determinant, down / determinant, SUMMIT
    return f32(0), f32(0), RIDGE


@helper
def move_to_peak(scores: Floats, x: int, y: int, radius: int, found: Solution, point: int) -> int:
    """Put the peak around the best score, which is at (x, y), into the solution. Returns its kind."""
    along, down, kind, warps = f32(0), f32(0), ON_RIM, found.warps
    if min(x, y) > 0 and max(x, y) < 2 * radius:
        along, down, kind = _summit(scores, x, y)
    along, down = along + f32(x - radius), down + f32(y - radius)
    ux, vx, uy, vy = slopes(warps, point)
    warps[point, 0, 0] = simd.rint(warps[point, 0, 0]) + along + (ux * along + uy * down)
    warps[point, 0, 1] = simd.rint(warps[point, 0, 1]) + down + (vx * along + vy * down)
    found.score[point] = scores[y, x]
    return kind


@helper
def _is_peak(scores: Floats, x: int, y: int, span: int) -> Any:
    highest = scores[y, x]
    for row in range(max(y - 1, 0), min(y + 2, span)):
        for column in range(max(x - 1, 0), min(x + 2, span)):
            highest = max(highest, scores[row, column])
    return highest == scores[y, x]


@helper
def note_rival(scores: Floats, x: int, y: int, radius: int, margin: Any, found: Solution, point: int) -> None:
    """Note the highest other peak within `margin` of the best, at (x, y). The warp is still the search's."""
    span, least, rival_x, rival_y = 2 * radius + 1, scores[y, x] - margin, -1, -1
    for row in range(span if margin > 0 else 0):
        for left in range(0, span, LANES):
            high = simd.mask_bits(simd.load(scores, row * scores.shape[1] + left, LANES) > least)
            while high:
                column = left + simd.trailing_zeros(high)
                high &= high - 1
                apart = max(abs(column - x), abs(row - y)) > 1
                if apart and scores[row, column] > least and _is_peak(scores, column, row, span):
                    least, rival_x, rival_y = scores[row, column], column, row
    along, down, warps = f32(rival_x - radius), f32(rival_y - radius), found.warps
    ux, vx, uy, vy = slopes(warps, point)
    none = f32(np.nan if rival_x < 0 else 0)
    found.rival[point, 0] = simd.rint(warps[point, 0, 0]) + along + (ux * along + uy * down) + none
    found.rival[point, 1] = simd.rint(warps[point, 0, 1]) + down + (vx * along + vy * down) + none
