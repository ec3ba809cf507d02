"""Two views that do not fix a relative pose: a plane has a twin pose, and a pure rotation has no direction.

Both begin with a quick fit of three unknowns to a few of the pose's inliers. Below, c is a's ray once turned.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.simd import absolute, load, maximum, select, splat, sqrt, store_one, total
from tiepoint.geometry.models.triples_cpu import (
    across,
    applied,
    axes_along,
    combined,
    inner,
    minus,
    moved,
    plus,
    product,
    scaled,
    tangents_of,
    transposed,
    turned,
    unit,
)
from tiepoint.geometry.pose.rays import A_RAY, B_RAY
from tiepoint.geometry.pose.refining import (
    BLOCK,
    SIDE,
    SUMS_SIZE,
    block_of,
    measure,
    refined,
    solution_of,
    sweep,
    triple_of,
)
from tiepoint.geometry.pose.rivals import (
    POSE,
    RIVAL_ANGLE,
    SPREAD,
    STANDARD_ERRORS,
    count_within,
    pose_at,
    put_pose,
)

# The quick fits take so many inliers. Their equations lie in the sums from here on, a row for each term.
_FEW, _EQUATIONS_AT, _QUICK_STEPS = 32, 64, 12
# A match shows parallax faintly if it misses the rotation by so many times the noise, and clearly if by so
# many threshold².
_FAINT, _CLEAR = 9.0, 4.0
# A step of one radian round a patch of radius r, in radians, distorts it by about this times r².
_PERSPECTIVE = 1 / 3
# So many directions of travel can be told apart, and chance may favour one in this many searches.
_DIRECTIONS, _ODDS = 1e4, 100.0


@helper
def gap_at_infinity(c: Any, b: Any) -> Any:
    """The square of how far two pixels must move, together, for their rays to be parallel."""
    normal = across(c, b)
    return select(inner(c, b) > 0, inner(normal, normal), np.inf) / (inner(c, c) + inner(b, b))


@helper
def _quick_fit(equation: Any, pose: Any, matches: Any, errors: Any, limit: float, sums: Any) -> Any:
    """The three unknowns with the least absolute errors in an equation from each of a few inliers."""
    inliers, seen, taken = count_within(errors, limit), 0, 0
    for at in range(_EQUATIONS_AT, _EQUATIONS_AT + 4 * _FEW):
        sums[at] = 0.0
    for i, error in enumerate(errors):
        seen += error <= limit
        while taken * inliers < seen * _FEW:
            a = triple_of(matches[0], i64(A_RAY), matches[1] + i)
            terms = equation(pose, a, triple_of(matches[0], i64(B_RAY), matches[1] + i), taken)
            for k, term in enumerate(terms):
                store_one(sums, _EQUATIONS_AT + k * _FEW + taken, term)
            taken += 1
    weights, found = splat(1.0, _FEW), (0.0, 0.0, 0.0)
    for _ in range(_QUICK_STEPS):
        misses = -load(sums, _EQUATIONS_AT + 3 * _FEW, _FEW)
        for j in range(4):
            weighted = load(sums, _EQUATIONS_AT + j * _FEW, _FEW) * weights
            for k in range(4):
                sums[j * SIDE + k] = total(weighted * load(sums, _EQUATIONS_AT + k * _FEW, _FEW))
        sweep(sums, i64(4))
        found = solution_of(sums, i64(4), i64(0))
        for k, unknown in enumerate(found):
            misses += load(sums, _EQUATIONS_AT + k * _FEW, _FEW) * unknown
        weights = 1.0 / maximum(absolute(misses), math.sqrt(limit) / 4)
    return found


@helper
def _on_plane(pose: Any, a: Any, b: Any, number: int) -> Any:
    """On the plane n · X = 1, b is along c + t (n · a)."""
    b, sideways = unit(b), across(unit(b), pose[1])
    length = math.sqrt(inner(sideways, sideways))
    return (*scaled(a, length), inner(across(applied(pose[0], a), b), sideways) / length)


@helper
def twin_of(pose: Any, matches: Any, errors: Any, limit: float, sums: Any) -> Any:
    """The other pose with the homography H = R + t nᵀ of the inliers' plane.

    H keeps lengths in two planes, one perpendicular to n and one to Rᵀt + n / 2. In each it is a rotation.
    """
    (rotation, t), normal = pose, _quick_fit(_on_plane, pose, matches, errors, limit, sums)
    other = unit(moved(combined(rotation, t), normal, 0.5))
    x, y = tangents_of(other)
    mapped_x, mapped_y = (
        moved(applied(rotation, x), t, inner(normal, x)),
        moved(applied(rotation, y), t, inner(normal, y)),
    )
    twin = product(transposed(axes_along(mapped_x, mapped_y)), (x, y, other))
    shift = minus(moved(applied(rotation, other), t, inner(normal, other)), applied(twin, other))
    facing = 0.0
    for k, entry in enumerate(other):
        facing += entry * total(load(sums, _EQUATIONS_AT + k * _FEW, _FEW))
    return twin, unit(scaled(shift, facing))


@helper
def _turned_alone(pose: Any, a: Any, b: Any, number: int) -> Any:
    """After a further small turn, c has no part along either tangent of b."""
    return _row(applied(pose[0], a), tangents_of(unit(b))[number % 2])


@helper
def _row(c: Any, tangent: Any) -> Any:
    return (*across(c, tangent), -inner(c, tangent))


@helper
def _turn_residuals(pose: Any, points: Any, i: int) -> Any:
    c, b = applied(pose[0], block_of(points, i64(A_RAY), i)), block_of(points, i64(B_RAY), i)
    (first, second), weighted = (
        tangents_of(unit(b)),
        scaled(c, sqrt(inner(b, b) / (inner(b, b) + inner(c, c)))),
    )
    return gap_at_infinity(c, b), (_row(weighted, first), _row(weighted, second))


@helper
def _turn_stepped(pose: Any, sums: Any) -> Any:
    return turned(pose[0], solution_of(sums, i64(4), i64(0))), pose[1]


@helper
def _shows_travel(errors: Any, gaps: Any, limit: float, noise: float) -> bool:
    """Whether the pose's inliers miss the best rotation by more than noise and chance explain."""
    inliers = faint = clear = off = 0
    expected = 0.0
    for i, gap in enumerate(gaps):
        inlier = errors[i] <= limit
        inliers, faint = inliers + inlier, faint + (inlier and gap > _FAINT * noise)
        if gap > _CLEAR * limit:
            # Its direction is within the band of some line by these odds, doubled as wrong ones often agree.
            off, clear, expected = off + 1, clear + inlier, expected + 2 / math.pi * math.sqrt(limit / gap)
    extra = clear - 2  # any two fix a direction
    # Chernoff's bound on Poisson's tail.
    surprise = extra * math.log(extra / (expected + 1e-9)) - extra + expected if extra > expected else 0.0
    return 2 * faint > inliers or surprise > math.log(_ODDS * min(off * off + 1.0, _DIRECTIONS))


@helper
def _hidden_turn(matches: Any, errors: Any, limit: float, noise: float, own_noise: float) -> float:
    """How much of a turn may really be a step round the scene, which differs from it only in perspective."""
    (points, start, _), centre, count, length = matches, (0.0, 0.0, 0.0), 1e-300, 0.0
    for i, error in enumerate(errors):
        if error <= limit:
            ray = triple_of(points, i64(B_RAY), start + i)
            centre, count, length = plus(centre, unit(ray)), count + 1, length + math.sqrt(inner(ray, ray))
    squared_radius = max(1 - inner(centre, centre) / (count * count), 0.0)
    unexplained = math.sqrt(2 * max(own_noise - noise, 0.0)) + STANDARD_ERRORS * math.sqrt(own_noise / count)
    return unexplained * count / (_PERSPECTIVE * length * squared_radius)


@helper
def keep_only_turn(
    matches: Any, limit: float, noise: float, findings: Any, errors: Any, scratch: Any
) -> bool:
    """If a rotation explains a pose's inliers, put it in the findings with its squared errors, and say so."""
    sums, gaps, pose = (
        scratch[:SUMS_SIZE],
        scratch[SUMS_SIZE : SUMS_SIZE + BLOCK + len(errors)],
        pose_at(findings),
    )
    pose = turned(pose[0], _quick_fit(_turned_alone, pose, matches, errors, limit, sums)), (0.0, 0.0, 0.0)
    measure(_turn_residuals, pose, matches, gaps)
    if 3 * count_within(gaps[BLOCK:], _FAINT * limit) < count_within(errors, limit):
        return False
    pose, own_noise, variance, _ = refined(_turn_residuals, _turn_stepped, pose, matches, limit, i64(0), sums)
    measure(_turn_residuals, pose, matches, gaps)
    if _shows_travel(errors, gaps[BLOCK:], limit, noise):
        return False
    for i in range(len(errors)):
        errors[i] = gaps[BLOCK + i]
    put_pose(findings[POSE:], pose)
    hidden = _hidden_turn(matches, errors, limit, noise, own_noise)
    findings[SPREAD] = max(STANDARD_ERRORS * math.sqrt(variance), hidden)
    findings[RIVAL_ANGLE] = 0.0
    return True
