"""Settling on a pose: refine the search's winner and its rivals, and see whether the matches tell them apart.

A wrong pose can have ample support: a plane fits two, and a repeated pattern or a few matches fit many. So
every other candidate that comes close is refined too, and compared with the best by Vuong's test (1989).
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f32, f64, helper, i32, i64
from tiepoint.devices.cpu.signatures import In3, Out1, Out2
from tiepoint.devices.cpu.simd import reinterpret
from tiepoint.geometry.constants import SCORE_AT
from tiepoint.geometry.models.triples_cpu import axes_along, combined, inner, minus
from tiepoint.geometry.pose.refining import BLOCK, CAUCHY_WIDTH, SUMS_SIZE, measure, refined
from tiepoint.geometry.sets import Sets

# A row of findings: two poses as rotation and shift, and angles in radians. Without a rival, its angle is 0.
POSE, RIVAL, SPREAD, RIVAL_ANGLE, PARALLAX, FINDINGS = 0, 12, 24, 25, 26, 27
# A refined pose has its twelve numbers, and then these.
_NOISE, _SPREAD, _KEPT_SIZE = 12, 13, 14

STANDARD_ERRORS = 3.0
# Poses are one if they are this close, in radians.
_SAME = math.radians(2)
# A rival has at least this share of the winner's score. So many are refined, and so many are kept.
_CONTENDING, _MOST_TRIED, _MOST_KEPT = 0.5, 12, 6
# Without wrong matches, missing a right one is no accident, and adds at most this to the variance.
_CLEAN_SHARE, _CLEAN_VARIANCE = 0.9, 0.25

Settling = tuple[Sets, In3[f32], float, Out2[f64], Out1[f64]]
"""The sets; their candidates with the winner first; the threshold; the findings; and each match's error."""


@helper
def scratch_size(work: Any, row: int) -> int:
    """How many numbers `settle` needs for a set."""
    return int(SUMS_SIZE + _MOST_KEPT * (_KEPT_SIZE + BLOCK + work[0].spans[row, 1] - work[0].spans[row, 0]))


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
    """The larger of the turn between two poses, and the gap between their cameras as seen from afar."""
    cosine = (inner(p[0][0], q[0][0]) + inner(p[0][1], q[0][1]) + inner(p[0][2], q[0][2]) - 1) / 2
    gap = minus(combined(p[0], p[1]), combined(q[0], q[1]))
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
    """How much better the first errors are, and the standard error of that."""
    clean, width = count_within(ours, limit) >= _CLEAN_SHARE * len(ours), 2 * CAUCHY_WIDTH * noise
    lead = variance = 0.0
    for i in range(len(ours)):
        if min(ours[i], theirs[i]) < limit:
            gain = math.log((width + min(theirs[i], limit)) / (width + min(ours[i], limit)))
            lead, variance = lead + gain, variance + min(gain * gain, _CLEAN_VARIANCE if clean else np.inf)
    return lead, math.sqrt(variance)


@helper
def settle(
    residuals: Any, stepped: Any, distance_of: Any, twin_of: Any, work: Any, row: int, scratch: Any
) -> Any:
    """Fill in a set's findings and squared errors. Returns the noise.

    `distance_of` a pose is the length that moves of the camera are measured against. `twin_of` a pose is
    another that may fit as well.
    """
    sets, all_candidates, threshold, all_findings, all_errors = work
    start, stop, limit = sets.spans[row, 0], sets.spans[row, 1], threshold * threshold
    matches, size, findings = (sets.points, start, stop), _KEPT_SIZE + BLOCK + stop - start, all_findings[row]
    sums, slots, candidates = scratch[:SUMS_SIZE], scratch[SUMS_SIZE:], all_candidates[row]
    kept = tried = best = support = i64(0)
    distance, least_score = 1.0, _CONTENDING * reinterpret(candidates[0, SCORE_AT], i32)
    for number in range(len(candidates) + 1):
        leader, slot = slots[best * size : (best + 1) * size], slots[kept * size : (kept + 1) * size]
        if kept == _MOST_KEPT or tried == _MOST_TRIED:
            break
        if number == 1:
            pose = twin_of(pose_at(leader), matches, leader[_KEPT_SIZE + BLOCK :], limit, sums)
        elif reinterpret(candidates[max(number - 1, 0), SCORE_AT], i32) >= least_score:
            pose = _searched(candidates[max(number - 1, 0)])
        else:
            continue
        noise = turn = shift = 0.0
        # It is looked at twice, as it may become a pose that is known.
        for is_refined in range(2):
            fresh = True
            for other in range(kept):
                fresh &= _angle_between(pose, pose_at(slots[other * size :]), distance) > _SAME
            if fresh:
                measure(residuals, pose, matches, slot[_KEPT_SIZE:])
                fresh = (
                    count_within(slot[_KEPT_SIZE + BLOCK :], limit * (4 - 3 * is_refined))
                    >= _CONTENDING * support
                )
            if not fresh:
                break
            if not is_refined:
                pose, noise, turn, shift = refined(residuals, stepped, pose, matches, limit, sums)
                tried += 1
                continue
            errors, own_distance = (
                slot[_KEPT_SIZE + BLOCK :],
                distance_of(pose, matches, slot[_KEPT_SIZE + BLOCK :], limit),
            )
            put_pose(slot, pose)
            slot[_NOISE] = noise
            slot[_SPREAD] = STANDARD_ERRORS * math.sqrt(max(turn, shift / (own_distance * own_distance)))
            if (
                not kept
                or _lead(errors, leader[_KEPT_SIZE + BLOCK :], limit, min(noise, leader[_NOISE]))[0] > 0
            ):
                best, support, distance = kept, count_within(errors, limit), own_distance
            kept += 1

    leader = slots[best * size : (best + 1) * size]
    put_pose(findings[POSE:], pose_at(leader))
    findings[SPREAD] = leader[_SPREAD]
    for other in range(kept):
        slot = slots[other * size : (other + 1) * size]
        angle = _angle_between(pose_at(leader), pose_at(slot), distance)
        if other != best and angle > findings[RIVAL_ANGLE]:
            lead, error = _lead(
                leader[_KEPT_SIZE + BLOCK :], slot[_KEPT_SIZE + BLOCK :], limit, leader[_NOISE]
            )
            if lead <= STANDARD_ERRORS * max(error, 0.1):
                findings[RIVAL_ANGLE] = angle
                put_pose(findings[RIVAL:], pose_at(slot))
    for i in range(stop - start):
        all_errors[start + i] = leader[_KEPT_SIZE + BLOCK + i]
    return leader[_NOISE]


@helper
def is_solved(work: Any, row: int) -> bool:
    """Whether a set's search found anything."""
    return bool(reinterpret(work[1][row, 0, SCORE_AT], i32) > 0)
