"""The absolute pose in float64. Its error is the distance from a pixel to where its point appears."""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import helper, i64, parallel_kernel
from tiepoint.devices.cpu.simd import select
from tiepoint.geometry.models import transfer_float64
from tiepoint.geometry.models.triples_cpu import (
    across,
    applied,
    combined,
    inner,
    minus,
    moved,
    normal_of,
    plus,
    product,
    scaled,
    turned,
    unit,
)
from tiepoint.geometry.pose import rivals
from tiepoint.geometry.pose.rays import A_RAY, B_RAY, B_TANGENTS
from tiepoint.geometry.pose.refining import block_of, solution_of, triple_of

CHANCE_FACTOR = transfer_float64.CHANCE_FACTOR
# So many matches show the plane of a flat target.
_ENOUGH = 256


@helper
def _row(axis: Any, normal: Any, seen: Any, scale: Any) -> Any:
    miss = inner(axis, seen) * scale
    shift = scaled(moved(axis, normal, -miss), scale)
    return across(seen, shift) + shift + (-miss,)


@helper
def _residuals(pose: Any, points: Any, i: int) -> Any:
    """The point is some multiple of the ray plus x and y times its tangents. Those are the residuals."""
    seen = plus(applied(pose[0], block_of(points, i64(A_RAY), i)), pose[1])
    ray, along_x = block_of(points, i64(B_RAY), i), block_of(points, i64(B_TANGENTS), i)
    along_y = block_of(points, B_TANGENTS + 3, i)
    normal = across(along_x, along_y)
    scale = 1.0 / inner(normal, seen)
    x, y = _row(across(along_y, ray), normal, seen, scale), _row(across(ray, along_x), normal, seen, scale)
    return select(inner(ray, seen) > 0, x[6] * x[6] + y[6] * y[6], np.inf), (x, y)


@helper
def _stepped(pose: Any, sums: Any) -> Any:
    """A turn about the camera, and a shift."""
    turn, shift = solution_of(sums, i64(7), i64(0)), solution_of(sums, i64(7), i64(3))
    rotation = turned(pose[0], turn)
    return rotation, plus(applied(rotation, combined(pose[0], pose[1])), shift)


@helper
def _distance_of(pose: Any, matches: Any, errors: Any, limit: float) -> float:
    """The harmonic mean of the inliers' distances, which a few that are very far cannot move."""
    count = nearness = 1e-300
    for i, error in enumerate(errors):
        if error <= limit:
            seen = plus(applied(pose[0], triple_of(matches[0], i64(A_RAY), matches[1] + i)), pose[1])
            count, nearness = count + 1, nearness + 1 / math.sqrt(inner(seen, seen))
    return count / nearness


@helper
def _reflection(n: Any) -> Any:
    x, y = moved((1.0, 0.0, 0.0), n, -2 * n[0]), moved((0.0, 1.0, 0.0), n, -2 * n[1])
    return x, y, moved((0.0, 0.0, 1.0), n, -2 * n[2])


@helper
def _twin_of(pose: Any, matches: Any, errors: Any, limit: float, sums: Any) -> Any:
    """A flat target that is small in the image looks the same when it is tilted the other way.

    That is a reflection in its own plane, and then one along the line of sight.
    """
    count, middle = 1e-300, (0.0, 0.0, 0.0)
    x = y = z = middle
    for second_pass in range(2):
        for i in range(0, len(errors), len(errors) // _ENOUGH + 1):
            point = triple_of(matches[0], i64(A_RAY), matches[1] + i)
            if errors[i] <= limit and second_pass:
                p = moved(point, middle, -1 / count)
                x, y, z = moved(x, p, p[0]), moved(y, p, p[1]), moved(z, p, p[2])
            elif errors[i] <= limit:
                count, middle = count + 1, plus(middle, point)
    (rotation, shift), middle = pose, scaled(middle, 1 / count)
    seen = plus(applied(rotation, middle), shift)
    twin = product(_reflection(unit(seen)), product(rotation, _reflection(unit(normal_of(x, y, z)))))
    return twin, minus(seen, applied(twin, middle))


@parallel_kernel
def settle(first: int, stop: int, work: rivals.Settling) -> None:
    """`rivals.settle` for this model."""
    for row in range(first, stop):
        if rivals.is_solved(work, row):
            scratch = np.empty(rivals.scratch_size(work, row))
            rivals.settle(_residuals, _stepped, _distance_of, _twin_of, work, row, scratch)
        rivals.take_roots(work, row)
