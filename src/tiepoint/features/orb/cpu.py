"""ORB on the CPU: the order of its stages, and the blur."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices import simd
from tiepoint.devices.jit import f32, kernel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.devices.threads import in_parallel
from tiepoint.features.extractor import Points, empty_columns
from tiepoint.features.fast.cpu import corners
from tiepoint.features.orb import cpu_patches
from tiepoint.features.orb.tables import (
    BLUR_RADIUS,
    BLUR_TAPS,
    DESCRIPTOR_SIZE,
    Pyramid,
    Settings,
    pattern,
)
from tiepoint.features.selection.cpu import select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity
from tiepoint.primitives.blur.cpu import mirrored
from tiepoint.primitives.plane import SLACK
from tiepoint.primitives.resize.cpu import resize_chain

LANES = 4 * simd.FLOAT_LANES
RING = 8
_PIXELS_PER_GRAIN = 1 << 19
_POINTS_PER_GRAIN = 2048


@kernel
def blur_levels(
    first: int, stop: int, pixels: NDArray[Any], planes: NDArray[np.int64], blurred: NDArray[Any]
) -> None:
    """Blur these rows of the first level, and as much of each other, to whole values: columns, then rows."""
    # The last RING rows as floats, so that each is converted once.
    length = planes[0, 1]
    ring, line = np.empty(RING * length, np.float32), np.empty(length + 2 * LANES, np.float32)
    for level in range(len(planes)):
        offset, pitch, height, width = planes[level, 0], planes[level, 1], planes[level, 2], planes[level, 3]
        top = first * height // planes[0, 2]
        for y in range(top - 2 * BLUR_RADIUS, stop * height // planes[0, 2]):
            newest = offset + mirrored(y + BLUR_RADIUS, height) * pitch
            for x in range(0, width, LANES):
                values = simd.convert(simd.load(pixels, newest + x, LANES), f32)
                simd.store(ring, (y + BLUR_RADIUS) % RING * length + x, values)
            if y < top:
                continue
            for x in range(0, width, LANES):
                sums = simd.load(ring, y % RING * length + x, LANES) * BLUR_TAPS[0]
                for i in range(1, BLUR_RADIUS + 1):
                    above = simd.load(ring, (y - i) % RING * length + x, LANES)
                    below = simd.load(ring, (y + i) % RING * length + x, LANES)
                    sums = simd.fma(above + below, BLUR_TAPS[i], sums)
                simd.store(line, LANES + x, sums)
            for i in range(1, BLUR_RADIUS + 1):
                line[LANES - i] = line[LANES + mirrored(-i, width)]
                line[LANES + width - 1 + i] = line[LANES + mirrored(width - 1 + i, width)]
            for x in range(0, width, LANES):
                sums = simd.load(line, LANES + x, LANES) * BLUR_TAPS[0]
                for i in range(1, BLUR_RADIUS + 1):
                    sides = simd.load(line, LANES + x - i, LANES) + simd.load(line, LANES + x + i, LANES)
                    sums = simd.fma(sides, BLUR_TAPS[i], sums)
                simd.store(blurred, offset + y * pitch + x, simd.convert(simd.rint(sums), blurred.dtype))


@lru_cache(maxsize=16)
def _layout(settings: Settings, shape: tuple[int, int]) -> Pyramid:
    return Pyramid(settings, shape, padded=True)


class Levels:
    """The pyramid of one frame, and the stages that read it."""

    def __init__(self, settings: Settings, frame: Frame, workspace: Workspace) -> None:
        self._settings, self._frame, self._workspace = settings, frame, workspace
        self._pyramid = pyramid = _layout(settings, frame.shape)
        self._planes = pyramid.budget.level_table()
        image = frame.pixels if settings.search.in_eight_bits(frame) else intensity(frame, workspace)[:-SLACK]
        self._pixels = workspace.array("pyramid", pyramid.size + SLACK, image.dtype)
        first = self._pixels[: pyramid.planes[0].end].reshape(frame.shape[0], -1)
        first[:, : frame.shape[1]] = image.reshape(frame.shape)
        resize_chain(pyramid.chain, self._pixels)

    def find(self) -> list[NDArray[Any]]:
        """The columns xy, size, angle, response and level."""
        settings, levels = self._settings, (self._pixels, self._planes)
        keys = corners(*levels, settings.search, self._frame)
        if settings.harris:
            if len(keys) > self._pyramid.shortlist.limit:
                keys = select(keys, self._pyramid.shortlist)
            in_parallel(cpu_patches.rank_by_harris, len(keys), *levels, keys, grain=8 * _POINTS_PER_GRAIN)
        keys = select(keys, self._pyramid.budget)
        columns = empty_columns(len(keys), DESCRIPTOR_SIZE)[:-1]
        order = np.argsort(keys.astype(np.uint32))  # by place, so that neighbours share the cache
        arguments = (*levels, self._pyramid.scales, keys, settings.harris, *columns)
        in_parallel(cpu_patches.orient, len(keys), order, *arguments, grain=2 * _POINTS_PER_GRAIN)
        return columns

    def describe(self, points: Points) -> NDArray[np.uint8]:
        """The points' descriptors."""
        pixels, (height, width), wta_k = self._pixels, self._frame.shape, self._settings.wta_k
        if self._settings.blur:
            pixels = self._workspace.array("blurred", len(pixels), pixels.dtype)
            grain = 1 + _PIXELS_PER_GRAIN // width
            in_parallel(blur_levels, height, self._pixels, self._planes, pixels, grain=grain)
        descriptors = np.empty((len(points.xy), DESCRIPTOR_SIZE), np.uint8)
        order = np.argsort(points.size.astype(float) * height + points.xy[:, 1])
        arguments = (pixels, self._planes, self._pyramid.scales, pattern(wta_k), wta_k, *points, descriptors)
        in_parallel(cpu_patches.describe, len(order), order, *arguments, grain=_POINTS_PER_GRAIN)
        return descriptors


def extract(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features."""
    with checkout("orb", Workspace) as workspace:
        levels = Levels(settings, frame, workspace)
        columns = levels.find()
        return [*columns, levels.describe(Points(*columns[:3]))]


def describe(settings: Settings, frame: Frame, points: Points) -> NDArray[np.uint8]:
    """The descriptors of given points."""
    with checkout("orb", Workspace) as workspace:
        return Levels(settings, frame, workspace).describe(points)
