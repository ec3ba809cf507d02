"""Which matches are to be believed, by their own evidence and by that of their neighbours.

Two neighbours *agree* if their motions lie on one smooth field. Nothing is ever compared with a mean or a
median of its surroundings, so each side of a crack, a shear band and a neck are fields like any other.

False matches agree too, where their subsets overlap. So a match is *trusted* if it has no rival and is too
good for chance, or is part of a field several subsets wide, or is joined to one of those by agreement.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.cpu.screening import agree
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import TRUSTED_SCORE, Halves, Settings, X, Y, noise_area
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.subsets import Places
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2

# The evidence of false matches, the best of some thousands, stays below this.
_SURE = 26.0
# The pixels of a usual speckle, where no refinement has measured them.
_SPECKLE_AREA = 30.0
# A field that reaches over so many subsets, with so many points, is no accident.
_WIDE_FIELD, _LEAST_FIELD = 2.5, 6
# Points further apart than so many subsets say nothing against each other.
_NEAR = 4
_SURROUNDED = 4
_USUAL_SIGMAS = 2


def evidence_scale(settings: Settings) -> NDArray[np.float32]:
    """What `evidence` needs to know of the settings."""
    speckles = settings.sides[0] * settings.sides[1] / _SPECKLE_AREA
    return np.array([2 / np.pi * noise_area(settings.smooth), speckles], np.float32)


@helper
def evidence(found: Solution, point: int, scale: Any) -> Any:
    """Roughly, minus the logarithm of the chance that unrelated patterns match so well.

    That grows with the independent samples in a subset. Finer speckles give more of them, and give a smaller
    standard error at the same score, so the one follows from the other.
    """
    score, sigma = min(max(found.score[point], f32(0)), f32(0.999999)), found.sigma[point]
    samples = scale[0] * (f32(1) - score) / (sigma * sigma) if sigma > 0 else scale[1]
    return f32(-0.5) * samples * np.log(f32(1) - score * score)


@helper
def is_sure(found: Solution, point: int, scale: Any) -> Any:
    """Whether a solved point needs no neighbour to bear it out."""
    return np.isnan(found.rival[point, 0]) and evidence(found, point, scale) >= _SURE


class Trust:
    """The assessment of a solution.

    Attributes:
        trusted: (N,) bool.
        limits: The settings' `agreement`, and the largest standard error that it allows for. That of a false
            match is large, and must not excuse it.
        agreeing: (N, K) bool: which of each point's neighbours agree with it.
        joined: (N,) bool: whether any does.
        disputed: (N,) bool: whether a point's field meets one that differs, or a point without a match.
    """

    def __init__(
        self, settings: Settings, places: Places, table: NDArray[np.int32], found: Solution, sown: Flags
    ) -> None:
        """Points that are `sown` were sought far from their guess."""
        count, halves = len(table), settings.halves
        sigma = found.sigma[found.status == Status.OK]
        usual = np.partition(sigma, len(sigma) // 4)[len(sigma) // 4] if len(sigma) else 0
        self.limits = np.array([*settings.agreement, _USUAL_SIGMAS * usual], np.float32)
        self.agreeing, votes = np.empty(table.shape, np.bool_), np.empty((2, count), np.int32)
        compare_neighbours(places, table, found, halves, self.limits, self.agreeing, votes)
        in_favour, against = votes
        self.joined: Flags = in_favour > 0
        self.disputed: Flags = against > 0
        self.trusted: Flags = np.empty(count, np.bool_)
        # A few particles can match by chance as no speckle would, so such points must also score well.
        unlikely = (sown | ~self.joined & (against >= _SURROUNDED)) & (found.score < TRUSTED_SCORE)
        supported = in_favour >= np.maximum(against, 2)
        known = (places, table, found, halves, evidence_scale(settings), self.agreeing, supported, unlikely)
        find_trusted(*known, self.trusted, self.disputed)


@kernel
def compare_neighbours(
    places: In2[i32],
    table: In2[i32],
    found: Solution,
    halves: Halves,
    limits: In1[f32],
    agreeing: Out2[np.bool_],
    votes: Out2[i32],
) -> None:
    """Count the neighbours that speak for each point, and those that speak against it."""
    for point in range(len(places)):
        in_favour = against = 0
        for rank in range(table.shape[1]):
            other = i64(table[point, rank])
            status, agreeing[point, rank] = found.status[other], False
            if other == point or found.status[point] != Status.OK:
                continue
            x, y = f32(places[other, X] - places[point, X]), f32(places[other, Y] - places[point, Y])
            if status == Status.OK and agree(found, point, found, other, x, y, halves, limits):
                agreeing[point, rank] = True
                in_favour += 1
            elif status == Status.OK or status == Status.LOW_SCORE or status == Status.NOT_CONVERGED:
                against += abs(x) <= 2 * _NEAR * halves[0] and abs(y) <= 2 * _NEAR * halves[1]
        votes[0, point], votes[1, point] = in_favour, against


@helper
def _root(parents: Any, point: int) -> Any:
    at = i64(point)
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = i64(parents[at])
    return at


@helper
def _join(table: Any, agreeing: Any, members: Any, parents: Any) -> None:
    """Merge the fields of members that agree, and leave each point with its field's first as its parent."""
    for point in range(len(table)):
        for rank in range(table.shape[1] if members[point] else 0):
            other = i64(table[point, rank])
            if agreeing[point, rank] and members[other] and parents[point] != parents[other]:
                one, another = _root(parents, point), _root(parents, other)
                parents[max(one, another)] = min(one, another)
    for point in range(len(table)):
        parents[point] = parents[parents[point]]


@kernel
def find_trusted(
    places: In2[i32],
    table: In2[i32],
    found: Solution,
    halves: Halves,
    scale: In1[f32],
    agreeing: In2[np.bool_],
    supported: In1[np.bool_],
    unlikely: In1[np.bool_],
    trusted: Out1[np.bool_],
    disputed: Out1[np.bool_],
) -> None:
    count = len(places)
    parents, members = np.empty(count, np.int32), np.empty(count, np.bool_)
    # The count of each field's points, and its least and greatest x and y.
    sizes, low, high = (
        np.zeros(count, np.int32),
        np.empty((count, 2), np.int32),
        np.empty((count, 2), np.int32),
    )
    for point in range(count):
        parents[point], members[point] = point, supported[point] and np.isnan(found.rival[point, 0])
        for axis in range(2):
            low[point, axis] = high[point, axis] = places[point, axis]
    _join(table, agreeing, members, parents)
    for point in range(count):
        field = parents[point]
        sizes[field] += 1
        for axis in range(2):
            low[field, axis] = min(low[field, axis], places[point, axis])
            high[field, axis] = max(high[field, axis], places[point, axis])
    for point in range(count):
        reach = max(
            (high[point, 0] - low[point, 0]) / halves[0], (high[point, 1] - low[point, 1]) / halves[1]
        )
        trusted[point] = sizes[point] >= _LEAST_FIELD and reach >= 2 * _WIDE_FIELD
    for point in range(count):
        if found.status[point] == Status.OK and not (trusted[parents[point]] or unlikely[point]):
            trusted[parents[point]] = is_sure(found, point, scale)
    # Points with a rival now join too, and then those at the fields' rims, which pass nothing on.
    for point in range(count):
        members[point] = supported[point] or trusted[point]
    _join(table, agreeing, members, parents)
    _share(parents, trusted)
    for point in range(count):
        for rank in range(0 if members[point] else table.shape[1]):
            other = table[point, rank]
            trusted[point] |= agreeing[point, rank] and members[other] and trusted[other]
    for point in range(count):
        members[point] = not trusted[point]
    _join(table, agreeing, members, parents)
    _share(parents, disputed)


@helper
def _share(parents: Any, flags: Any) -> None:
    """Give a flag to all of a field if any of it has it."""
    for point in range(len(parents)):
        flags[parents[point]] |= flags[point]
    for point in range(len(parents)):
        flags[point] = flags[parents[point]]
