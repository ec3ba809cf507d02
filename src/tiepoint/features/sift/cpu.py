"""SIFT on the CPU: the order of its stages."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.stages import in_stages
from tiepoint.devices.plans import Workspace, aligned_empty, checkout
from tiepoint.features.columns import Points
from tiepoint.features.selection.cpu import select
from tiepoint.features.sift import cpu_patches
from tiepoint.features.sift.cpu_extrema import Found
from tiepoint.features.sift.cpu_pyramid import Sweeps, sweep
from tiepoint.features.sift.tables import DESCRIPTOR_SIZE, Pyramid, Settings, parameters
from tiepoint.images.frame import Frame
from tiepoint.images.intensity.cpu import intensity, mask_of
from tiepoint.primitives.plane import SLACK

_POINTS_PER_GRAIN = 32
# Photos, and even noise, have fewer extrema than this allows. A pattern with more is swept twice.
_PIXELS_PER_EXTREMUM = 8


@lru_cache(maxsize=16)
def _layout(settings: Settings, shape: tuple[int, int], searching: bool) -> tuple[Pyramid, Sweeps]:
    pyramid = Pyramid(settings, shape)
    return pyramid, Sweeps(pyramid, searching)


class ScaleSpace:
    """The Gaussian images 1 to `layers` of one frame, its extrema if `searching`, and the stages after."""

    def __init__(
        self, settings: Settings, frame: Frame, workspace: Workspace, searching: bool = True
    ) -> None:
        self._settings, self._frame = settings, frame
        self._pyramid, self._sweeps = pyramid, _ = _layout(settings, frame.shape, searching)
        source = intensity(frame, workspace)
        images = workspace.array("pyramid", pyramid.layers * pyramid.stride + SLACK, np.float32)
        self._arguments = (images, pyramid.stride, pyramid.table(), parameters(settings))
        keys, fits, (count,) = self._sweep(source, searching * pyramid.stride // _PIXELS_PER_EXTREMUM)
        if count > len(keys):
            keys, fits, _ = self._sweep(source, count)
        self._keys, self._fits = keys[:count], fits[:count]

    def _sweep(self, source: NDArray[np.float32], room: int) -> Found:
        sweeps, mask = self._sweeps, mask_of(self._frame).reshape(-1, self._frame.shape[1])
        # Untouched pages cost nothing.
        found = aligned_empty(room, np.uint64), aligned_empty((room, 4), np.float32), np.zeros(1, np.int64)
        in_stages(sweep, sweeps.stages, source, *sweeps.tables, *self._arguments, mask, found)
        return found

    def find(self) -> list[NDArray[Any]]:
        """The columns xy, size, angle, response and level, with a row for each orientation that is kept."""
        keys, most = select(self._keys.copy(), self._pyramid.budget), self._settings.orientations
        order = np.argsort(keys.astype(np.uint32))  # by place, so that neighbours share the cache
        fits = self._fits_of(keys, order)
        angles, counts = np.empty((len(keys), most), np.float32), np.empty(len(keys), np.int32)
        self._for_each(cpu_patches.orient, order, (fits,), (angles, counts))
        slots = np.flatnonzero(np.arange(most) < counts[:, None])[: self._settings.limit]
        fits, response = fits.take(slots // most, axis=0), (~keys[slots // most] >> 32).astype(np.uint32)
        xy, size, level = fits[:, :2].copy(), fits[:, 2].copy(), fits[:, 3].astype(np.int32)
        return [xy, size, angles.take(slots), response.view(np.float32), level]

    def _fits_of(self, keys: NDArray[np.uint64], order: NDArray[np.int64]) -> NDArray[np.float32]:
        """The fits of the extrema with these keys, which `order` sorts by place."""
        strong = np.flatnonzero(self._keys <= keys.max(initial=0))
        places_and_rows = np.sort(self._keys[strong] << 32 | strong.view(np.uint64))
        rows = np.empty(len(keys), np.uint32)
        rows[order] = places_and_rows[places_and_rows.searchsorted(keys[order] << 32)]
        return self._fits.take(rows, axis=0)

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
        return ScaleSpace(settings, frame, workspace).find()


def extract(settings: Settings, frame: Frame) -> list[NDArray[Any]]:
    """The columns of a frame's features."""
    with checkout("sift", Workspace) as workspace:
        space = ScaleSpace(settings, frame, workspace)
        xy, size, angle, response, level = space.find()
        order = np.argsort(level * frame.shape[0] + xy[:, 1])
        return [xy, size, angle, response, level, space.describe(Points(xy, size, angle), order)]


def describe(settings: Settings, frame: Frame, points: Points) -> NDArray[np.uint8]:
    """The descriptors of given points."""
    with checkout("sift", Workspace) as workspace:
        space = ScaleSpace(settings, frame, workspace, searching=False)
        return space.describe(points, np.argsort(points.xy[:, 1]))
