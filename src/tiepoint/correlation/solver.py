"""Tracking from one reference: what the CPU and the GPUs share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.glare import Glare
from tiepoint.correlation.growth import led_out, mark_gone
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.retries import Neighbours, retry_lost
from tiepoint.correlation.review import Review
from tiepoint.correlation.settings import DOUBTFUL, LOST, SOLVED, Settings
from tiepoint.correlation.shapes import warn_of_shape
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.subsets import Places, Subsets
from tiepoint.correlation.warps import Warps
from tiepoint.devices.call import Call, to_host
from tiepoint.devices.device import Array
from tiepoint.devices.plans import Plan

Tally = NDArray[np.int32]
"""Counts of a frame's points, which `settings` names."""
Columns = Sequence[Array]
"""The fields of `Tracks`, on the host or on the call's device."""


class Reference(NamedTuple):
    """A picture, and the points to track from it.

    Attributes:
        xy: (N, 2) C-contiguous float64, on the host or on the call's device. The results get a copy.
        subsets: None for the whole squares around `xy`, which the device places itself.
        guess: The motion to the first frame, about the points. None for no motion.
        base: (N, 3, 2): the motion that brought the points to this picture, if it is not the first.
    """

    picture: Picture
    xy: Array
    subsets: Subsets | None = None
    guess: Warps | None = None
    base: Warps | None = None


def masked_reference(
    settings: Settings, picture: Picture, xy: Array, mask: Flags | None, guess: Warps | None
) -> Reference:
    """A first reference, whose subsets leave out its masked and missing pixels."""
    if mask is None and picture.missing is None:
        return Reference(picture, xy, None, guess)
    return Reference(picture, xy, Subsets(to_host(xy), settings, picture, mask), guess)


class TrackingPlan(Plan, ABC):
    """A device's memory for a reference, a frame and some points."""

    settings: Settings
    neighbours: Neighbours | None = None

    @abstractmethod
    def solver(self, call: Call, reference: Reference) -> "Solver":
        """A solver that works in this memory, until another is made."""


class Solver(ABC):
    """Tracks fixed points from one reference through frames, each from where it was last found."""

    def __init__(self, call: Call, plan: TrackingPlan, reference: Reference) -> None:
        self._call, self._plan, self._settings, self._reference = call, plan, plan.settings, reference

    def solve(self, frame: Picture, *, retry: bool = True) -> tuple[Tracks, Tally]:
        """The motion to a frame, as the caller's kind of arrays."""
        columns, tally = self._track(frame)
        if self._settings.validate and (tally[LOST] or tally[DOUBTFUL]):
            found = self._solution()
            if tally[DOUBTFUL] or not self._have_only_left(found, frame):
                table = self._neighbours.table_with(np.arange(len(found.status)))
                known = ((self._reference.picture, frame), self._glare, self._subsets, table)
                review = Review(self._settings, *known, found, self._attempt)
                trust = review.run(cache(self._last_found), self._call.device)
                warn_of_shape(self._settings, self._subsets.places, table, found, trust)
            columns, tally = self._finish(found)
        elif retry and tally[SOLVED] and tally[LOST]:
            found, shape = self._solution(), frame.pixels.shape
            retry_lost(self._settings, shape, self._subsets, self._neighbours, found, self._attempt)
            columns, tally = self._finish(found)
        return Tracks(*map(self._call.give, columns)), tally

    def _have_only_left(self, found: Solution, frame: Picture) -> bool:
        """Whether all lost points have left the frame, as is usual. They then get that status."""
        solved, places = found.status == Status.OK, self._subsets.places
        lost = np.flatnonzero(~solved & (self._subsets.status == Status.OK))
        table, halves = self._neighbours.table_with(lost), self._settings.halves
        if gone := bool(led_out(places, table, lost, solved, found, halves, frame.pixels.shape).all()):
            mark_gone(found.status, lost)
        return gone

    @cached_property
    def _glare(self) -> Glare:
        return Glare(self._reference.picture, self._settings.halves)

    @cached_property
    def _subsets(self) -> Subsets:
        picture, xy, subsets, *_ = self._reference
        return subsets or Subsets(to_host(xy), self._settings, picture, None)

    @cached_property
    def _neighbours(self) -> Neighbours:
        known, places = self._plan.neighbours, self._subsets.places
        if known is None or not np.array_equal(known.places, places):
            known = self._plan.neighbours = Neighbours(places)
        return known

    @abstractmethod
    def _track(self, frame: Picture) -> tuple[Columns, Tally]:
        """Load a frame, start every point from its guess, `_attempt` it and `_finish`."""

    @abstractmethod
    def _solution(self) -> Solution:
        """What `_track` found, on the host."""

    @abstractmethod
    def _last_found(self) -> Warps:
        """The guesses that `_track` started from, on the host."""

    @abstractmethod
    def _attempt(self, places: Places, start: Solution, search: int) -> Solution:
        """Search, refine and judge some subsets in the loaded frame. `start` may be overwritten."""

    @abstractmethod
    def _finish(self, found: Solution) -> tuple[Columns, Tally]:
        """The results of a solution. Those of the solved points become their guess for the next frame."""
