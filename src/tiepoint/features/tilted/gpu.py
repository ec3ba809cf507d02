"""Simulated views on a GPU: one plan that runs the extractor's own plans in turn."""

from tiepoint.devices.gpu.interface import Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.algorithm import Recipe
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan
from tiepoint.features.selection import MAX_FEATURES
from tiepoint.features.tilted import tables
from tiepoint.features.tilted.tables import Squeeze, sampling
from tiepoint.images.intensity import STEPS
from tiepoint.primitives import elementary

_TILE, _STRETCH = 16, 256
_PROGRAM = Program(
    [elementary.HEADER, TABLE_HEADER, "features/tilted/views.cl"],
    {**elementary.CONSTANTS, **TABLE_CONSTANTS, **constants_of(tables)}
    | {"STEPS": STEPS, "TILE": _TILE, "STRETCH": _STRETCH},
)
PROGRAMS = [_PROGRAM]


class PoolPlan(ExtractionPlan):
    """Some views of one image shape. Mirrored directions give views of one shape, which share a plan."""

    def __init__(
        self, queue: Queue, views: tuple[tuple[Squeeze, Recipe], ...], shape: tuple[int, int], masked: bool
    ) -> None:
        super().__init__(queue, shape, masked, 0)
        self._views, self._ends = [], self.reserve(queue.gpu, 4 * len(views))
        self._plans: dict[object, ExtractionPlan] = {}
        for squeeze, (kind, settings) in views:
            view = sampling(squeeze, shape)
            if (key := (settings, view.shape)) not in self._plans:
                self._plans[key] = kind(queue, settings, view.shape, True)
            constants = self.constant(queue, view.numbers), self.constant(queue, view.taps)
            self._views.append((view, *constants, plan := self._plans[key]))
            self.limit, self.descriptor_size = self.limit + plan.limit, plan.descriptor_size

    def usual_candidates(self) -> int:
        usual = max(plan.usual_candidates() for plan in self._plans.values())
        pooled = sum(min(plan.limit, plan.usual_candidates()) for *_, plan in self._views)
        return max(usual, min(pooled, MAX_FEATURES))

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        for plan in self._plans.values():
            plan.make_room(queue, capacity)
            self.nbytes += plan.nbytes

    def enqueue(self, queue: Queue) -> None:
        source, items = (self.intensity, self.mask, int(self.masked), *self.shape), _TILE * _TILE
        pool = self._ends, self.features, self.table.rows, self.descriptor_size
        for number, (view, numbers, taps, plan) in enumerate(self._views):
            tiles, rows = ceil_div(view.shape[0], _TILE) * ceil_div(view.shape[1], _TILE), plan.table.rows
            how = numbers, view.along, view.across, taps, len(view.taps) // 2
            queue.launch(
                _PROGRAM, "simulate_view", tiles, items, *source, *how, plan.intensity, plan.mask, *view.shape
            )
            plan.enqueue_all(queue)
            found = plan.features, rows, numbers, number
            queue.launch(_PROGRAM, "pool_view", ceil_div(rows, _TILE), items, *found, *pool)
