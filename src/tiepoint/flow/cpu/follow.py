"""Following points from one pyramid to another on the CPU."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i64, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2
from tiepoint.devices.cpu.simd import fma, maximum, minimum
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.flow.constants import (
    COARSE_LEEWAY,
    COARSE_TOLERANCE,
    CORRECTION_CELLS,
    EDGE_SLACK,
    FARTHEST,
    FINE_LEEWAY,
    FINE_TOLERANCE,
    LANES,
    LEAST_TEXTURE,
    LEAST_VARIANCE,
    LONGEST_STEP,
    MOST_CELLS,
    MOST_STEPS,
    NARROWEST_OVERLAP,
    STATUS_EDGE,
    STATUS_LOW_SCORE,
    STATUS_NO_TEXTURE,
    STATUS_NOT_CONVERGED,
    STATUS_OK,
)
from tiepoint.flow.cpu import windows
from tiepoint.flow.cpu.windows import MOST_SUMS, PATCH_PITCH, Floats, Overlap, Scratch, blend, take_total
from tiepoint.flow.settings import Layout, Settings, window_weights
from tiepoint.primitives.cpu_planes import Planes, plane_at
from tiepoint.primitives.plane import Plane

_POINTS_PER_GRAIN = 16


class Template(NamedTuple):
    """One over the sum of the weights, T's moments, g's slope in T, and what turns sums into a step."""

    share: Any
    mean: Any
    variance: Any
    slope: Any
    xx: Any
    xy: Any
    yy: Any
    textured: bool


@helper
def overlap_along(centre: int, whole: int, length: int, window: int) -> tuple[int, int]:
    """The first pixel and the count, along one axis, for the cell at a whole motion."""
    first = max(centre - window // 2, 1, EDGE_SLACK - whole)
    return first, min(centre + window // 2, length - 3, length - 2 - EDGE_SLACK - whole) - first + 1


@helper
def holds_cell(overlap: Overlap, plane: Plane, x: int, y: int) -> bool:
    """Whether the overlap lies inside the other frame at each corner of a cell."""
    left, top = overlap.left + x, overlap.top + y
    return min(left, top) >= 0 and left + overlap.columns < plane.width and top + overlap.rows < plane.height


@helper
def make_template(overlap: Overlap, scratch: Scratch, second: Floats, start: int, pitch: int) -> Template:
    """From the patch, and from where the overlap starts in the other frame."""
    windows.sum_template(overlap, scratch)
    share = f32(1) / take_total(scratch, 0)
    t, x, y = take_total(scratch, 1) * share, take_total(scratch, 3) * share, take_total(scratch, 4) * share
    variance = take_total(scratch, 2) * share - t * t
    xt, yt = take_total(scratch, 5) * share - x * t, take_total(scratch, 6) * share - y * t
    slope = xt / maximum(variance, f32(LEAST_VARIANCE)), yt / maximum(variance, f32(LEAST_VARIANCE))
    xx = take_total(scratch, 7) * share - x * x - slope[0] * xt
    xy = take_total(scratch, 8) * share - x * y - slope[0] * yt
    yy = take_total(scratch, 9) * share - y * y - slope[1] * yt
    windows.project_gradient(overlap, scratch, slope, (x - slope[0] * t, y - slope[1] * t))

    windows.sum_contrast(second, start, pitch, overlap, scratch)
    j = take_total(scratch, 0) * share
    other = take_total(scratch, 1) * share - j * j
    # The gradient is doubled. The determinant over the trace is near the smaller eigenvalue.
    determinant = xx * yy - xy * xy
    textured = minimum(variance, other) > f32(LEAST_VARIANCE) and minimum(xx, yy) > 0
    textured = textured and determinant > f32(4 * LEAST_TEXTURE) * (xx + yy)
    scale = f32(2) * share * simd.sqrt(variance / other)
    xx, xy, yy = yy / determinant * scale, -xy / determinant * scale, xx / determinant * scale
    return Template(share, t, variance, slope, xx, xy, yy, textured)


@helper
def take_corners(scratch: Scratch, first: int, bias: Any) -> Any:
    left, right = take_total(scratch, first) - bias, take_total(scratch, first + 1) - bias
    return left, right, take_total(scratch, first + 2) - bias, take_total(scratch, first + 3) - bias


@helper
def walk_cell(
    template: Template, scratch: Scratch, mismatch: Any, fraction: Any, last: Any, fine: bool
) -> Any:
    """Step until the fraction (x, y) settles or leaves its cell. `last` is the latest step and its rate."""
    x0, x1, x2, x3 = take_corners(scratch, 0, template.slope[0] * mismatch)
    y0, y1, y2, y3 = take_corners(scratch, 4, template.slope[1] * mismatch)
    tolerance = f32(FINE_TOLERANCE if fine else COARSE_TOLERANCE)
    reach = f32(0.5) + f32(FINE_LEEWAY if fine else COARSE_LEEWAY)
    (u, v), (du, dv, rate) = fraction, last
    for _ in range(MOST_STEPS):
        x, y = blend(blend(x0, x1, u), blend(x2, x3, u), v), blend(blend(y0, y1, u), blend(y2, y3, u), v)
        step_u, step_v = fma(template.xx, x, template.xy * y), fma(template.xy, x, template.yy * y)
        if fma(step_u, du, step_v * dv) < f32(-0.5) * fma(du, du, dv * dv):  # it overshot
            rate *= f32(0.5)
        du = minimum(maximum(step_u * rate, f32(-LONGEST_STEP)), f32(LONGEST_STEP))
        dv = minimum(maximum(step_v * rate, f32(-LONGEST_STEP)), f32(LONGEST_STEP))
        u, v = u - du, v - dv
        if maximum(simd.absolute(du), simd.absolute(dv)) < tolerance:
            return (u, v), (du, dv, rate), True
        if maximum(simd.absolute(u - f32(0.5)), simd.absolute(v - f32(0.5))) > reach:
            break
    return (u, v), (du, dv, rate), False


@helper
def take_match(template: Template, scratch: Scratch) -> Any:
    """The correlation, and by how much the sum of JT falls short of a perfect match's."""
    j = take_total(scratch, 0) * template.share
    variance = maximum(take_total(scratch, 1) * template.share - j * j, f32(LEAST_VARIANCE))
    covariance = take_total(scratch, 2) * template.share - j * template.mean
    perfect = simd.sqrt(variance * template.variance)
    return minimum(maximum(covariance / perfect, f32(-1)), f32(1)), (perfect - covariance) / template.share


@helper
def align(frames: Any, plane: Plane, xy: Any, motion: Any, window: int, role: Any, scratch: Scratch) -> Any:
    """Improve a motion on one level. Returns it, the status and the score.

    `role` is whether the level is the finest, and whether the motion is to be scored and corrected.
    """
    fine, to_score = role
    centre = i64(simd.floor(xy[0])), i64(simd.floor(xy[1]))
    phase = xy[0] - f32(centre[0]), xy[1] - f32(centre[1])
    u, v, last = motion[0] + phase[0], motion[1] + phase[1], (f32(0), f32(0), f32(1))
    weights, score, mismatch = (0 if fine else window + LANES) + window // 2, f32(0), f32(0)
    overlap, template = Overlap(0, 0, plane.width, 0, 0, 0), Template(u, u, u, phase, u, u, u, False)
    cells, status = i64(MOST_CELLS), i64(STATUS_NOT_CONVERGED)
    while cells and status == STATUS_NOT_CONVERGED:
        x, y, cells = i64(simd.floor(u)), i64(simd.floor(v)), cells - 1
        stale = not holds_cell(overlap, plane, x, y)
        if stale:
            left, columns = overlap_along(centre[0], x, plane.width, window)
            top, rows = overlap_along(centre[1], y, plane.height, window)
            if min(columns, rows) < NARROWEST_OVERLAP:
                status = STATUS_EDGE
                break
            overlap = Overlap(left, top, columns, rows, weights + left - centre[0], weights + top - centre[1])
        start = plane.offset + overlap.top * plane.pitch + overlap.left
        moved = start + y * plane.pitch + x
        if stale:
            windows.sample_patch(frames[0], start, plane.pitch, overlap, scratch, phase)
            template = make_template(overlap, scratch, frames[1], moved, plane.pitch)
            if not template.textured:
                status = STATUS_NO_TEXTURE
                break
        windows.sum_cell(frames[1], moved, plane.pitch, overlap, scratch)
        fraction, last, settled = walk_cell(template, scratch, mismatch, (u - f32(x), v - f32(y)), last, fine)
        u, v = f32(x) + fraction[0], f32(y) + fraction[1]
        if settled and to_score:
            windows.sum_match(frames[1], moved, plane.pitch, overlap, scratch, fraction)
            score, mismatch = take_match(template, scratch)
            to_score, cells, last = False, CORRECTION_CELLS, (f32(0), f32(0), last[2])
        elif settled:
            status = STATUS_OK
    return (u - phase[0], v - phase[1]), status, score


@helper
def is_inside(x: Any, y: Any, plane: Plane) -> bool:
    """False for NaN."""
    return bool(
        x >= f32(-0.5)
        and y >= f32(-0.5)
        and x <= f32(plane.width) - f32(0.5)
        and y <= f32(plane.height) - f32(0.5)
    )


@helper
def descend(
    frames: Any, planes: Planes, xy: Any, guess: Any, window: int, scored: bool, scratch: Scratch
) -> Any:
    """Align on every level. Returns what `align` does on the finest."""
    scale = f32(1) / f32(1 << len(planes) - 1)
    motion, status, score = (guess[0] * scale, guess[1] * scale), i64(STATUS_OK), f32(0)
    for level in range(len(planes) - 1, -1, -1):
        there, role = (xy[0] * scale, xy[1] * scale), (level == 0, level == 0 and scored)
        motion, status, score = align(frames, plane_at(planes, level), there, motion, window, role, scratch)
        if level:
            motion, scale = (motion[0] * f32(2), motion[1] * f32(2)), scale * f32(2)
    return motion, status, score


@helper
def follow_point(
    frames: Any, planes: Planes, xy: Any, guess: Any, settings: Settings, scratch: Scratch
) -> Any:
    """There, and back if that is to be checked. Returns the motion, the status and the score."""
    frame, forward, score = plane_at(planes, 0), (f32(0), f32(0)), f32(0)
    if not is_inside(xy[0], xy[1], frame):
        return forward, STATUS_EDGE, score
    if not (simd.absolute(guess[0]) < f32(FARTHEST) and simd.absolute(guess[1]) < f32(FARTHEST)):
        guess = forward
    for backward in range(2 if settings.check > 0 else 1):
        motion, status, reached = descend(frames, planes, xy, guess, settings.window, backward == 0, scratch)
        if backward:
            x, y, most = forward[0] + motion[0], forward[1] + motion[1], f32(settings.check)
            if status != STATUS_OK or not fma(x, x, y * y) <= most * most:
                return forward, STATUS_NOT_CONVERGED, score
        else:
            forward, score, xy = motion, reached, (xy[0] + motion[0], xy[1] + motion[1])
            if not is_inside(xy[0], xy[1], frame):
                return forward, STATUS_EDGE, score
            if status != STATUS_OK or score < f32(settings.min_score):
                return forward, STATUS_LOW_SCORE if status == STATUS_OK else status, score
            frames, guess = (frames[1], frames[0]), (-guess[0], -guess[1])
    return forward, STATUS_OK, score


@parallel_kernel
def follow_points(
    first: int,
    stop: int,
    frames: tuple[In1[f32], In1[f32]],
    planes: In2[i64],
    weights: In1[f32],
    settings: Settings,
    xy: In2[f32],
    guess: In2[f32],
    motion: Out2[f32],
    score: Out1[f32],
    status: Out1[u8],
) -> None:
    sums = np.zeros(MOST_SUMS * LANES, np.float32)
    patch = np.zeros((settings.window + 3) * PATCH_PITCH, np.float32)
    scratch = Scratch(
        weights, sums, patch, np.empty(2 * settings.window * (settings.window + LANES), np.float32)
    )
    for point in range(first, stop):
        start = (guess[point, 0], guess[point, 1]) if len(guess) else (f32(0), f32(0))
        found = follow_point(frames, planes, (xy[point, 0], xy[point, 1]), start, settings, scratch)
        for axis in range(2):
            motion[point, axis] = found[0][axis] if found[1] == STATUS_OK else np.nan
        status[point], score[point] = found[1], found[2]


def follow(
    frames: tuple[Floats, Floats], layout: Layout, settings: Settings, xy: Floats, guess: Floats | None
) -> tuple[Floats, Floats, NDArray[np.uint8]]:
    """The motion, score and status of each point, from one pyramid to another."""
    found = np.empty_like(xy), np.empty(len(xy), np.float32), np.empty(len(xy), np.uint8)
    arguments = frames, layout.table, window_weights(settings.window).ravel(), settings
    points = xy, xy[:0] if guess is None else guess
    in_parallel(follow_points, len(xy), *arguments, *points, *found, grain=_POINTS_PER_GRAIN)
    return found
