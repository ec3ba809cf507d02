"""Spreading good matches to the points around them. The host picks each round's points; a device tries them.

A point takes its neighbour's motion with no search, so it cannot slip to another peak.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.cpu.screening import agree
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import NUMBER, Halves, X, Y
from tiepoint.correlation.solution import Solution, copy_row
from tiepoint.correlation.subsets import Places, Rows
from tiepoint.correlation.trust import is_sure
from tiepoint.correlation.warps import Shape, footprint, outside, recentre
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2, Out3

# A subset that would lie this many pixels beyond the frame is not worth trying.
_BEYOND = 3
_CLEAR_LEAD = 0.1


@helper
def _beats(score: Any, other: Any, tie: Any) -> Any:
    return score - other > min(f32(1) - score, f32(_CLEAR_LEAD)) + tie


def beats(score: NDArray[np.float32], other: NDArray[np.float32], tie: float) -> NDArray[np.bool_]:
    """Whether matches are better than others beyond noise: half as far from 1, and more than a `tie`."""
    return score - other > np.minimum(1 - score, _CLEAR_LEAD) + tie


@helper
def _offset(places: Any, point: int, other: int) -> tuple[Any, Any]:
    return f32(places[other, X] - places[point, X]), f32(places[other, Y] - places[point, Y])


@kernel
def offer_motions(
    places: In2[i32],
    table: In2[i32],
    candidates: In1[i32],
    fresh: In1[np.bool_],
    trusted: In1[np.bool_],
    found: Solution,
    halves: Halves,
    limits: In1[f32],
    tie: f32,
    shape: Shape,
    takers: Out2[i32],
    givers: Out1[i32],
    guesses: Out3[f32],
    count: Out1[i64],
) -> None:
    """List the candidates that a fresh neighbour may better, each with the best such neighbour's motion."""
    slot = 0
    for row in range(len(candidates)):
        taker, giver = i64(candidates[row]), -1
        for rank in range(table.shape[1]):
            other = i64(table[taker, rank])
            if (
                not fresh[other]
                or other == taker
                or (giver >= 0 and found.score[other] <= found.score[giver])
            ):
                continue
            if found.status[taker] != Status.OK:
                giver = other
            elif not trusted[taker] or _beats(found.score[other], found.score[taker], tie):
                x, y = _offset(places, other, taker)
                rivalled = not (trusted[taker] or np.isnan(found.rival[taker, 0]))
                if rivalled or not agree(found, other, found, taker, x, y, halves, limits):
                    giver = other
        if giver < 0:
            continue
        x, y = _offset(places, giver, taker)
        recentre(found.warps, giver, x, y, guesses, slot)
        box = footprint(guesses, slot, i64(places[taker, X]), i64(places[taker, Y]), halves)
        if not outside(box, shape, i64(-_BEYOND)):
            for column in range(4):
                takers[slot, column] = places[taker, column]
            givers[slot] = giver
            slot += 1
    count[0] = slot


@kernel
def take_motions(
    places: In2[i32],
    takers: In2[i32],
    givers: In1[i32],
    tried: Solution,
    halves: Halves,
    limits: In1[f32],
    tie: f32,
    scale: In1[f32],
    found: Solution,
    trusted: Out1[np.bool_],
    fresh: Out1[np.bool_],
) -> None:
    """Keep what is better. It is fresh, to be passed on, if it agrees with its giver or is sure by itself."""
    follows = np.empty(len(takers), np.bool_)
    for slot in range(len(takers)):
        x, y = _offset(places, i64(givers[slot]), i64(takers[slot, NUMBER]))
        follows[slot] = agree(found, i64(givers[slot]), tried, slot, x, y, halves, limits)
    for point in range(len(fresh)):
        fresh[point] = False
    for slot in range(len(takers)):
        point, new = i64(takers[slot, NUMBER]), tried.score[slot]
        old, status = found.score[point], found.status[point]
        if tried.status[slot] != Status.OK:
            # A neighbour's motion is also the better evidence for why a point is lost.
            if status == Status.LOW_SCORE or status == Status.NOT_CONVERGED:
                copy_row(tried, slot, found, point)
            continue
        # A tie goes to the neighbour, once: that is what settles a rival.
        settles = follows[slot] and not trusted[point] and not _beats(old, new, tie)
        vouched = trusted[givers[slot]] and follows[slot]
        settles = settles and (vouched or not np.isnan(found.rival[point, 0]))
        if status != Status.OK or _beats(new, old, tie) or settles:
            copy_row(tried, slot, found, point)
            fresh[point] = follows[slot] or is_sure(found, point, scale)
            trusted[point] = vouched or is_sure(found, point, scale)


def led_out(
    places: Places,
    table: NDArray[np.int32],
    lost: Rows,
    guides: Flags,
    found: Solution,
    halves: Halves,
    shape: Shape,
) -> Flags:
    """Which of the lost points the motion of the nearest guide takes out of the frame."""
    gone = np.empty(len(lost), np.bool_)
    lead_out(places, table, lost.astype(np.int32), guides, found, halves, shape, gone)
    return gone


def mark_gone(status: NDArray[np.uint8], rows: Rows) -> None:
    """Put such points at the edge, unless their own pixels say why they are lost."""
    status[rows[(status[rows] != Status.MISSING_PIXELS) & (status[rows] != Status.NO_TEXTURE)]] = Status.EDGE


@kernel
def lead_out(
    places: In2[i32],
    table: In2[i32],
    lost: In1[i32],
    guides: In1[np.bool_],
    found: Solution,
    halves: Halves,
    shape: Shape,
    gone: Out1[np.bool_],
) -> None:
    """The nearest guide is handed from neighbour to neighbour, in sweeps to and fro."""
    nearest, distances = np.empty(len(places), np.int32), np.empty(len(places), np.float32)
    for point in range(len(places)):
        nearest[point], distances[point] = point if guides[point] else -1, np.inf
    changed, backwards = True, False
    while changed:
        changed, backwards = False, not backwards
        for row in range(len(lost)):
            point = i64(lost[len(lost) - 1 - row if backwards else row])
            for rank in range(table.shape[1]):
                source = i64(nearest[table[point, rank]])
                x, y = _offset(places, max(source, 0), point)
                if source >= 0 and x * x + y * y < distances[point]:
                    nearest[point], distances[point], changed = source, x * x + y * y, True
    warp = np.empty((1, found.warps.shape[1], 2), np.float32)
    for row in range(len(lost)):
        point = i64(lost[row])
        gone[row] = False
        if nearest[point] >= 0:
            x, y = _offset(places, i64(nearest[point]), point)
            recentre(found.warps, i64(nearest[point]), x, y, warp, i64(0))
            box = footprint(warp, i64(0), i64(places[point, X]), i64(places[point, Y]), halves)
            gone[row] = outside(box, shape, i64(0))
