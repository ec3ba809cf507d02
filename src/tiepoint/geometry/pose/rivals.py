"""Settling on a pose: refine the search's winner and its rivals, and see whether the matches tell them apart.

A wrong pose can have ample support: a plane fits two, and a repeated pattern or a few matches fit many. So
every other candidate that comes close is refined too, and compared with the best by Vuong's test (1989).
"""

import math
from typing import Any

from tiepoint.devices.cpu.jit import f32, f64, helper, i32, i64
from tiepoint.devices.cpu.signatures import In2, In3, Out1, Out2
from tiepoint.devices.cpu.simd import reinterpret
from tiepoint.geometry.columns import MATRIX, SCORE
from tiepoint.geometry.constants import SCORE_AT
from tiepoint.geometry.models.triples_cpu import axes_along, combined, inner, minus
from tiepoint.geometry.pose.refining import BLOCK, CAUCHY_WIDTH, SUMS_SIZE, measure, refined
from tiepoint.geometry.sets import Sets

# A row of findings: two poses as rotation and shift, and angles in radians. Without a rival, its angle is 0.
POSE, RIVAL, SPREAD, RIVAL_ANGLE, PARALLAX, FINDINGS = 0, 12, 24, 25, 26, 27
# A refined pose has its twelve numbers, and then these, and its squared errors.
_NOISE, _SPREAD, _DISTANCE, _KEPT_SIZE = 12, 13, 14, 15
_ERRORS = _KEPT_SIZE + BLOCK

STANDARD_ERRORS = 3.0
# A candidate is not refined within the first angle of a known pose. Within the second, the better is kept.
_KNOWN, _SAME = math.radians(0.3), math.radians(2)
# A rival has at least this share of the winner's score. So many candidates are refined, and so many kept.
_CONTENDING, _MOST_TRIED, _MOST_KEPT = 0.5, 16, 12
# A pose that is less sure than this may rest on a few wrong matches. It is tried without some, so many times.
_SHAKY, _RESAMPLINGS = math.radians(0.3), 12
# A lead must be `STANDARD_ERRORS` of what noise gives, where a match adds at most this to the variance.
_NOISE_VARIANCE = 0.25
# One wrong match that fits by luck moves all the errors a little: by up to this share of threshold².
_DISTURBANCE = 0.01
# If some matches are wrong, each pose has those that it alone fits by luck. The lead must exceed that too.
_CLEAN_SHARE, _LUCK_ERRORS = 0.9, 1.65

Settling = tuple[Sets, In3[f32], float, Out2[f64], Out1[f64], In2[f32]]
"""The sets; their candidates; the threshold; the findings; each match's error; and the table of searches."""


@helper
def scratch_size(work: Any, row: int) -> int:
    """How many numbers `settle` needs for a set."""
    return int(SUMS_SIZE + (_MOST_KEPT + 1) * (_ERRORS + work[0].spans[row, 1] - work[0].spans[row, 0]))


@helper
def pose_at(values: Any) -> Any:
    """The pose with these twelve numbers."""
    v = values
    return ((v[0], v[1], v[2]), (v[3], v[4], v[5]), (v[6], v[7], v[8])), (v[9], v[10], v[11])


@helper
def put_pose(values: Any, pose: Any) -> None:
    """Write a pose's twelve numbers."""
    for i, entry in enumerate(pose[0][0] + pose[0][1] + pose[0][2] + pose[1]):
        values[i] = entry


@helper
def _searched(c: Any) -> Any:
    x, y = (f64(c[0]), f64(c[1]), f64(c[2])), (f64(c[3]), f64(c[4]), f64(c[5]))
    return axes_along(x, y), (f64(c[6]), f64(c[7]), f64(c[8]))


@helper
def _angle_between(p: Any, q: Any, distance: float) -> float:
    """The larger of the turn between two poses, and the gap between their cameras from a distance.

    A relative pose has no distance, and its gap is that between the directions of travel.
    """
    cosine = (inner(p[0][0], q[0][0]) + inner(p[0][1], q[0][1]) + inner(p[0][2], q[0][2]) - 1) / 2
    gap = minus(combined(p[0], p[1]), combined(q[0], q[1])) if distance else minus(p[1], q[1])
    distance = distance if distance else 1.0
    return math.acos(max(min(cosine, 1 - inner(gap, gap) / (2 * distance * distance), 1.0), -1.0))


@helper
def count_within(errors: Any, limit: float) -> int:
    """How many squared errors are within a limit."""
    count = 0
    for error in errors:
        count += error <= limit
    return count


@helper
def _lead(ours: Any, theirs: Any, limit: float, noise: float) -> Any:
    """How much better the first errors are, and what it takes for that to be no accident."""
    inliers, lead, by_noise, by_luck = count_within(ours, limit), 0.0, _DISTURBANCE, 0.0
    width = 2 * CAUCHY_WIDTH * max(noise, _DISTURBANCE * limit * (inliers < len(ours)))
    for i in range(len(ours)):
        if min(ours[i], theirs[i]) < limit:
            gain = math.log((width + min(theirs[i], limit)) / (width + min(ours[i], limit)))
            lead, by_luck = lead + gain, by_luck + gain * gain
            by_noise += min(gain * gain, _NOISE_VARIANCE)
    clean = inliers >= _CLEAN_SHARE * len(ours)
    return lead, max(
        STANDARD_ERRORS * math.sqrt(by_noise), 0.0 if clean else _LUCK_ERRORS * math.sqrt(by_luck)
    )


@helper
def _nearby(pose: Any, slots: Any, size: int, kept: int, angle: float) -> int:
    """The first kept pose within an angle of this one, or `kept`."""
    for other in range(kept):
        if _angle_between(pose, pose_at(slots[other * size :]), slots[other * size + _DISTANCE]) <= angle:
            return other
    return kept


@helper
def _is_better(slot: Any, other: Any, limit: float) -> bool:
    return bool(_lead(slot[_ERRORS:], other[_ERRORS:], limit, min(slot[_NOISE], other[_NOISE]))[0] > 0)


@helper
def _report(slots: Any, size: int, kept: int, limit: float, findings: Any) -> None:
    """The first pose, and the furthest of the others that it does not clearly beat."""
    best = slots[:size]
    put_pose(findings[POSE:], pose_at(best))
    findings[SPREAD] = best[_SPREAD]
    for at in range(size, kept * size, size):
        angle = _angle_between(pose_at(best), pose_at(slots[at:]), best[_DISTANCE])
        lead, needed = _lead(best[_ERRORS:], slots[at + _ERRORS : at + size], limit, best[_NOISE])
        if lead <= needed:
            # One wrong match far from the others can make the best look much surer than it is.
            findings[SPREAD] = max(findings[SPREAD], slots[at + _SPREAD])
            if angle > max(findings[RIVAL_ANGLE], _SAME):
                findings[RIVAL_ANGLE] = angle
                put_pose(findings[RIVAL:], pose_at(slots[at:]))


@helper
def _keep(slots: Any, size: int, kept: int, limit: float) -> int:
    """Take in the pose after the kept ones, of which the best stays first. Returns how many they then are."""
    new = slots[kept * size : (kept + 1) * size]
    home = min(_nearby(pose_at(new), slots, size, kept, _SAME), _MOST_KEPT - 1)
    at = kept
    for target in (home, i64(0)):
        ours, theirs = slots[at * size : (at + 1) * size], slots[target * size : (target + 1) * size]
        if at != target:
            if not _is_better(ours, theirs, limit):
                break
            for i in range(size):
                ours[i], theirs[i] = theirs[i], ours[i]
        at = target
    return max(kept, home + 1)


@helper
def settle(
    residuals: Any, stepped: Any, distance_of: Any, twin_of: Any, work: Any, row: int, scratch: Any
) -> Any:
    """Fill in a set's findings and squared errors. Returns the noise.

    `distance_of` a pose is the length that moves of the camera are measured against, if any. `twin_of`
    a pose is another that may fit as well.
    """
    sets, all_candidates, threshold, findings, all_errors, table = work
    start, stop, limit = sets.spans[row, 0], sets.spans[row, 1], threshold * threshold
    matches, size, candidates = (sets.points, start, stop), _ERRORS + stop - start, all_candidates[row]
    sums, slots, best = scratch[:SUMS_SIZE], scratch[SUMS_SIZE:], scratch[SUMS_SIZE : SUMS_SIZE + size]
    least_score, kept, tried = _CONTENDING * reinterpret(table[row, SCORE], i32), i64(0), 0
    for number in range(-len(candidates) - 1, _RESAMPLINGS + 1):
        if not kept:
            pose = _searched(table[row, MATRIX:])
        elif number < 0:
            if tried == _MOST_TRIED or reinterpret(candidates[number, SCORE_AT], i32) < least_score:
                continue
            pose = _searched(candidates[number])
        elif number == 0:
            pose = twin_of(pose_at(best), matches, best[_ERRORS:], limit, sums)
        elif best[_SPREAD] > _SHAKY:
            pose = pose_at(best)
        else:
            break
        if number <= 0 and _nearby(pose, slots, size, kept, _KNOWN) < kept:
            continue
        new, tried = slots[kept * size : (kept + 1) * size], tried + 1
        if number == 0:  # most scenes are no plane, and a twin then fits little
            measure(residuals, pose, matches, new[_KEPT_SIZE:])
            if count_within(new[_ERRORS:], 4 * limit) < _CONTENDING * count_within(best[_ERRORS:], limit):
                continue
        pose, noise, turn, shift = refined(residuals, stepped, pose, matches, limit, max(number, 0), sums)
        measure(residuals, pose, matches, new[_KEPT_SIZE:])
        if not kept or count_within(new[_ERRORS:], limit) > _CONTENDING * count_within(best[_ERRORS:], limit):
            put_pose(new, pose)
            new[_NOISE], new[_DISTANCE] = noise, distance_of(pose, matches, new[_ERRORS:], limit)
            new[_SPREAD] = STANDARD_ERRORS * math.sqrt(
                max(turn, shift / (new[_DISTANCE] ** 2 if new[_DISTANCE] else 1.0))
            )
            kept = _keep(slots, size, kept, limit)
    _report(slots, size, kept, limit, findings[row])
    for i in range(stop - start):
        all_errors[start + i] = best[_ERRORS + i]
    return best[_NOISE]


@helper
def is_solved(work: Any, row: int) -> bool:
    """Whether a set's search found anything."""
    return bool(reinterpret(work[5][row, SCORE], i32) > 0)


@helper
def take_roots(work: Any, row: int) -> None:
    """Turn a set's squared errors into errors. Without a pose they are infinite."""
    errors, solved = work[4][work[0].spans[row, 0] : work[0].spans[row, 1]], is_solved(work, row)
    for i in range(len(errors)):
        errors[i] = math.sqrt(errors[i]) if solved else math.inf
