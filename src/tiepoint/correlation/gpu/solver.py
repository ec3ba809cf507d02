"""Tracking on a GPU. A frame is one recording and one wait, and the points' state never leaves the device."""

from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tiepoint.correlation.boxes import totals_of
from tiepoint.correlation.gpu import programs
from tiepoint.correlation.gpu.planes import Planes
from tiepoint.correlation.picture import Picture
from tiepoint.correlation.settings import TALLIES, Settings, cells_of, noise_area
from tiepoint.correlation.solution import Solution
from tiepoint.correlation.solver import Columns, Reference, Solver, Tally, TrackingPlan
from tiepoint.correlation.subsets import Places, whole_stencils
from tiepoint.correlation.warps import Shape, Warps
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Argument, Buffer, Field, Input, Queue, Recording
from tiepoint.devices.sizes import ceil_div


class _DeviceSolution(NamedTuple):
    """The columns of a `Solution`."""

    warps: Buffer
    score: Buffer
    status: Buffer
    sigma: Buffer
    rival: Buffer


@lru_cache(maxsize=16)
def _result_fields(count: int) -> list[Field]:
    """The fields of `Tracks`, as `finish_points` writes them: end to end, with the status last."""
    xy = Field(0, np.float64, (count, 2))
    displacement = Field(xy.end, np.float64, (count, 2))
    gradient = Field(displacement.end, np.float32, (count, 2, 2))
    score = Field(gradient.end, np.float32, (count,))
    sigma = Field(score.end, np.float32, (count,))
    return [xy, displacement, gradient, score, Field(sigma.end, np.uint8, (count,)), sigma]


def _solution_fields(count: int, terms: int) -> list[Field]:
    """The columns of a `Solution` in one buffer, laid out in the same way."""
    warps = Field(0, np.float32, (count, terms, 2))
    score = Field(warps.end, np.float32, (count,))
    sigma = Field(score.end, np.float32, (count,))
    rival = Field(sigma.end, np.float32, (count, 2))
    return [warps, score, Field(rival.end, np.uint8, (count,)), sigma, rival]


_RESULT_BYTES = max(field.end for field in _result_fields(1))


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
            self.found = _DeviceSolution(rows(warp_bytes), rows(4), rows(1), rows(4), rows(8))
            self.last, self.settled = rows(warp_bytes), rows(1)
            self.cell_layout = cells_of(settings, reference, capacity)
            self.cell_bytes = 4 * self.cell_layout[1] * self.cell_layout[2]
            self.cells = self.reserve(queue.gpu, self.cell_bytes if settings.validate else 0)
            self.factors, self.results = rows(self.factor_bytes), rows(_RESULT_BYTES)
            self.tally = self.reserve(queue.gpu, 4 * TALLIES)
            self.host_tally = queue.gpu.pinned(4 * TALLIES).view(np.int32)
        self._count = 0
        self._recordings: defaultdict[Hashable, Recording] = defaultdict(Recording)

    def solver(self, call: Call, reference: Reference) -> Solver:
        return _GpuSolver(call, self, reference)

    def recording(self, count: int, steps: Hashable) -> Recording:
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
            inputs = self._reference_inputs(queue) if self._is_new else []
            inputs.append(plan.frame.input_for(plan, queue, frame.pixels))
            self._missing = None if frame.missing is None else queue.borrow(totals_of(frame.missing))
            if self._missing is None and self._stencils is plan.whole_stencils:
                steps = self._is_new, subsets is None, guess is None, base is None
                forms = plan.reference.pixel_bytes, plan.frame.pixel_bytes, queue.resident
                recording = plan.recording(self._count, (steps, forms))
            else:  # a recording can only use the plan's buffers, so this one is not used again
                recording = Recording()
            results = queue.replay(recording, self._enqueue_frame, inputs, self._count * _RESULT_BYTES)
            self._is_new, columns = False, queue.export(results, *_result_fields(self._count))
        return columns, plan.host_tally.copy()

    def _reference_inputs(self, queue: Queue) -> list[Input]:
        plan, (picture, xy, subsets, guess, base) = self._plan, self._reference
        arrays = [(plan.results, xy), (plan.guess, guess), (plan.base, base)]
        if subsets is not None:
            arrays += (
                (plan.places, subsets.places),
                (plan.fractions, subsets.fractions),
                (plan.usable, subsets.status),
            )
            if len(subsets.stencils) > 2:
                self._stencils = queue.borrow(subsets.stencils)
        given = [(buffer, array, 0) for buffer, array in arrays if array is not None]
        return [plan.reference.input_for(plan, queue, picture.pixels), *given]

    def _enqueue_frame(self, queue: Queue) -> Buffer:
        plan, count, settings = self._plan, self._count, self._settings
        filling = queue.fork()
        plan.frame.fill(filling)
        if self._is_new:
            plan.reference.fill(queue)
        if self._is_new and self._reference.subsets is None:
            placed = (*plan.reference.shape, plan.places, plan.fractions, plan.usable)
            self._for_points(queue, "place_points", count, plan.results, *placed)
        queue.join(filling)
        # The search needs no splines, factors, cells or tally, so they are made beside it.
        beside = queue.fork()
        plan.frame.filter(beside)
        beside.zero(plan.tally, 4 * TALLIES)
        if self._is_new:
            plan.reference.filter(beside)
            beside.zero(plan.factors, count * plan.factor_bytes)  # each is made when it is first needed
            if self._reference.guess is None:
                queue.zero(plan.guess, count * 8 * settings.terms)
            if settings.validate:
                beside.zero(plan.cells, plan.cell_bytes)
                side, _, columns = plan.cell_layout
                self._for_points(
                    beside, "claim_cells", count, plan.places, plan.usable, side, columns, plan.cells
                )
        starting = (plan.guess, plan.fractions, plan.usable, plan.last)
        self._for_points(queue, "start_points", count, *starting, *plan.found)
        self._enqueue_search(queue, plan.places, plan.found, count, settings.search)
        queue.join(beside)
        self._enqueue_refinement(queue, plan.places, plan.found, count)
        self._enqueue_judging(queue, plan.places, plan.found, count)
        if settings.validate:
            screening = (*plan.cell_layout, plan.cells, *settings.screening, plan.tally)
            self._for_points(queue, "screen_points", count, plan.places, *plan.found, *screening)
        self._enqueue_finish(queue)
        return plan.results

    def _for_points(self, queue: Queue, kernel: str, count: int, *arguments: Argument) -> None:
        if count:
            program = programs.for_points(self._settings.sides, self._settings.terms)
            groups = ceil_div(count, programs.POINT_ITEMS)
            queue.launch(program, kernel, groups, programs.POINT_ITEMS, count, *arguments)

    def _enqueue_search(
        self, queue: Queue, places: Buffer, found: _DeviceSolution, count: int, search: int
    ) -> None:
        settings, before, after = self._settings, self._plan.reference, self._plan.frame
        if count and search:
            program = programs.for_search(settings.sides, settings.terms, 16 if settings.search < 8 else 32)
            images = (before.grey, after.grey, before.plane.pitch, *after.plane[1:], self._stencils)
            limits = (search, settings.rim_score, settings.rival_margin)
            points = (places, *found[:3], found.rival, self._plan.settled, *limits)
            queue.launch(program, "search_subsets", count, programs.SEARCH_ITEMS, *images, *points)

    def _enqueue_refinement(self, queue: Queue, places: Buffer, found: _DeviceSolution, count: int) -> None:
        settings, before, after = self._settings, self._plan.reference, self._plan.frame
        if count and settings.solved_terms:
            program = programs.for_refinement(settings.sides, settings.solved_terms, settings.terms)
            images = (before.spline, after.spline, *before.plane[1:], *after.plane[1:], self._stencils)
            noise = (noise_area(settings.smooth), settings.smooth)
            points = (places, *found[:4], self._plan.settled, settings.border, *noise, self._plan.factors)
            queue.launch(program, "refine_subsets", count, programs.REFINE_ITEMS, *images, *points)

    def _enqueue_judging(self, queue: Queue, places: Buffer, found: _DeviceSolution, count: int) -> None:
        plan, settings = self._plan, self._settings
        missing = (0, plan.tally) if self._missing is None else (1, self._missing)
        limits = (settings.min_score, *plan.frame.shape, *missing, settings.filling_reach)
        self._for_points(queue, "judge_points", count, places, *found[:3], plan.settled, *limits)

    def _enqueue_finish(self, queue: Queue) -> None:
        plan, count, rebased = self._plan, self._count, int(self._reference.base is not None)
        known = (
            *plan.found[:4],
            plan.fractions,
            plan.usable,
            rebased,
            plan.base,
            self._settings.update,
            plan.last,
        )
        self._for_points(queue, "finish_points", count, *known, plan.guess, plan.results, plan.tally)
        queue.download(plan.host_tally, plan.tally)

    def _download(self, queue: Queue, found: _DeviceSolution, count: int) -> Solution:
        fields = _solution_fields(count, self._settings.terms)
        packed = queue.allocate(max(field.end for field in fields))  # for one transfer and one wait
        for buffer, field in zip(found, fields, strict=True):
            queue.copy(packed, buffer, field.end - field.offset, field.offset)
        return Solution(*queue.read(packed, *fields))

    def _last_found(self) -> Warps:
        with self._call.queue() as queue:
            return queue.read(self._plan.last, Field(0, np.float32, (self._count, self._settings.terms, 2)))[
                0
            ]

    def _solution(self) -> Solution:
        with self._call.queue() as queue:
            return self._download(queue, self._plan.found, self._count)

    def _attempt(self, places: Places, start: Solution, search: int) -> Solution:
        with self._call.queue() as queue:
            listed, tried = queue.borrow(places), _DeviceSolution(*map(queue.borrow, start))
            self._enqueue_search(queue, listed, tried, len(places), search)
            self._enqueue_refinement(queue, listed, tried, len(places))
            self._enqueue_judging(queue, listed, tried, len(places))
            return self._download(queue, tried, len(places))

    def _finish(self, found: Solution) -> tuple[Columns, Tally]:
        with self._call.queue() as queue:
            for buffer, column in zip(self._plan.found[:4], found[:4], strict=True):
                queue.write(buffer, column)
            queue.zero(self._plan.tally, 4 * TALLIES)
            self._enqueue_finish(queue)
            results, nbytes = self._plan.results, self._count * _RESULT_BYTES
            if queue.resident:
                queue.copy(results := queue.allocate(nbytes), self._plan.results, nbytes)
            columns = queue.export(results, *_result_fields(self._count))
        return columns, self._plan.host_tally.copy()
