"""ORB on the CPU: the order of its stages."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.features.columns import Points, empty_columns
from tiepoint.features.fast.cpu import corners
from tiepoint.features.orb import cpu_blur, cpu_descriptors, cpu_patches
from tiepoint.features.orb.tables import (
    DESCRIPTOR_SIZE,
    Pyramid,
    Settings,
    pattern,
)
from tiepoint.features.selection.cpu import select
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity
from tiepoint.primitives.plane import SLACK
from tiepoint.primitives.resize.cpu import resize_chain

_POINTS_PER_GRAIN = 128


@lru_cache(maxsize=16)
def _layout(settings: Settings, shape: tuple[int, int]) -> Pyramid:
    return Pyramid(settings, shape, padded=True)


class Levels:
    """The pyramid of one frame, and the stages that read it."""

    def __init__(self, settings: Settings, frame: Frame, workspace: Workspace) -> None:
        self._settings, self._frame = settings, frame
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
            in_parallel(cpu_patches.rank_by_harris, len(keys), *levels, keys, grain=4 * _POINTS_PER_GRAIN)
        keys = select(keys, self._pyramid.budget)
        columns = empty_columns(len(keys), DESCRIPTOR_SIZE)[:-1]
        turns = np.sort(keys << 32 | np.arange(len(keys), dtype=np.uint64))
        arguments = (*levels, self._pyramid.scales, keys, settings.harris, *columns)
        in_parallel(cpu_patches.orient, len(keys), turns, *arguments, grain=2 * _POINTS_PER_GRAIN)
        return columns

    def describe(self, points: Points) -> NDArray[np.uint8]:
        """The points' descriptors."""
        pixels, planes, wta_k, count = self._pixels, self._planes, self._settings.wta_k, len(points.xy)
        centres, turns = np.empty((count, 3), np.int64), np.empty(count, np.uint64)
        tiles = cpu_blur.no_tiles(len(planes), self._frame.shape)
        arguments = (planes, self._pyramid.scales, points.xy, points.size, centres, turns, tiles)
        in_parallel(cpu_descriptors.locate, count, *arguments, grain=8 * _POINTS_PER_GRAIN)
        turns.sort()
        descriptors = np.empty((count, DESCRIPTOR_SIZE), np.uint8)
        ring_length = cpu_blur.ring_length(planes.item(1)) if self._settings.blur else 0
        inputs = (turns, pixels, planes, tiles, ring_length, pattern(wta_k), wta_k, centres, points.angle)
        in_parallel(cpu_descriptors.describe, count, *inputs, descriptors, grain=2 * _POINTS_PER_GRAIN)
        return descriptors


def detect(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features, but for the descriptors."""
    with checkout("orb", Workspace) as workspace:
        return Levels(settings, frame, workspace).find()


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
