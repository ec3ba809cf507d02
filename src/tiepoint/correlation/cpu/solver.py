"""Tracking on the CPU."""

import numpy as np

from tiepoint.correlation.boxes import totals_of
from tiepoint.correlation.cpu.planes import Planes
from tiepoint.correlation.cpu.points import finish_points, judge_points, start_points
from tiepoint.correlation.cpu.refine import refine_subsets
from tiepoint.correlation.cpu.sampling import LANES
from tiepoint.correlation.cpu.screening import claim_cells, screen_points
from tiepoint.correlation.cpu.search import search_subsets
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.settings import DOUBTFUL, TALLIES, Settings, cells_of, noise_area
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.solver import Columns, Reference, Solver, Tally, TrackingPlan
from tiepoint.correlation.subsets import Places
from tiepoint.correlation.warps import Shape, Warps
from tiepoint.devices.call import Call
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace
from tiepoint.devices.sizes import round_up

_POINTS_PER_GRAIN, _SCREENED_PER_GRAIN = 16, 1024
_NO_BASE, _NONE_MISSING = np.zeros((0, 3, 2), np.float32), np.zeros((0, 0), np.int32)


class CpuPlan(Workspace, TrackingPlan):
    """The planes of both images, and a row of each other array for each point."""

    def __init__(self, settings: Settings, reference: Shape, frame: Shape, capacity: int) -> None:
        super().__init__()
        self.settings, warps = settings, (capacity, settings.terms, 2)
        self.reference = Planes(self, "reference", reference, settings)
        self.frame = Planes(self, "frame", frame, settings)
        self.guess, self.last, self.warps = (
            self.array(name, warps, np.float32) for name in ("guess", "last", "warps")
        )
        self.sigma = self.array("sigma", capacity, np.float32)
        self.rival = self.array("rival", (capacity, 2), np.float32)
        self.cell_side, *cells = cells_of(settings, reference, capacity)
        self.cells = self.array("cells", (cells[0], cells[1]) if settings.validate else (0, 0), np.int32)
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
        count, (width, height), stencils = len(reference.xy), plan.settings.sides, self._subsets.stencils
        self._stencils = np.zeros((len(stencils), height, round_up(width, LANES)), np.uint8)
        self._stencils[..., :width] = stencils
        self._guess, self._last = plan.guess[:count], plan.last[:count]
        self._guess[:] = 0 if reference.guess is None else reference.guess
        plan.factors[: 2 * count, 0, 0] = 0  # a subset's factor is made when it is first refined
        plan.reference.load(reference.picture.pixels)
        if plan.settings.validate:
            plan.cells[:] = 0
            claim_cells(self._subsets.places, self._subsets.status, plan.cell_side, plan.cells)

    def _track(self, frame: Picture) -> tuple[Columns, Tally]:
        plan, subsets, count = self._plan, self._subsets, len(self._guess)
        plan.frame.load(frame.pixels)
        self._missing = _NONE_MISSING if frame.missing is None else totals_of(frame.missing)
        score, status = np.empty(count, np.float32), np.empty(count, np.uint8)
        self._found = Solution(plan.warps[:count], score, status, plan.sigma[:count], plan.rival[:count])
        self._guess, self._last = self._last, self._guess
        start_points(self._last, subsets.fractions, subsets.status, self._found)
        columns, tally = self._finish(self._attempt(subsets.places, self._found, self._settings.search))
        if self._settings.validate:
            tally[DOUBTFUL] = self._count_doubtful()
        return columns, tally

    def _count_doubtful(self) -> int:
        plan, places, limits = (
            self._plan,
            self._subsets.places,
            np.array([*self._settings.screening, np.inf], np.float32),
        )
        doubtful = np.empty(len(places), np.bool_)
        screening = (places, self._found, plan.cell_side, plan.cells, self._settings.halves, limits, doubtful)
        in_parallel(screen_points, len(places), *screening, grain=_SCREENED_PER_GRAIN)
        return int(np.count_nonzero(doubtful))

    def _last_found(self) -> Warps:
        return self._last

    def _solution(self) -> Solution:
        return self._found

    def _attempt(self, places: Places, start: Solution, search: int) -> Solution:
        plan, settings, before, after = self._plan, self._settings, self._plan.reference, self._plan.frame
        shared = (
            tuple(before.plane),
            tuple(after.plane),
            self._stencils,
            places,
            start,
            plan.settled,
            settings.halves,
        )
        if search:
            searching = (before.grey, after.grey, *shared, search, settings.rim_score, settings.rival_margin)
            in_parallel(search_subsets, len(places), *searching, grain=_POINTS_PER_GRAIN)
        if settings.solved_terms:
            noise = (noise_area(settings.smooth), settings.smooth)
            refining = (before.spline, after.spline, *shared, settings.border, *noise, plan.factors)
            in_parallel(refine_subsets, len(places), *refining, grain=_POINTS_PER_GRAIN)
        limits = (settings.halves, settings.min_score, after.shape, self._missing, settings.filling_reach)
        judge_points(places, plan.settled, *limits, start)
        return start

    def _finish(self, found: Solution) -> tuple[Columns, Tally]:
        subsets, count, base = self._subsets, len(self._guess), self._reference.base
        displacement, gradient = np.empty((count, 2)), np.empty((count, 2, 2), np.float32)
        sigma, tally = np.empty(count, np.float32), np.zeros(TALLIES, np.int32)
        known = (subsets.fractions, subsets.status, _NO_BASE if base is None else base, self._settings.update)
        finish_points(found, *known, self._last, self._guess, displacement, gradient, sigma, tally)
        return (self._reference.xy.copy(), displacement, gradient, found.score, found.status, sigma), tally
