"""AKAZE on a GPU: its buffers and the order of its launches."""

from functools import cache

import numpy as np

from tiepoint.devices.gpu.interface import Argument, Buffer, Queue
from tiepoint.devices.gpu.program import Program, constants_of
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.features.akaze import evolution, tables
from tiepoint.features.akaze.evolution import Evolution, Stage
from tiepoint.features.akaze.tables import Settings
from tiepoint.features.gpu import TABLE_CONSTANTS, TABLE_HEADER, ExtractionPlan, FeatureTable
from tiepoint.features.selection.gpu import Selector
from tiepoint.primitives import elementary, parts
from tiepoint.primitives.blur import BlurJob
from tiepoint.primitives.blur.gpu import Blur
from tiepoint.primitives.plane import Plane

# A work-item for each bin, and for each 4 x 4 pixels of a tile that is diffused.
_ITEMS = tables.CONTRAST_BINS
_DIFFUSION_TILE = 64
_FIELD_TILE = 32
_PLACES_PER_GROUP = 64 * _ITEMS
_PATCH_ITEMS = 32
# Keeping every level's planes takes so many bytes a pixel. A larger image fills the card without it.
_KEEPING_BYTES, _MOST_KEPT = 48, 200 << 20


@cache
def _program(conductivity: int, split: bool) -> Program:
    stages = [f"features/akaze/{name}" for name in ("scharr.h", "diffusion.cl", "extrema.cl", "patches.cl")]
    return Program(
        ["primitives/plane.h", parts.HEADER, elementary.HEADER, TABLE_HEADER, *stages],
        {
            **elementary.CONSTANTS,
            **parts.constants(split),
            **TABLE_CONSTANTS,
            **constants_of(tables),
            "CONDUCTIVITY": conductivity,
            "ITEMS": _ITEMS,
            "DIFFUSION_TILE": _DIFFUSION_TILE,
            "PATCH_ITEMS": _PATCH_ITEMS,
        },
    )


@cache
def _field_program(spacing: int) -> Program:
    return Program(
        ["primitives/plane.h", "features/akaze/scharr.h", "features/akaze/field.cl"],
        {
            "RESPONSE_GAIN": tables.RESPONSE_GAIN,
            "SPACING": spacing,
            "ITEMS": _ITEMS,
            "FIELD_TILE": _FIELD_TILE,
        },
    )


PROGRAMS = [_program(tables.G2, False), _program(tables.WEICKERT, True), _field_program(4)]


class AkazePlan(ExtractionPlan):
    """AKAZE for one image shape."""

    descriptor_size = tables.DESCRIPTOR_SIZE

    def __init__(self, queue: Queue, settings: Settings, shape: tuple[int, int], masked: bool) -> None:
        super().__init__(queue, shape, masked, settings.limit)
        room = min(_MOST_KEPT, queue.gpu.largest_buffer)
        self._keeping = queue.gpu.graphs and _KEEPING_BYTES * shape[0] * shape[1] <= room
        self._evolution = space = Evolution(shape, self._keeping)
        self._field = parts.Parts(
            self, queue.gpu, [4 * level.start for level in space.levels], 4 * space.places
        )
        self._settings, self._program = settings, _program(settings.conductivity, self._field.split)
        self._planes = self.reserve(queue.gpu, 4 * space.scratch_size)
        peak_bytes = round_up(space.places, _PLACES_PER_GROUP) // 8
        self._peaks = self.reserve(queue.gpu, peak_bytes)
        queue.zero(self._peaks, peak_bytes)  # no kernel writes the bits between rows
        self._counts, self._contrast = self.reserve(queue.gpu, 4 * _ITEMS), self.reserve(queue.gpu, 4)
        self._numbers = self.constant(queue, space.numbers)
        self._levels = (self.constant(queue, np.array(space.levels, np.int32)), len(space.levels))
        self._pattern = self.constant(queue, tables.ORIENTATION_PATTERN)
        self._cells = self.constant(queue, tables.CELLS)
        self._comparisons = self.constant(queue, tables.comparisons(settings.upright))
        blurs = (evolution.BLUR_INPUT, evolution.BLUR)
        self._blurs = {stage: self._blur(queue, stage) for stage in space.stages if stage.kind in blurs}

    def _blur(self, queue: Queue, stage: Stage) -> Blur:
        _, pitch, height, width, *_ = self._evolution.levels[stage.level]
        source = Plane(stage.source, pitch if stage.kind == evolution.BLUR else width, height, width)
        taps = tuple(self._evolution.numbers[stage.first :][: stage.count].tolist())
        return Blur(self, queue, [BlurJob(source, Plane(stage.target, pitch, height, width))], taps)

    def usual_candidates(self) -> int:
        return max(self._evolution.places // 256, 4096)

    def reserve_candidates(self, queue: Queue, capacity: int) -> None:
        self._selector = Selector(self, queue, capacity, self._evolution.budget(self._settings))

    def _enqueue_stage(self, queue: Queue, stage: Stage) -> None:
        level = self._evolution.levels[stage.level]
        plane = (level.pitch, level.height, level.width)

        def launch(kernel: str, groups: int, *args: Argument) -> None:
            queue.launch(self._program, kernel, groups, _ITEMS, *args)

        def tiles(side: int) -> int:
            return ceil_div(level.width, side) * ceil_div(level.height, side)

        match stage.kind:
            case evolution.BLUR_INPUT:
                self._blurs[stage].enqueue(queue, self.intensity, self._planes)
            case evolution.BLUR:
                self._blurs[stage].enqueue(queue, self._planes, self._planes)
            case evolution.COUNT_GRADIENTS:
                queue.zero(self._counts, 4 * _ITEMS)
                groups = min(level.height, 8 * queue.gpu.compute_units)
                launch("count_gradients", groups, self._planes, stage.smooth, *plane, self._counts)
            case evolution.PICK_CONTRAST:
                launch("pick_contrast", 1, self._counts, self._contrast)
            case evolution.HALVE:
                source = (stage.source, *self._evolution.levels[stage.level - 1][1:4])
                groups = ceil_div(level.height * level.width, _ITEMS)
                launch("halve", groups, self._planes, *source, stage.target, level.pitch)
            case evolution.DIFFUSE:
                halo, gain = round_up(stage.count, 4), evolution.OCTAVE_GAINS[stage.level // tables.LAYERS]
                planes = (self._planes, stage.source, stage.smooth, stage.target, *plane)
                steps = (self._numbers, stage.first, stage.count, halo)
                launch("diffuse", tiles(_DIFFUSION_TILE - 2 * halo), *planes, *steps, self._contrast, gain)
            case evolution.DIFFERENTIATE:
                sources = (self._planes, stage.source, stage.smooth, level.start, *plane, level.border)
                part, start = self._field.buffer(4 * level.start), self._field.offset(4 * level.start) // 4
                arguments = (*sources, self._settings.threshold, part, self._peaks, start)
                queue.launch(
                    _field_program(level.spacing), "differentiate", tiles(_FIELD_TILE), _ITEMS, *arguments
                )

    def _enqueue_evolution(self, queue: Queue) -> None:
        # Diffusing the small octaves is a chain of short launches, and leaves the card free to differentiate.
        forks = (2 * tables.LAYERS - 1, 3 * tables.LAYERS - 1, len(self._evolution.levels) - 2)
        branches, waiting = [], []
        for stage in self._evolution.stages:
            if stage.kind != evolution.DIFFERENTIATE or not self._keeping or stage.level > forks[-1]:
                self._enqueue_stage(queue, stage)
                continue
            waiting.append(stage)
            if stage.level in forks:
                branches.append(queue.fork(background=True))
                while waiting:
                    self._enqueue_stage(branches[-1], waiting.pop())
        for branch in branches:
            queue.join(branch)

    def _for_each(self, queue: Queue, kernel: str, rows: int, *args: Argument) -> None:
        space = (*self._field.arguments, *self._levels, int(self._settings.upright))
        queue.launch(self._program, kernel, rows, _PATCH_ITEMS, *space, *args)

    def enqueue(self, queue: Queue) -> None:
        self._enqueue_evolution(queue)
        selector, table = self._selector, (self.features, self.table.rows)
        groups, kept = ceil_div(self._evolution.places, _PLACES_PER_GROUP), min(self.limit, selector.capacity)
        space = (*self._field.arguments, self._peaks, *self._levels, self.mask, int(self.masked))
        candidates = (selector.keys, selector.capacity, self.features)
        queue.launch(self._program, "find_extrema", groups, _ITEMS, *space, *candidates)
        keys = selector.enqueue(queue, self.features)
        self._for_each(
            queue, "make_features", kept, self._cells, self._comparisons, *table, keys, self._pattern
        )

    def enqueue_descriptors(self, queue: Queue, features: Buffer, table: FeatureTable) -> None:
        self._enqueue_evolution(queue)
        self._for_each(queue, "describe", table.rows, self._cells, self._comparisons, features, table.rows)
