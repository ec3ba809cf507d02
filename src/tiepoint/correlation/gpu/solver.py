"""Tracking on a GPU. A frame is one recording and one wait, and the points' state never leaves the device."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tiepoint.correlation.boxes import totals_of
from tiepoint.correlation.gpu import programs
from tiepoint.correlation.gpu.planes import Planes
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.settings import TALLIES, Settings
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.solver import Columns, Reference, Solver, Tally, TrackingPlan
from tiepoint.correlation.subsets import Places, whole_stencils
from tiepoint.correlation.warps import Shape
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Argument, Buffer, Field, Queue, Recording
from tiepoint.devices.sizes import ceil_div


class _DeviceSolution(NamedTuple):
    """The columns of a `Solution`."""

    warps: Buffer
    score: Buffer
    status: Buffer


@lru_cache(maxsize=16)
def _result_fields(count: int) -> list[Field]:
    """The fields of `Tracks`, end to end, as `finish_points` writes them."""
    xy = Field(0, np.float64, (count, 2))
    displacement = Field(xy.end, np.float64, (count, 2))
    gradient = Field(displacement.end, np.float32, (count, 2, 2))
    score = Field(gradient.end, np.float32, (count,))
    return [xy, displacement, gradient, score, Field(score.end, np.uint8, (count,))]


class GpuPlan(TrackingPlan):
    """The planes of both images, and a row of each other buffer for each point."""

    def __init__(self, call: Call, settings: Settings, reference: Shape, frame: Shape, capacity: int) -> None:
        self.settings, warp_bytes = settings, 8 * settings.terms
        # A packed triangle of floats for a subset, and one for its twin.
        self.factor_bytes = 4 * settings.basis_size * (settings.basis_size + 1)
        with call.queue() as queue:

            def rows(nbytes: int) -> Buffer:
                return self.reserve(queue.gpu, capacity * nbytes)

            self.reference, self.frame = (Planes(self, queue, one, settings) for one in (reference, frame))
            self.whole_stencils = self.constant(queue, whole_stencils(settings))
            self.places, self.fractions, self.usable = rows(16), rows(8), rows(1)
            self.guess, self.base = rows(warp_bytes), rows(24 if settings.update else 0)
            self.found, self.settled = _DeviceSolution(rows(warp_bytes), rows(4), rows(1)), rows(1)
            self.factors, self.results = rows(self.factor_bytes), rows(_result_fields(1)[-1].end)
            self.tally = self.reserve(queue.gpu, 4 * TALLIES)
            self.host_tally = queue.gpu.pinned(4 * TALLIES).view(np.int32)
        self._count = 0
        self._recordings: defaultdict[tuple[bool, ...], Recording] = defaultdict(Recording)

    def solver(self, call: Call, reference: Reference) -> Solver:
        return _GpuSolver(call, self, reference)

    def recording(self, count: int, steps: tuple[bool, ...]) -> Recording:
        """The recording of a frame with these optional steps. Only those for the latest count are kept."""
        if count != self._count:
            self._count = count
            self._recordings.clear()
        return self._recordings[steps]


class _GpuSolver(Solver):
    _plan: GpuPlan

    def __init__(self, call: Call, plan: GpuPlan, reference: Reference) -> None:
        super().__init__(call, plan, reference)
        self._count, self._stencils = len(reference.xy), plan.whole_stencils
        self._is_new, self._missing = True, None

    def _track(self, frame: Picture) -> tuple[Columns, Tally]:
        plan, (_, _, subsets, guess, base) = self._plan, self._reference
        with self._call.queue() as queue:
            if self._is_new:
                self._take_reference(queue)
            plan.frame.fill(queue, frame.pixels)
            self._missing = None if frame.missing is None else queue.borrow(totals_of(frame.missing))
            if self._missing is None and self._stencils is plan.whole_stencils:
                steps = (self._is_new, subsets is None, guess is None, base is None)
                queue.replay(plan.recording(self._count, steps), self._enqueue_frame)
            else:  # a recording can only use the plan's buffers
                self._enqueue_frame(queue)
            self._is_new, columns = False, self._export(queue)
        return columns, plan.host_tally.copy()

    def _take_reference(self, queue: Queue) -> None:
        plan, (picture, xy, subsets, guess, base) = self._plan, self._reference
        plan.reference.fill(queue, picture.pixels)
        queue.write(plan.results, xy)
        if guess is not None:
            queue.write(plan.guess, guess)
        if base is not None:
            queue.write(plan.base, base)
        if subsets is not None:
            queue.write(plan.places, subsets.places)
            queue.write(plan.fractions, subsets.fractions)
            queue.write(plan.usable, subsets.status)
            if len(subsets.stencils) > 2:
                self._stencils = queue.borrow(subsets.stencils)

    def _enqueue_frame(self, queue: Queue) -> None:
        plan, count = self._plan, self._count
        # Only the refinement needs the splines and the factors, so they are made beside the search.
        beside = queue.fork()
        plan.frame.filter(beside)
        queue.zero(plan.tally, 4 * TALLIES)
        if self._is_new:
            plan.reference.filter(beside)
            beside.zero(plan.factors, count * plan.factor_bytes)  # each is made when it is first needed
            if self._reference.guess is None:
                queue.zero(plan.guess, count * 8 * self._settings.terms)
            if self._reference.subsets is None:
                placed = (*plan.reference.shape, plan.places, plan.fractions, plan.usable, plan.tally)
                self._for_points(queue, "place_points", count, plan.results, *placed)
        self._for_points(queue, "start_points", count, plan.guess, plan.fractions, plan.usable, *plan.found)
        self._enqueue_search(queue, plan.places, plan.found, count)
        queue.join(beside)
        self._enqueue_refinement(queue, plan.places, plan.found, count)
        self._enqueue_judging(queue, plan.places, plan.found, count)
        self._enqueue_finish(queue)

    def _for_points(self, queue: Queue, kernel: str, count: int, *arguments: Argument) -> None:
        if count:
            program = programs.for_points(self._settings.subset, self._settings.terms)
            groups = ceil_div(count, programs.POINT_ITEMS)
            queue.launch(program, kernel, groups, programs.POINT_ITEMS, count, *arguments)

    def _enqueue_search(self, queue: Queue, places: Buffer, found: _DeviceSolution, count: int) -> None:
        settings, before, after = self._settings, self._plan.reference, self._plan.frame
        if count and settings.search:
            program = programs.for_search(settings.subset, settings.terms, 16 if settings.search < 8 else 32)
            images = (before.grey, after.grey, before.plane.pitch, *after.plane[1:], self._stencils)
            points = (places, *found, self._plan.settled, settings.search, settings.rim_score)
            queue.launch(program, "search_subsets", count, programs.SEARCH_ITEMS, *images, *points)

    def _enqueue_refinement(self, queue: Queue, places: Buffer, found: _DeviceSolution, count: int) -> None:
        settings, before, after = self._settings, self._plan.reference, self._plan.frame
        if count and settings.solved_terms:
            program = programs.for_refinement(settings.subset, settings.solved_terms, settings.terms)
            images = (before.spline, after.spline, *before.plane[1:], *after.plane[1:], self._stencils)
            points = (places, *found, self._plan.settled, settings.border, self._plan.factors)
            queue.launch(program, "refine_subsets", count, programs.REFINE_ITEMS, *images, *points)

    def _enqueue_judging(self, queue: Queue, places: Buffer, found: _DeviceSolution, count: int) -> None:
        plan, settings = self._plan, self._settings
        missing = (0, plan.tally) if self._missing is None else (1, self._missing)
        limits = (settings.min_score, *plan.frame.shape, *missing, settings.filling_reach)
        self._for_points(queue, "judge_points", count, places, *found, plan.settled, *limits)

    def _enqueue_finish(self, queue: Queue) -> None:
        plan, count, rebased = self._plan, self._count, int(self._reference.base is not None)
        known = (*plan.found, plan.fractions, plan.usable, rebased, plan.base, self._settings.update)
        self._for_points(queue, "finish_points", count, *known, plan.guess, plan.results, plan.tally)
        queue.download(plan.host_tally, plan.tally)

    def _export(self, queue: Queue) -> Columns:
        fields = _result_fields(self._count)
        if not queue.resident:
            return queue.read(self._plan.results, *fields)
        results = queue.allocate(nbytes := fields[-1].end)
        queue.copy(results, self._plan.results, nbytes)
        return queue.export(results, *fields)

    def _download(self, queue: Queue, found: _DeviceSolution, count: int) -> Solution:
        warps = queue.read(found.warps, Field(0, np.float32, (count, self._settings.terms, 2)))
        score = queue.read(found.score, Field(0, np.float32, (count,)))
        return Solution(warps[0], score[0], queue.read(found.status, Field(0, np.uint8, (count,)))[0])

    def _solution(self) -> Solution:
        with self._call.queue() as queue:
            return self._download(queue, self._plan.found, self._count)

    def _attempt(self, places: Places, start: Solution) -> Solution:
        with self._call.queue() as queue:
            listed, tried = queue.borrow(places), _DeviceSolution(*map(queue.borrow, start))
            for enqueue in (self._enqueue_search, self._enqueue_refinement, self._enqueue_judging):
                enqueue(queue, listed, tried, len(places))
            return self._download(queue, tried, len(places))

    def _finish(self, found: Solution) -> tuple[Columns, Tally]:
        with self._call.queue() as queue:
            for buffer, column in zip(self._plan.found, found, strict=True):
                queue.write(buffer, column)
            queue.zero(self._plan.tally, 4 * TALLIES)
            self._enqueue_finish(queue)
            columns = self._export(queue)
        return columns, self._plan.host_tally.copy()
