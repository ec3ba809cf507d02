"""The relative pose in float64.

The error is the Sampson distance in the images or, for rays that meet behind a camera, the distance from a
point at infinity. Below, c is a's ray once it is turned.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import select, sqrt
from tiepoint.geometry.models import epipolar_float64
from tiepoint.geometry.models.triples_cpu import (
    across,
    applied,
    combined,
    inner,
    moved,
    scaled,
    tangents_of,
    turned,
    unit,
)
from tiepoint.geometry.pose import rivals
from tiepoint.geometry.pose.degenerate import gap_at_infinity, keep_only_turn, twin_of
from tiepoint.geometry.pose.rays import A_RAY, A_TANGENTS, B_RAY, B_TANGENTS
from tiepoint.geometry.pose.refining import block_of, solution_of, triple_of
from tiepoint.geometry.ranking import ranked

CHANCE_FACTOR = epipolar_float64.CHANCE_FACTOR


@helper
def _descent(points: Any, row: int, i: int, line: Any) -> Any:
    """How a ray changes as its pixel follows the gradient of ray · line, and that gradient's square."""
    along_x, along_y = block_of(points, row, i), block_of(points, row + 3, i)
    x, y = inner(along_x, line), inner(along_y, line)
    return moved(scaled(along_x, x), along_y, y), x * x + y * y


@helper
def _residuals(pose: Any, points: Any, i: int) -> Any:
    """As in ``relative_pose.h``, but with each pixel's own tangents."""
    rotation, t = pose
    c, b = applied(rotation, block_of(points, i64(A_RAY), i)), block_of(points, i64(B_RAY), i)
    in_b, in_a, normal = across(t, c), across(b, t), across(c, b)
    descent_a, squares_a = _descent(points, i64(A_TANGENTS), i, combined(rotation, in_a))
    descent_b, squares_b = _descent(points, i64(B_TANGENTS), i, in_b)
    scale = 1.0 / sqrt(squares_a + squares_b)
    error = -inner(in_b, b) * scale
    ahead = (inner(in_a, normal) > 0) & (inner(in_b, normal) < 0)
    squares = select(ahead, error * error, gap_at_infinity(c, b))
    c, b = moved(c, applied(rotation, descent_a), error * scale), moved(b, descent_b, error * scale)
    b, (first, second) = scaled(b, scale), tangents_of(t)
    normal = across(c, b)
    return squares, ((*across(c, across(b, t)), inner(normal, first), inner(normal, second), error),)


@helper
def _stepped(pose: Any, sums: Any) -> Any:
    (first, second), (_, x, y) = tangents_of(pose[1]), solution_of(sums, i64(6), i64(2))
    return turned(pose[0], solution_of(sums, i64(6), i64(0))), unit(
        moved(moved(pose[1], first, x), second, y)
    )


@helper
def _distance_of(pose: Any, matches: Any, errors: Any, limit: float) -> float:
    return 0.0


@helper
def _parallax(rotation: Any, matches: Any, limit: float, errors: Any, spare: Any) -> float:
    (points, start, stop), count = matches, 0
    for i in range(start, stop):
        if errors[i] <= limit:
            c, b = applied(rotation, triple_of(points, i64(A_RAY), i)), triple_of(points, i64(B_RAY), i)
            spare[count] = inner(c, b) / math.sqrt(inner(c, c) * inner(b, b))
            count += 1
    return math.acos(max(min(ranked(spare[:count], count // 2), 1.0), -1.0)) if count else 0.0


@parallel_kernel
def settle(first: int, stop: int, work: rivals.Settling) -> None:
    """`rivals.settle` for this model."""
    sets, _, threshold, all_findings, errors, _ = work
    for row in range(first, stop):
        if rivals.is_solved(work, row):
            scratch, findings = np.empty(rivals.scratch_size(work, row)), all_findings[row]
            matches, limit = (sets.points, sets.spans[row, 0], sets.spans[row, 1]), threshold * threshold
            noise = rivals.settle(_residuals, _stepped, _distance_of, twin_of, work, row, scratch)
            if not keep_only_turn(matches, limit, noise, findings, errors[matches[1] : matches[2]], scratch):
                rotation = rivals.pose_at(findings)[0]
                findings[rivals.PARALLAX] = _parallax(rotation, matches, limit, errors, scratch)
        rivals.take_roots(work, row)
