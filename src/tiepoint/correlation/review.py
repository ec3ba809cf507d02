"""The review of a frame in which some points are lost or doubtful. The host decides, and a device tries.

Doubts are settled from what is known, the cheapest first: trusted neighbours, a refinement of the rival peak,
the last frame, a wide search, and features. What is then still not trusted gets the status that says why.

It depends on nothing but the two pictures and where each point was last found, so a series can be resumed.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation import seeds
from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.glare import Glare
from tiepoint.correlation.growth import beats, lead_out, offer_motions, take_motions
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.record import Status
from tiepoint.correlation.retries import Attempt
from tiepoint.correlation.seeds import Rows
from tiepoint.correlation.settings import Settings
from tiepoint.correlation.solution import Solution, solution_from
from tiepoint.correlation.subsets import Subsets
from tiepoint.correlation.trust import Trust, evidence_scale
from tiepoint.correlation.warps import Warps
from tiepoint.devices.device import Device
from tiepoint.features.extractor import Extractor

# The last frame settles a rival if the point has moved no more than this many pixels since.
_STEADY = 2.0
# How many seeds are tried at once: from a wide search, and from features.
_WIDE_SEEDS, _FEATURE_SEEDS = 6, 48
_WIDE_SEARCH = 59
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
        self._had_rival = np.isfinite(found.rival[:, 0])
        self._glare = [Glare(picture, settings.halves) for picture in pictures]
        self._assess()

    def run(self, last_found: Callable[[], Warps], device: Device) -> Trust:
        """Settle what can be settled, and lose the rest."""
        self._grow(self._trust.trusted, self._nearby)
        if self._settings.solved_terms and len(rivalled := self._rivalled()):
            self._weigh_rivals(rivalled)
        if len(rivalled := self._rivalled()):
            self._follow_last_frame(rivalled, last_found())
        if self._settings.search and len(self._sought()):
            self._grow(self._trust.trusted, self._settings.search, self._sought())
            self._seed_with(lambda: self._search_widely(last_found()))
            self._seed_with(lambda: self._match_features(seeds.QUICK, device))
            if len(self._regions()) > self._trust.trusted.sum():
                self._seed_with(lambda: self._match_features(seeds.THOROUGH, device))
        self._give_verdicts()
        return self._trust

    def _assess(self) -> None:
        self._trust = Trust(self._settings, self._places, self._table, self._found)
        lost = np.flatnonzero(self._usable & ~self._trust.trusted)
        gone = self._led_out(lost, self._trust.trusted)
        self._unsettled: Rows = lost[~gone]
        self._gone: Rows = lost[gone]

    def _led_out(self, rows: Rows, guides: Flags) -> Flags:
        gone, limits = np.empty(len(rows), np.bool_), (self._settings.halves, self._shape)
        lead_out(self._places, self._table, rows.astype(np.int32), guides, self._found, *limits, gone)
        return gone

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
        """Those of them that have no trusted neighbour, and no match that stands undisputed."""
        rows = self._sought()
        rows = rows[(self._found.status[rows] != Status.OK) | self._trust.disputed[rows]]
        return _where(rows, ~self._trust.trusted[self._table[rows]].any(1))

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
        met = solved & (np.abs(tried.warps[:, 0] - found.warps[rows, 0]).max(1) < 0.5)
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

    def _seed_with(self, sow: Callable[[], tuple[Rows, Solution] | None]) -> None:
        for _ in range(_MOST_SEEDINGS):
            before = len(self._unsettled)
            if (sown := sow()) is None:
                return
            (rows, tried), found = sown, self._found
            better = (found.status[rows] != Status.OK) | beats(
                tried.score, found.score[rows], self._settings.tie
            )
            same = np.abs(tried.warps[:, 0] - found.warps[rows, 0]).max(1) < 0.5
            good = (tried.status == Status.OK) & np.isnan(tried.rival[:, 0]) & (better | same)
            if not good.any():
                return
            self._keep(rows, tried, good & better)
            givers = np.zeros(len(self._places), np.bool_)
            givers[rows[good]] = True
            self._assess()
            self._grow(givers, self._nearby)
            if len(self._unsettled) >= before:
                return

    def _search_widely(self, last: Warps) -> tuple[Rows, Solution] | None:
        rows = self._sought()
        if not len(rows := rows[~self._trust.trusted[self._table[rows]].any(1)]):
            return None
        rows = rows[seeds.spread_out(self._places[rows, :2], _WIDE_SEEDS)]
        return rows, self._try(rows, last[rows], max(_WIDE_SEARCH, self._settings.search))

    def _match_features(self, extractor: Extractor, device: Device) -> tuple[Rows, Solution] | None:
        """Features of the lost regions are sought in what the trusted points do not cover."""
        from scipy.spatial import KDTree

        if not len(rows := self._regions()):
            return None
        xy, trusted, half = (
            self._places[:, :2].astype(np.float64),
            self._trust.trusted,
            max(self._settings.halves),
        )
        lost = seeds.painted(xy[rows], max(2 * half, 32), self._pictures[0].pixels.shape)
        taken = seeds.painted(xy[trusted] + self._found.warps[trusted, 0], half / 2, self._shape)
        origins, motions = seeds.feature_motions(extractor, self._pictures, (lost, ~taken), device)
        if not len(origins):
            return None
        distances, nearest = KDTree(origins).query(xy[rows])
        order = np.argsort(distances, kind="stable")
        order = order[np.sort(np.unique(nearest[order], return_index=True)[1])]
        order = order[seeds.spread_out(xy[rows[order]], _FEATURE_SEEDS)]
        rows, nearest = rows[order], nearest[order]
        warps = np.zeros((len(rows), self._settings.terms, 2), np.float32)
        warps[:, :3] = motions[nearest]
        warps[:, 0] += np.einsum("ni,nij->nj", xy[rows] - origins[nearest], warps[:, 1:3])
        return rows, self._try(rows, warps, self._settings.search)

    def _stand_ins(self) -> Rows:
        """Points of a repeating pattern whose true match has left the frame, so that a rival had to win."""
        rows, trusted = np.flatnonzero(self._had_rival & self._trust.trusted), self._trust.trusted.copy()
        ends, reach = (
            self._places[rows, :2] + self._found.warps[rows, 0],
            np.add(self._settings.halves, 2 * self._settings.search),
        )
        rows = rows[((ends < reach) | (ends + reach > self._shape[::-1])).any(1)]
        trusted[rows] = False
        return _where(rows, self._led_out(rows, trusted)) if len(rows) else rows

    def _give_verdicts(self) -> None:
        status, rows = self._found.status, self._unsettled
        self._gone = np.concatenate([self._gone, self._stand_ins()])
        status[self._gone[status[self._gone] != Status.MISSING_PIXELS]] = Status.EDGE
        status[self._rivalled()] = Status.AMBIGUOUS
        status[rows[(status[rows] == Status.OK) & self._trust.disputed[rows]]] = Status.OUTLIER
        sigma, solved = self._found.sigma, status == Status.OK
        suspect = np.where(solved, (sigma >= _UNHARMED) | (sigma == 0), status != Status.MISSING_PIXELS)
        suspect[self._gone] = False
        rows = np.flatnonzero(self._usable & suspect)
        rows = rows[self._in_glare(rows, 0) | self._in_glare(rows, 1)]
        status[rows], self._trust.trusted[rows] = Status.SATURATED, False
