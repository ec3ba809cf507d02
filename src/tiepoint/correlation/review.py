"""The review of a frame in which some points are lost or doubtful. The host decides, and a device tries.

Doubts are settled from what is known, the cheapest first: trusted neighbours, a refinement of the rival peak,
the last frame, a wide search, and features. What is then still not trusted gets the status that says why.

It depends on nothing but the two pictures and where each point was last found, so a series can be resumed.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.glare import Glare
from tiepoint.correlation.growth import beats, led_out, mark_gone, offer_motions, take_motions
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.record import Status
from tiepoint.correlation.retries import Attempt
from tiepoint.correlation.seeds import Seeds, from_features, spread_out
from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solution import Solution, solution_from
from tiepoint.correlation.straddlers import straddlers
from tiepoint.correlation.subsets import Rows, Subsets
from tiepoint.correlation.trust import Trust, evidence_scale
from tiepoint.correlation.warps import Warps
from tiepoint.devices.device import Device

# The last frame settles a rival if the point has moved no more than this many pixels since.
_STEADY = 2.0
_SAME_PEAK = 0.5
# So many points at once are sought this far, and at last that far. Both fill a GPU's tiles of offsets.
_WIDE_SEEDS, _WIDE_SEARCH, _WIDEST_SEARCH = 6, 60, 240
# Seeding goes on while it finds something, up to so many times.
_MOST_SEEDINGS = 8
# Glare has done no harm to a match whose standard error is below this many pixels.
_UNHARMED = 0.04
_USUAL_SUBSETS = 256


def _where(rows: Rows, flags: Flags) -> Rows:
    return rows[flags]


class Review:
    """Works on a solution in place."""

    def __init__(
        self,
        settings: Settings,
        pictures: tuple[Picture, Picture],
        reference_glare: Glare,
        subsets: Subsets,
        table: NDArray[np.int32],
        found: Solution,
        attempt: Attempt,
    ) -> None:
        self._settings, self._pictures, self._table, self._found = settings, pictures, table, found
        self._places, self._usable, self._attempt = subsets.places, subsets.status == Status.OK, attempt
        self._shape = pictures[1].pixels.shape
        # "peak" has nothing but its search.
        self._nearby = 0 if settings.solved_terms else 2
        self._had_rival, self._sown = np.isfinite(found.rival[:, 0]), np.zeros(len(table), np.bool_)
        self._glare = reference_glare, Glare(pictures[1], settings.halves)
        self._assess()

    def run(self, last_found: Callable[[], Warps], device: Device) -> Trust:
        """Settle what can be settled, and lose the rest."""
        self._grow(self._trust.trusted, self._nearby)
        if self._settings.solved_terms and len(rivalled := self._rivalled()):
            self._weigh_rivals(rivalled)
        if len(rivalled := self._rivalled()):
            self._follow_last_frame(rivalled, last_found())
        if (search := self._settings.search) and len(sought := self._sought()):
            self._grow(self._trust.trusted, search, sought)
            self._seed_with(lambda: self._far_apart(last_found()), max(_WIDE_SEARCH, search))
            self._seed_with(lambda: self._featured(False, device), search)
            # The dearest means are for a frame that is mostly lost.
            if len(self._regions()) > self._trust.trusted.sum():
                self._seed_with(lambda: self._featured(True, device), search)
            if len(self._regions()) > self._trust.trusted.sum():
                self._seed_with(lambda: self._far_apart(last_found()), min(_WIDEST_SEARCH, max(self._shape)))
        self._give_verdicts()
        return self._trust

    def _assess(self) -> None:
        self._trust = Trust(self._settings, self._places, self._table, self._found, self._sown)
        lost = np.flatnonzero(self._usable & ~self._trust.trusted)
        gone = self._led_out(lost, self._trust.trusted)
        self._unsettled: Rows = lost[~gone]
        self._gone: Rows = lost[gone]

    def _led_out(self, rows: Rows, guides: Flags) -> Flags:
        return led_out(
            self._places, self._table, rows, guides, self._found, self._settings.halves, self._shape
        )

    def _rivalled(self) -> Rows:
        rows = self._unsettled
        return _where(rows, (self._found.status[rows] == Status.OK) & np.isfinite(self._found.rival[rows, 0]))

    def _sought(self) -> Rows:
        """The points that may be somewhere else in the frame."""
        rows = self._unsettled
        rows = rows[self._found.status[rows] != Status.MISSING_PIXELS]
        return _where(rows, ~self._in_glare(rows, 0))

    def _in_glare(self, rows: Rows, frame: int) -> Flags:
        """In the reference, which is frame 0, or where they were tried in frame 1."""
        if not len(rows):
            return np.zeros(0, np.bool_)
        usual = np.flatnonzero(self._usable)
        usual = usual[:: len(usual) // _USUAL_SUBSETS + 1]
        centres = (self._places[one, :2] + frame * self._found.warps[one, 0] for one in (rows, usual))
        return self._glare[frame].covers(*centres)

    def _regions(self) -> Rows:
        """The sought points that have no trusted neighbour, and no match that stands undisputed."""
        rows = self._sought()
        return self._apart(rows[(self._found.status[rows] != Status.OK) | self._trust.disputed[rows]])

    def _apart(self, rows: Rows) -> Rows:
        return rows[np.flatnonzero(~self._trust.trusted[self._table[rows]].any(1))]

    def _try(self, rows: Rows, warps: Warps, search: int) -> Solution:
        return self._attempt(self._places[rows], solution_from(np.ascontiguousarray(warps)), search)

    def _keep(self, rows: Rows, tried: Solution, kept: Flags) -> None:
        for column, new in zip(self._found, tried, strict=True):
            column[rows[kept]] = new[kept]

    def _grow(self, givers: Flags, search: int, among: Rows | None = None) -> None:
        """Spread the motions of some points outwards. Only the first ring of their neighbours searches."""
        settings, found, count = self._settings, self._found, np.zeros(1, np.int64)
        # A point that no neighbour agrees with gives way to them in a tie, however well it scores.
        fresh, trusted, changed = givers.copy(), self._trust.trusted & self._trust.joined, False
        open_to_change = np.flatnonzero(self._usable & (self._trust.disputed | ~trusted))
        rows = (open_to_change if among is None else among).astype(np.int32)
        takers, sources = np.empty((len(fresh), 4), np.int32), np.empty(len(fresh), np.int32)
        guesses = np.empty(found.warps.shape, np.float32)
        rules = (settings.halves, self._trust.limits, settings.tie)
        while fresh.any():
            offered = (self._shape, takers, sources, guesses, count)
            offer_motions(self._places, self._table, rows, fresh, trusted, found, *rules, *offered)
            if not (size := count[0]):
                break
            tried = self._attempt(takers[:size], solution_from(guesses[:size]), search)
            kept = (evidence_scale(settings), found, trusted, fresh)
            take_motions(self._places, takers[:size], sources[:size], tried, *rules, *kept)
            fresh &= np.isnan(found.rival[:, 0])
            changed, search = changed or bool((tried.status == Status.OK).any()), self._nearby
            rows = open_to_change.astype(np.int32)
        if changed:
            self._assess()

    def _weigh_rivals(self, rows: Rows) -> None:
        """Refine each rival. Where one of the two is clearly the better, or they meet, the doubt is over."""
        found, warps, tie = self._found, self._found.warps[rows], self._settings.tie
        warps[:, 0] = found.rival[rows]
        tried, own = self._try(rows, warps, self._nearby), found.score[rows]
        solved = tried.status == Status.OK
        met = solved & (np.abs(tried.warps[:, 0] - found.warps[rows, 0]).max(1) < _SAME_PEAK)
        beaten = beats(own, tried.score, tie) & (tried.status != Status.EDGE)
        found.rival[rows[met | beaten]] = np.nan
        self._keep(rows, tried, solved & beats(tried.score, own, tie))
        self._assess()
        self._grow(self._trust.trusted, self._nearby)

    def _follow_last_frame(self, rows: Rows, last: Warps) -> None:
        """A point that was found before, or was given a guess, has one that is not exactly zero."""
        if len(rows := rows[last[rows].any((1, 2))]):
            tried = self._try(rows, last[rows], self._nearby)
            steady = np.abs(tried.warps[:, 0] - last[rows, 0]).max(1) <= _STEADY
            tied = ~beats(self._found.score[rows], tried.score, self._settings.tie)
            tried.rival[:] = np.nan
            self._keep(rows, tried, (tried.status == Status.OK) & steady & tied)
            self._assess()
            self._grow(self._trust.trusted, self._nearby)

    def _seed_with(self, sow: Callable[[], Seeds], search: int) -> None:
        """Try seeds, and let them grow. Whatever is not trusted then is undone: chance has had many tries."""
        found = self._found
        for _ in range(_MOST_SEEDINGS):
            rows, warps = sow()
            if not len(rows):
                return
            tried, earlier = self._try(rows, warps, search), self._trust.trusted
            better = beats(tried.score, found.score[rows], self._settings.tie) | (
                found.status[rows] != Status.OK
            )
            same = np.abs(tried.warps[:, 0] - found.warps[rows, 0]).max(1) < _SAME_PEAK
            good = (tried.status == Status.OK) & np.isnan(tried.rival[:, 0]) & (better | same)
            if not good.any():
                return
            before, givers = [column.copy() for column in found], np.zeros(len(earlier), np.bool_)
            givers[rows[good]], self._sown[~earlier] = True, True
            self._keep(rows, tried, good & better)
            self._assess()
            self._grow(givers, self._nearby)
            undone = np.flatnonzero(~self._trust.trusted)
            for column, old in zip(found, before, strict=True):
                column[undone] = old[undone]
            self._assess()
            if self._trust.trusted.sum() <= earlier.sum():
                return

    def _far_apart(self, last: Warps) -> Seeds:
        """A few of the points that have no trusted neighbour, from where they were last found."""
        rows = self._apart(self._sought())
        rows = rows[spread_out(self._places[rows, :2], _WIDE_SEEDS)]
        return rows, last[rows]

    def _featured(self, thorough: bool, device: Device) -> Seeds:
        known = (self._places, self._regions(), self._trust.trusted, self._found.warps)
        return from_features(self._pictures, *known, max(self._settings.halves), thorough, device)

    def _stand_ins(self) -> Rows:
        """Points of a repeating pattern whose true match has left the frame, so that a rival had to win."""
        rows, trusted = np.flatnonzero(self._had_rival & self._trust.trusted), self._trust.trusted.copy()
        ends = self._places[rows, :2] + self._found.warps[rows, 0]
        reach = np.add(self._settings.halves, 2 * self._settings.search)
        rows = rows[((ends < reach) | (ends + reach > self._shape[::-1])).any(1)]
        trusted[rows] = False
        return _where(rows, self._led_out(rows, trusted)) if len(rows) else rows

    def _give_verdicts(self) -> None:
        status, rows = self._found.status, self._unsettled
        self._gone = np.concatenate([self._gone, self._stand_ins()])
        mark_gone(status, self._gone)
        status[self._rivalled()] = Status.AMBIGUOUS
        status[rows[(status[rows] == Status.OK) & self._trust.disputed[rows]]] = Status.OUTLIER
        sigma, solved = self._found.sigma, status == Status.OK
        suspect = np.where(solved, (sigma >= _UNHARMED) | (sigma == 0), status != Status.MISSING_PIXELS)
        suspect[self._gone] = False
        rows = np.flatnonzero(self._usable & suspect)
        rows = rows[self._in_glare(rows, 0) | self._in_glare(rows, 1)]
        status[rows] = Status.SATURATED
        self._trust.trusted &= status == Status.OK
        rows = straddlers(self._settings, self._places, self._found, self._trust.trusted)
        status[rows], self._trust.trusted[rows] = Status.OUTLIER, False
