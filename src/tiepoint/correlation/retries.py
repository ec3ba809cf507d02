"""Retrying lost points from their neighbours. The host picks each round's points; a device tries them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import NUMBER, TRUSTED_SCORE, Halves, Settings, X, Y
from tiepoint.correlation.solution import Solution, copy_row, solution_from
from tiepoint.correlation.subsets import Places, Subsets
from tiepoint.correlation.warps import Shape, footprint, outside, recentre
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2, Out3

Attempt = Callable[[Places, Solution, int], Solution]
"""Searches so many pixels for some subsets from their start, and refines and judges them."""

_NEIGHBOURS = 8
_BETTER_BY = 0.01


class Neighbours:
    """The nearest subsets to each of some, itself included. They are looked up as they are needed."""

    def __init__(self, places: Places) -> None:
        from scipy.spatial import KDTree

        self.places, self._tree = places, KDTree(places[:, :2], balanced_tree=False)
        self._table = np.full((len(places), min(_NEIGHBOURS + 1, len(places))), -1, np.int32)

    def table_with(self, rows: NDArray[np.integer]) -> NDArray[np.int32]:
        """A row of numbers for each subset, of which at least these are filled in."""
        if len(new := rows[self._table[rows, 0] < 0]):
            nearest = self._tree.query(self.places[new, :2], self._table.shape[1])[1]
            self._table[new] = np.reshape(nearest, (len(new), -1))
        return self._table


def retry_lost(
    settings: Settings,
    shape: Shape,
    subsets: Subsets,
    neighbours: Neighbours,
    found: Solution,
    attempt: Attempt,
) -> None:
    """Spread solutions outwards: each round starts doubtful points from their best newly solved neighbour."""
    count, total = np.zeros(1, np.int64), len(subsets.places)
    rows, fresh = np.empty(total, np.int32), np.empty(total, np.bool_)
    list_doubtful(subsets.status, found, fresh, rows, count)
    rows = rows[: count[0]]
    table, halves = neighbours.table_with(rows), settings.halves
    places, led_out = np.empty((len(rows), 4), np.int32), np.empty(len(rows), np.bool_)
    while True:
        start = solution_from(np.empty((len(rows), settings.terms, 2), np.float32))
        offer_guesses(
            subsets.places, table, rows, fresh, found, halves, shape, places, start.warps, led_out, count
        )
        if not (takers := count[0]):
            return
        tried = attempt(places[:takers], Solution(*(column[:takers] for column in start)), settings.search)
        keep_better(places[:takers], led_out, tried, found, fresh)


@kernel
def list_doubtful(
    usable: In1[u8], found: Solution, fresh: Out1[np.bool_], rows: Out1[i32], count: Out1[i64]
) -> None:
    for point in range(len(usable)):
        fresh[point] = found.status[point] == Status.OK
        if usable[point] == Status.OK and not (fresh[point] and found.score[point] >= f32(TRUSTED_SCORE)):
            rows[count[0]] = point
            count[0] += 1


@helper
def _to_beat(found: Solution, point: int) -> Any:
    return found.score[point] + f32(_BETTER_BY) if found.status[point] == Status.OK else f32(-np.inf)


@kernel
def offer_guesses(
    places: In2[i32],
    neighbours: In2[i32],
    doubtful: In1[i32],
    fresh: In1[np.bool_],
    found: Solution,
    halves: Halves,
    shape: Shape,
    takers: Out2[i32],
    guesses: Out3[f32],
    led_out: Out1[np.bool_],
    count: Out1[i64],
) -> None:
    """List the points that a fresh neighbour outscores, with its motion and whether that leaves the frame."""
    slot = 0
    for row in range(len(doubtful)):
        taker, giver = i64(doubtful[row]), -1
        best = _to_beat(found, taker)
        for rank in range(neighbours.shape[1]):
            other = i64(neighbours[taker, rank])
            if fresh[other] and found.score[other] > best:
                best, giver = found.score[other], other
        if giver < 0:
            continue
        for column in range(4):
            takers[slot, column] = places[taker, column]
        x, y = i64(places[taker, X]), i64(places[taker, Y])
        recentre(found.warps, giver, x - places[giver, X], y - places[giver, Y], guesses, slot)
        led_out[slot] = outside(footprint(guesses, slot, x, y, halves), shape, i64(0))
        slot += 1
    count[0] = slot


@kernel
def keep_better(
    takers: In2[i32], led_out: In1[np.bool_], tried: Solution, found: Solution, fresh: Out1[np.bool_]
) -> None:
    for point in range(len(fresh)):
        fresh[point] = False
    for slot in range(len(takers)):
        point, solved = i64(takers[slot, NUMBER]), tried.status[slot] == Status.OK
        fresh[point] = solved and tried.score[slot] > _to_beat(found, point)
        # A neighbour's motion is also the better evidence for why a point is lost.
        unexplained = found.status[point] == Status.LOW_SCORE or found.status[point] == Status.NOT_CONVERGED
        if not (fresh[point] or unexplained):
            continue
        copy_row(tried, slot, found, point)
        if led_out[slot] and not solved:
            found.status[point] = Status.EDGE
