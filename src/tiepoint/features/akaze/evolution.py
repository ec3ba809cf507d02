"""The layout of the nonlinear scale space, and the stages that every device runs to make it."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tiepoint.errors import InputError
from tiepoint.features import selection
from tiepoint.features.akaze.tables import LAYERS, OCTAVES, REACH, SIGMA, SIZES, Settings
from tiepoint.primitives.blur import gaussian_taps
from tiepoint.primitives.plane import SLACK, Plane, padded_plane

BLUR_INPUT, BLUR, COUNT_GRADIENTS, PICK_CONTRAST, HALVE, DIFFUSE, DIFFERENTIATE = range(7)
# A tile loses a pixel on each side for each step that it takes on its own.
MAX_FUSED_STEPS = 16
MAX_LEVEL_SPACING = 4
# The contrast factor falls to three quarters with each octave; these multiply 1 / k².
OCTAVE_GAINS = np.array([0.75 ** (-2 * octave) for octave in range(OCTAVES)], np.float32)

_STABLE_STEP = 0.25


class Level(NamedTuple):
    """A plane of the field, the distance between its filters' taps, and the margin that has no points."""

    start: int
    pitch: int
    height: int
    width: int
    spacing: int
    border: int


class Stage(NamedTuple):
    """One pass over a level.

    Attributes:
        source, smooth, target: Offsets of scratch planes: the image, its smoothed copy, and the result.
        first, count: Its filter taps or step sizes, among `Evolution.numbers`.
    """

    kind: int
    level: int
    source: int
    smooth: int
    target: int
    first: int
    count: int  # type: ignore[assignment]


@cache
def step_sizes(time: float) -> tuple[float, ...]:
    """The steps of the shortest cycle of fast explicit diffusion that lasts `time`.

    Half of them are unstable on their own. Their order matters only to rounding errors, which Leja's keeps
    small: each step's reciprocal is the furthest, by the product of distances, from those before it.
    """
    count = math.ceil(math.sqrt(3 * time / _STABLE_STEP + 0.25) - 0.5)
    waiting = [math.cos(math.pi * (2 * i + 1) / (4 * count + 2)) ** 2 for i in range(count)]
    ordered = [waiting.pop(0)]
    while waiting:
        ordered.append(max(waiting, key=lambda root: math.prod(abs(root - other) for other in ordered)))
        waiting.remove(ordered[-1])
    total = math.fsum(1 / root for root in ordered)
    return tuple(time / (root * total) for root in ordered)


def _border(spacing: int) -> int:
    """Room for the descriptor's square at any angle."""
    return round(REACH * math.sqrt(2) * spacing) + 1


def _levels(height: int, width: int) -> list[Level]:
    spacings = [round(size / 2) for size in SIZES[:LAYERS].tolist()]
    levels, start = [], 0
    for octave in range(OCTAVES):
        if octave and min(height, width) >> octave <= 2 * _border(spacings[0]):
            break
        for spacing in spacings:
            plane = padded_plane(start, height >> octave, width >> octave)
            levels.append(Level(*plane, spacing, _border(spacing)))
            start = plane.end
    return levels


class Evolution:
    """The scale space of one image shape.

    Pixel (x, y) of a level has the place ``start + y * pitch + x``. For each place, the field holds four
    floats (intensity, gradient x and y, response), and the map of peaks one bit.

    Attributes:
        places: How many there are.
        scratch_size: The floats of three planes, on which all stages work in turn. If `keeping`, each stage
            writes a plane of its own, so that differentiating can lag behind.
    """

    def __init__(self, shape: tuple[int, int], keeping: bool = False) -> None:
        self.levels = _levels(*shape)
        self.places = Plane(*self.levels[-1][:4]).end
        if self.places >= 1 << 31:
            raise InputError(f"an image of {shape[1]} x {shape[0]} pixels is too large for AKAZE; crop it")
        self.scratch_size = SLACK
        self.stages: list[Stage] = []
        self._numbers: list[float] = []
        self._plan(keeping)
        self.numbers = np.array(self._numbers, np.float32)

    def _plan(self, keeping: bool) -> None:
        def add(kind: int, level: int, planes: tuple[int, int, int], numbers: Sequence[float] = ()) -> None:
            self.stages.append(Stage(kind, level, *planes, len(self._numbers), len(numbers)))
            self._numbers += numbers

        def reused(plane: int, level: int) -> int:
            return self._new_plane(level) if keeping else plane

        image, smooth = self._new_plane(0), self._new_plane(0)
        spare, smoothing = 0 if keeping else self._new_plane(0), gaussian_taps(1.0, 2)
        add(BLUR_INPUT, 0, (0, 0, smooth), smoothing)
        add(COUNT_GRADIENTS, 0, (0, smooth, 0))
        add(PICK_CONTRAST, 0, (0, 0, 0))
        add(BLUR_INPUT, 0, (0, 0, image), gaussian_taps(SIGMA, 4))
        add(DIFFERENTIATE, 0, (image, image, 0))
        for level in range(1, len(self.levels)):
            if level % LAYERS == 0:
                image, spare = reused(spare, level), image
                add(HALVE, level, (spare, 0, image))
            smooth = reused(smooth, level) if level > 1 else smooth
            add(BLUR, level, (image, 0, smooth), smoothing)
            # As in OpenCV, time is reckoned in the image's pixels but spent in the level's.
            steps = step_sizes(SIGMA**2 / 2 * (4 ** (level / LAYERS) - 4 ** ((level - 1) / LAYERS)))
            for first in range(0, len(steps), MAX_FUSED_STEPS):
                # Halved, because kernels add the conductivities of two pixels where the mean is meant.
                halves = [step / 2 for step in steps[first : first + MAX_FUSED_STEPS]]
                image, spare = reused(spare, level), image
                add(DIFFUSE, level, (spare, smooth, image), halves)
            add(DIFFERENTIATE, level, (image, smooth, 0))

    def _new_plane(self, level: int) -> int:
        start = self.scratch_size
        self.scratch_size += self.levels[level].pitch * self.levels[level].height + SLACK
        return start

    def budget(self, settings: Settings) -> selection.Budget:
        """How candidates are chosen."""
        levels = tuple(selection.Level(*level[:4]) for level in self.levels)
        return selection.Budget(settings.limit, settings.spread, levels)
