"""AKAZE on the CPU: the order of its stages."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, i32, i64, kernel, u16
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2
from tiepoint.devices.cpu.stages import Schedule, first_part, in_stages, next_part
from tiepoint.devices.plans import Workspace, aligned_empty, checkout
from tiepoint.devices.sizes import ceil_div
from tiepoint.features.akaze import cpu_patches, evolution
from tiepoint.features.akaze.cpu_diffusion import (
    blur,
    count_gradients,
    diffuse,
    diffusion_lines,
    halve,
    pick_contrast,
)
from tiepoint.features.akaze.cpu_extrema import (
    DIFFERENTIATION_LINES,
    differentiate,
    find_extrema,
    level_at,
)
from tiepoint.features.akaze.evolution import OCTAVE_GAINS, Evolution, Stage
from tiepoint.features.akaze.tables import CONTRAST_BINS, DESCRIPTOR_SIZE, LAYERS, Settings, comparisons
from tiepoint.features.columns import Points, empty_columns
from tiepoint.features.selection.cpu import select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.blur.cpu import WINDOW_ROWS, scratch_floats
from tiepoint.primitives.plane import SLACK

Floats = NDArray[np.float32]

_PIXELS_PER_GRAIN = 1 << 14
_POINTS_PER_GRAIN = 32
# Parts that count gradients are tall enough for each to have a histogram of its own.
_HISTOGRAMS = 64
_COMPARISONS = {upright: comparisons(upright).astype(np.int64) for upright in (False, True)}


@kernel
def evolve(
    schedule: Schedule,
    stages: In2[i64],
    numbers: In1[f32],
    levels: In2[i64],
    line_floats: int,
    image: Out1[f32],
    planes: Out1[f32],
    counts: Out2[i32],
    contrast: Out1[f32],
    conductivity: int,
    threshold: f32,
    field: Out1[f32],
    peaks: Out1[u16],
) -> None:
    """Run the stages of an `Evolution`."""
    lines, starts = np.zeros(line_floats, f32), np.empty(WINDOW_ROWS, np.int64)
    index, first, stop = first_part(schedule)
    while index >= 0:
        row = simd.load(stages, 7 * index, 7)
        stage = Stage(row[0], row[1], row[2], row[3], row[4], row[5], row[6])
        level = level_at(levels, stage.level)
        if stage.kind == evolution.COUNT_GRADIENTS:
            count_gradients(stage, level, first, stop, planes, lines, counts)
        elif stage.kind == evolution.PICK_CONTRAST:
            contrast[0] = pick_contrast(counts)
        elif stage.kind == evolution.HALVE:
            halve(stage, level, level_at(levels, stage.level - 1), first, stop, planes, lines)
        elif stage.kind == evolution.DIFFUSE:
            gain = contrast[0] * OCTAVE_GAINS[stage.level // LAYERS]
            diffuse(stage, level, first, stop, planes, numbers, lines, gain, conductivity)
        elif stage.kind == evolution.DIFFERENTIATE:
            differentiate(stage, level, first, stop, planes, lines, threshold, field, peaks)
        else:
            sources, pitch = (planes, level.pitch) if stage.kind == evolution.BLUR else (image, level.width)
            blur(stage, level, first, stop, sources, pitch, planes, numbers, lines, starts)
        index, first, stop = next_part(schedule)


class _Layout(Evolution):
    """An `Evolution` with its tables as kernels take them."""

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__(shape)
        self.level_table, self.stage_table = np.array(self.levels, np.int64), np.array(self.stages, np.int64)
        self.parts = [self._rows_and_grain(stage) for stage in self.stages]
        rows = max(
            max(diffusion_lines(stage), DIFFERENTIATION_LINES) * self.levels[stage.level].pitch
            for stage in self.stages
        )
        self.line_floats = max(2 * SLACK + rows, scratch_floats(self.levels[0].pitch))

    def _rows_and_grain(self, stage: Stage) -> tuple[int, int]:
        level = self.levels[stage.level]
        if stage.kind == evolution.PICK_CONTRAST:
            return 1, 1
        # A part repeats some of its neighbours' rows.
        overlap = {evolution.DIFFUSE: 2 * stage.count, evolution.DIFFERENTIATE: 4 * level.spacing}
        least = max(overlap.get(stage.kind, 1), ceil_div(level.height, _HISTOGRAMS))
        return level.height, max(least, _PIXELS_PER_GRAIN // level.width)


_layout = lru_cache(maxsize=16)(_Layout)


class ScaleSpace:
    """The field and the peaks of one frame, and the stages that read them."""

    def __init__(self, settings: Settings, frame: Frame, workspace: Workspace) -> None:
        self._settings, self._layout = settings, (layout := _layout(frame.shape))
        self._field = workspace.array("field", 4 * layout.places, np.float32)
        self._peaks = workspace.array("peaks", layout.places // 16, np.uint16)
        in_stages(
            evolve,
            layout.parts,
            layout.stage_table,
            layout.numbers,
            layout.level_table,
            layout.line_floats,
            intensity(frame, workspace),
            workspace.array("planes", layout.scratch_size, np.float32),
            np.zeros((_HISTOGRAMS, CONTRAST_BINS + 1), np.int32),
            np.empty(1, np.float32),
            settings.conductivity,
            settings.threshold,
            self._field,
            self._peaks,
        )

    def choose(self, frame: Frame) -> NDArray[np.uint64]:
        """The keys of the candidates that are kept, strongest first."""
        layout = self._layout
        # No 2 x 2 pixels hold two peaks. Untouched pages cost nothing.
        keys, count = aligned_empty(layout.places // 4, np.uint64), np.zeros(1, np.int64)
        parts = [(level.height, 1 + 4 * _PIXELS_PER_GRAIN // level.width) for level in layout.levels]
        space = (self._field, self._peaks, layout.level_table)
        in_stages(find_extrema, parts, *space, mask_of(frame), keys, count, in_order=False)
        return select(keys[: count[0]], layout.budget(self._settings))

    def find(self, frame: Frame) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
        """The columns xy, size, angle, response and level, and the order in which to describe their rows."""
        keys = self.choose(frame)
        order = np.argsort(keys.astype(np.uint32))  # by place, so that neighbours share the cache
        columns = empty_columns(len(keys), 0)[:-1]
        self._for_each(cpu_patches.orient, order, keys, *columns)
        return columns, order

    def describe(self, points: Points, order: NDArray[np.int64]) -> NDArray[np.uint8]:
        """The points' descriptors, computed in the given order."""
        descriptors = np.empty((len(order), DESCRIPTOR_SIZE), np.uint8)
        self._for_each(
            cpu_patches.describe, order, _COMPARISONS[self._settings.upright], *points, descriptors
        )
        return descriptors

    def _for_each(self, stage: Any, order: NDArray[np.int64], *arrays: NDArray[Any]) -> None:
        space = (self._field, self._layout.level_table, self._settings.upright)
        in_stages(stage, [(len(order), _POINTS_PER_GRAIN)], order, *space, *arrays)


def detect(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features, but for the descriptors."""
    with checkout("akaze", Workspace) as workspace:
        return ScaleSpace(settings, frame, workspace).find(frame)[0]


def extract(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features."""
    with checkout("akaze", Workspace) as workspace:
        space = ScaleSpace(settings, frame, workspace)
        columns, order = space.find(frame)
        return [*columns, space.describe(Points(*columns[:3]), order)]


def describe(settings: Settings, frame: Frame, points: Points) -> NDArray[np.uint8]:
    """The descriptors of given points."""
    with checkout("akaze", Workspace) as workspace:
        order = np.lexsort((points.xy[:, 1], points.size))
        return ScaleSpace(settings, frame, workspace).describe(points, order)
