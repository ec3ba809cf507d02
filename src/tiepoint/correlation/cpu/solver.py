"""Tracking on the CPU."""

import numpy as np

from tiepoint.correlation.boxes import totals_of
from tiepoint.correlation.cpu.planes import Planes
from tiepoint.correlation.cpu.points import finish_points, judge_points, start_points
from tiepoint.correlation.cpu.refine import refine_subsets
from tiepoint.correlation.cpu.sampling import LANES
from tiepoint.correlation.cpu.search import search_subsets
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.settings import TALLIES, Settings
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.solver import Columns, Reference, Solver, Tally, TrackingPlan
from tiepoint.correlation.subsets import Places
from tiepoint.correlation.warps import Shape
from tiepoint.devices.call import Call
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.devices.sizes import round_up

_POINTS_PER_GRAIN = 16
_NO_BASE, _NONE_MISSING = np.zeros((0, 3, 2), np.float32), np.zeros((0, 0), np.int32)


class CpuPlan(Workspace, TrackingPlan):
    """The planes of both images, and a row of each other array for each point."""

    def __init__(self, settings: Settings, reference: Shape, frame: Shape, capacity: int) -> None:
        super().__init__()
        self.settings, warps = settings, (capacity, settings.terms, 2)
        self.reference = Planes(self, "reference", reference, settings)
        self.frame = Planes(self, "frame", frame, settings)
        self.guess, self.warps = (
            self.array("guess", warps, np.float32),
            self.array("warps", warps, np.float32),
        )
        self.settled = self.array("settled", capacity, np.bool_)
        # One for each subset and one for its twin.
        factors = (2 * capacity, settings.basis_size, settings.basis_size)
        self.factors = self.array("factors", factors, np.float32)

    def solver(self, call: Call, reference: Reference) -> Solver:
        return _CpuSolver(call, self, reference)


class _CpuSolver(Solver):
    _plan: CpuPlan

    def __init__(self, call: Call, plan: CpuPlan, reference: Reference) -> None:
        super().__init__(call, plan, reference)
        count, size, stencils = len(reference.xy), plan.settings.subset, self._subsets.stencils
        self._stencils = np.zeros((len(stencils), size, round_up(size, LANES)), np.uint8)
        self._stencils[..., :size] = stencils
        self._guess = plan.guess[:count]
        self._guess[:] = 0 if reference.guess is None else reference.guess
        plan.factors[: 2 * count, 0, 0] = 0  # a subset's factor is made when it is first refined
        plan.reference.load(reference.picture.pixels)

    def _track(self, frame: Picture) -> tuple[Columns, Tally]:
        plan, subsets, count = self._plan, self._subsets, len(self._guess)
        plan.frame.load(frame.pixels)
        self._missing = _NONE_MISSING if frame.missing is None else totals_of(frame.missing)
        self._found = Solution(plan.warps[:count], np.empty(count, np.float32), np.empty(count, np.uint8))
        start_points(self._guess, subsets.fractions, subsets.status, self._found)
        return self._finish(self._attempt(subsets.places, self._found))

    def _solution(self) -> Solution:
        return self._found

    def _attempt(self, places: Places, start: Solution) -> Solution:
        plan, settings, before, after = self._plan, self._settings, self._plan.reference, self._plan.frame
        shared = (tuple(before.plane), tuple(after.plane), self._stencils, places, start, plan.settled)
        if settings.search:
            searching = (before.grey, after.grey, *shared, settings.search, settings.rim_score)
            in_parallel(search_subsets, len(places), *searching, grain=_POINTS_PER_GRAIN)
        if settings.solved_terms:
            refining = (before.spline, after.spline, *shared, settings.border, plan.factors)
            in_parallel(refine_subsets, len(places), *refining, grain=_POINTS_PER_GRAIN)
        limits = (
            settings.subset // 2,
            settings.min_score,
            after.shape,
            self._missing,
            settings.filling_reach,
        )
        judge_points(places, plan.settled, *limits, start)
        return start

    def _finish(self, found: Solution) -> tuple[Columns, Tally]:
        subsets, count, base = self._subsets, len(self._guess), self._reference.base
        displacement, gradient = np.empty((count, 2)), np.empty((count, 2, 2), np.float32)
        tally = np.zeros(TALLIES, np.int32)
        known = (subsets.fractions, subsets.status, _NO_BASE if base is None else base, self._settings.update)
        finish_points(found, *known, self._guess, displacement, gradient, tally)
        return (self._reference.xy.copy(), displacement, gradient, found.score, found.status), tally
