"""Tracking from one reference: search, refine, judge, and retry the lost from their neighbours."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.picture import Flags, Picture, count_in_boxes
from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import ON_RIM, SUMMIT, Settings
from tiepoint.correlation.subsets import Subsets, outside
from tiepoint.correlation.warps import Warps, footprints, recentred
from tiepoint.devices.call import Call
from tiepoint.devices.plans import checkout

Planes = Any
"""The `Planes` of the `cpu` or the `gpu` module."""

_NEIGHBOURS = 8
# A false match can pass `min_score`. Where points are being retried, those below this are retried too.
_TRUSTED_SCORE = 0.95
_BETTER_BY = 0.01
# Filled pixels reach this far into the samples, through the smoothing and the spline.
_FILLING_REACH = 2


class LoadedImage(NamedTuple):
    """An image on its device, and the pixels that it lacked."""

    planes: Planes
    missing: Flags | None


class Solution(NamedTuple):
    """Warps, and their (N,) scores and statuses."""

    warps: Warps
    score: NDArray[np.float32]
    status: NDArray[np.uint8]

    def put(self, rows: NDArray[np.intp], found: "Solution", kept: Any = slice(None)) -> None:
        """Replace some rows by those of `found`, or by the `kept` ones among them."""
        self.warps[..., rows[kept]] = found.warps[..., kept]
        self.score[rows[kept]], self.status[rows[kept]] = found.score[kept], found.status[kept]


def _kernels(call: Call) -> Any:
    if call.gpu is None:
        from tiepoint.correlation.cpu import correlator as on_cpu

        return on_cpu
    from tiepoint.correlation.gpu import correlator as on_gpu

    return on_gpu


def borrow_planes(call: Call, shape: tuple[int, int], settings: Settings) -> AbstractContextManager[Planes]:
    """Room on the call's device for one image, for a ``with`` block."""
    key = ("correlation", call.device, shape, settings.taps)
    return checkout(key, lambda: _kernels(call).Planes(call, shape, settings.taps))


def load_image(call: Call, planes: Planes, picture: Picture, settings: Settings) -> LoadedImage:
    """Put a picture into borrowed planes."""
    planes.load(call, picture.pixels, settings.spike)
    return LoadedImage(planes, picture.missing)


class Solver:
    """Tracks fixed points from one reference into any number of frames."""

    def __init__(
        self,
        call: Call,
        settings: Settings,
        reference: LoadedImage,
        xy: NDArray[np.float64],
        mask: Flags | None,
    ) -> None:
        self.xy, self._settings = xy, settings
        self.subsets = Subsets(xy, settings.subset, reference.planes.shape, mask, reference.missing)
        self._kernels = _kernels(call).Correlator(call, settings, reference.planes, self.subsets)

    def solve(self, frame: LoadedImage, guess: Warps, *, retry: bool = True) -> Solution:
        """The motion of each point. The guess and the result are polynomials about the points themselves."""
        subsets = self.subsets
        warps = recentred(guess, -subsets.fractions)
        usable = subsets.status == int(Status.OK)
        if 0 < (count := np.count_nonzero(usable)) == len(usable):
            found = self._attempt(frame, subsets.places, warps)
        else:
            found = Solution(warps.copy(), np.zeros(len(self.xy), np.float32), subsets.status.copy())
            if len(rows := np.flatnonzero(usable)):
                found.put(rows, self._attempt(frame, subsets.places[:, rows], warps[..., rows]))
        if retry and 0 < np.count_nonzero(found.status == int(Status.OK)) < count:
            self._retry(frame, found)
        return found._replace(warps=recentred(found.warps, subsets.fractions))

    def _attempt(self, frame: LoadedImage, places: NDArray[np.int32], warps: Warps) -> Solution:
        settings, shape = self._settings, frame.planes.shape
        if settings.search:
            warps, score, settled = self._search(frame, places, warps)
        if settings.solved_terms:
            places = self.subsets.clear_of_borders(
                places, footprints(warps, places[:2], settings.subset), shape
            )
            warps, score, settled = self._kernels.refine(frame.planes, places, warps)
        status = ~settled * np.uint8(Status.NOT_CONVERGED)
        status[score < settings.min_score] = Status.LOW_SCORE
        low, high = footprints(warps, places[:2], settings.subset)
        status[outside(low, high, shape)] = Status.EDGE
        status[score == 0] = Status.NO_TEXTURE
        if frame.missing is not None:
            reach = _FILLING_REACH if settings.solved_terms else 0
            touched = count_in_boxes(frame.missing, np.rint(low) - reach, np.rint(high) + reach)
            status[touched > 0] = Status.MISSING_PIXELS
        return Solution(warps, score, status)

    def _search(
        self, frame: LoadedImage, places: NDArray[np.int32], warps: Warps, again: bool = True
    ) -> tuple[Warps, NDArray[np.float32], Flags]:
        """The warps at the peaks of the correlation, their scores, and which are true peaks."""
        peaks = self._kernels.search(frame.planes, places, warps)
        warps, score, settled = np.concatenate([peaks[None, :2], warps[1:]]), peaks[2], peaks[3] == SUMMIT
        if again and not self._settings.solved_terms and not settled.all():
            # A peak on the rim lacks the neighbours that its fit needs.
            rows = np.flatnonzero((peaks[3] == ON_RIM) & (score >= self._settings.min_score))
            if len(rows):
                found = self._search(frame, places[:, rows], warps[..., rows], again=False)
                warps[..., rows], score[rows], settled[rows] = found
        return warps, score, settled

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.subsets.places[:2].T, balanced_tree=False)

    def _retry(self, frame: LoadedImage, found: Solution) -> None:
        """Spread solutions outwards: each round starts doubtful points from their best new neighbour."""
        places, fresh = self.subsets.places, found.status == Status.OK
        doubtful = (self.subsets.status == Status.OK) & ~(fresh & (found.score >= _TRUSTED_SCORE))
        rows = np.flatnonzero(doubtful)
        neighbours = self._tree.query(places[:2, rows].T, min(_NEIGHBOURS + 1, len(fresh)))[1]
        while fresh.any():
            offers = np.where(fresh[neighbours], found.score[neighbours], -np.inf)
            to_beat = np.where(found.status[rows] == Status.OK, found.score[rows] + _BETTER_BY, -np.inf)
            tried = np.flatnonzero(offers.max(1) > to_beat)
            if not len(tried):
                return
            takers, givers = rows[tried], neighbours[tried, offers[tried].argmax(1)]
            guess = recentred(found.warps[..., givers], places[:2, takers] - places[:2, givers])
            attempt = self._attempt(frame, places[:, takers], guess)
            led_out = outside(
                *footprints(guess, places[:2, takers], self._settings.subset), frame.planes.shape
            )
            attempt.status[led_out & (attempt.status != Status.OK)] = Status.EDGE
            better = (attempt.status == Status.OK) & (attempt.score > to_beat[tried])
            # A neighbour's motion is also the better evidence for why a point is lost.
            unexplained = np.isin(found.status[takers], (Status.LOW_SCORE, Status.NOT_CONVERGED))
            found.put(takers, attempt, better | unexplained)
            fresh[:] = False
            fresh[takers[better]] = True
