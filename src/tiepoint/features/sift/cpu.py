"""SIFT on the CPU: the order of its stages, and the scale space."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, Out1
from tiepoint.devices.cpu.stages import in_stages
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, aligned_empty, checkout
from tiepoint.features.columns import Points
from tiepoint.features.selection.cpu import select
from tiepoint.features.sift import cpu_patches
from tiepoint.features.sift.cpu_extrema import find_extrema
from tiepoint.features.sift.tables import (
    BORDER,
    DESCRIPTOR_SIZE,
    Pyramid,
    Settings,
    parameters,
)
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.blur.cpu import Blurs
from tiepoint.primitives.plane import SLACK, Plane

Floats = NDArray[np.float32]

LANES = simd.FLOAT_LANES
_PIXELS_PER_GRAIN = 1 << 16
_POINTS_PER_GRAIN = 32


@helper
def towards(near: Any, far: Any) -> Any:
    """The value a quarter of the way from one pixel to the next."""
    return simd.fma(f32(0.25), far, f32(0.75) * near)


@parallel_kernel
def double_image(first: int, stop: int, source: In1[f32], images: Out1[f32], target: Plane) -> None:
    """Double an image by linear interpolation: new pixel p lies at old position p / 2 - 1 / 4."""
    height, width = target.height // 2, target.width // 2
    line = np.empty(width + 2 + SLACK, np.float32)
    for y in range(first, stop):
        near, far = y // 2 * width, min(max(y // 2 + 2 * (y % 2) - 1, 0), height - 1) * width
        for x in range(0, width, LANES):
            simd.store(
                line, 1 + x, towards(simd.load(source, near + x, LANES), simd.load(source, far + x, LANES))
            )
        line[0], line[width + 1] = line[1], line[width]
        for x in range(0, width, LANES):
            middle = simd.load(line, 1 + x, LANES)
            left = towards(middle, simd.load(line, x, LANES))
            right = towards(middle, simd.load(line, 2 + x, LANES))
            simd.store(images, target.offset + y * target.pitch + 2 * x, simd.interleave(left, right))


@lru_cache(maxsize=16)
def _layout(settings: Settings, shape: tuple[int, int]) -> tuple[Pyramid, Blurs]:
    pyramid = Pyramid(settings, shape)
    images = [(0, 0), *product(range(len(pyramid.octaves)), range(1, settings.layers + 3))]
    return pyramid, Blurs([(pyramid.job(octave, index), pyramid.taps[index]) for octave, index in images])


class ScaleSpace:
    """The Gaussian images of one frame, and the stages that read them."""

    def __init__(self, settings: Settings, frame: Frame, workspace: Workspace) -> None:
        self.pyramid, blurs = _layout(settings, frame.shape)
        pyramid = self.pyramid
        source = intensity(frame, workspace)
        images = workspace.array("pyramid", pyramid.size, np.float32)
        self._arguments = (images, pyramid.stride, pyramid.table(), parameters(settings))
        if settings.upsample:
            grain = 1 + _PIXELS_PER_GRAIN // pyramid.input.width
            in_parallel(double_image, pyramid.input.height, source, images, pyramid.input, grain=grain)
        blurs.run(images if settings.upsample else source, images)

    def find(self, frame: Frame, settings: Settings) -> list[NDArray[Any]]:
        """The columns xy, size, angle, response and level of the extrema that are kept."""
        return self.orient(select(self.find_extrema(frame), self.pyramid.budget), settings)

    def find_extrema(self, frame: Frame) -> NDArray[np.uint64]:
        """The keys of all extrema."""
        # No 2 x 2 pixels of a layer hold more than a maximum and a minimum. Untouched pages cost nothing.
        keys = aligned_empty(self.pyramid.layers * self.pyramid.stride // 2, np.uint64)
        count = np.zeros(1, np.int64)
        stages = [
            (plane.height - 2 * BORDER, 16 + _PIXELS_PER_GRAIN // plane.width)
            for plane in self.pyramid.octaves
        ]
        in_stages(
            find_extrema,
            stages,
            *self._arguments,
            mask_of(frame),
            frame.shape[1],
            keys,
            count,
            in_order=False,
        )
        return keys[: count[0]]

    def orient(self, keys: NDArray[np.uint64], settings: Settings) -> list[NDArray[Any]]:
        """The columns xy, size, angle, response and level, with a row for each orientation of each key."""
        fits = np.empty((len(keys), 4), np.float32)
        angles = np.empty((len(keys), settings.orientations), np.float32)
        levels, counts = np.empty((2, len(keys)), np.int32)
        order = np.argsort(keys.astype(np.uint32))  # by place, so that neighbours share the cache
        self._for_each(cpu_patches.orient, order, (keys,), (fits, levels, angles, counts))
        rows, slots = (
            index[: settings.limit]
            for index in np.nonzero(np.arange(settings.orientations) < counts[:, None])
        )
        return [
            np.ascontiguousarray(fits[rows, :2]),
            fits[rows, 2],
            angles[rows, slots],
            fits[rows, 3],
            levels[rows],
        ]

    def describe(self, points: Points, order: NDArray[np.int64]) -> NDArray[np.uint8]:
        """The points' descriptors, computed in the given order."""
        descriptors = np.empty((len(order), DESCRIPTOR_SIZE), np.uint8)
        self._for_each(cpu_patches.describe, order, points, (descriptors,))
        return descriptors

    def _for_each(
        self, stage: Any, order: NDArray[np.int64], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        in_stages(stage, [(len(order), _POINTS_PER_GRAIN)], order, *inputs, *self._arguments, *outputs)


def detect(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features, but for the descriptors."""
    with checkout("sift", Workspace) as workspace:
        return ScaleSpace(settings, frame, workspace).find(frame, settings)


def extract(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features."""
    with checkout("sift", Workspace) as workspace:
        space = ScaleSpace(settings, frame, workspace)
        xy, size, angle, response, level = space.find(frame, settings)
        order = np.argsort(level * frame.shape[0] + xy[:, 1])
        return [xy, size, angle, response, level, space.describe(Points(xy, size, angle), order)]


def describe(settings: Settings, frame: Frame, points: Points) -> NDArray[np.uint8]:
    """The descriptors of given points."""
    with checkout("sift", Workspace) as workspace:
        return ScaleSpace(settings, frame, workspace).describe(points, np.argsort(points.xy[:, 1]))
