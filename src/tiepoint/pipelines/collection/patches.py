"""The workers' part of refinement: cutting patches from one photo, and aligning patches in another.

A photo's patches come from many others. They are laid side by side as one reference, so that the work grows
with the photos and not with their pairs, and no worker needs two photos at once.
"""

import os
import threading
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation import settings as tracking
from tiepoint.correlation.picture import Picture, take_picture
from tiepoint.correlation.tie_points import MIN_SCORE, SMOOTH, align_patches, keypoint_gradient
from tiepoint.devices.call import Call
from tiepoint.devices.device import DeviceLike
from tiepoint.devices.sizes import ceil_div, size_class
from tiepoint.errors import InputError
from tiepoint.features.orb.options import ORB
from tiepoint.images.read import read_image
from tiepoint.pipelines.collection import patch_kernels, pyramid
from tiepoint.pipelines.collection.neighbours import borrow_gradients
from tiepoint.pipelines.collection.patch_kernels import COLUMNS, HALF, SIDE, SUBSET
from tiepoint.pipelines.collection.photos import shrink
from tiepoint.pipelines.collection.settings import Settings

Points = NDArray[np.float32]
"""(N, 6) x, y, size and angle in a shrunk photo, the level of the point's patch or -1, and the photo's id."""
Patches = NDArray[np.uint8]
"""(N, SIDE, SIDE), each around the whole pixel of its level that is nearest to its point."""

_FIRST_ATTEMPT = tracking.Settings(SUBSET, 0, "affine", SMOOTH, MIN_SCORE)
# Most failures lie near an edge in depth or a border, or are seen too steeply for their keypoints' shapes. So
# they get a smaller patch, with the shape of some neighbours that settled.
_SECOND_ATTEMPT = replace(_FIRST_ATTEMPT, subset=17)
# A keypoint is halved until it is smaller than this, so that its patch holds what surrounds it. ORB's size is
# that of its descriptor's patch, which is much wider than its corner.
_LARGEST_SIZE, _LARGEST_ORB_SIZE = 12, 93
_PATCHES_AT_ONCE = 8192


@dataclass(frozen=True)
class _Job:
    """A photo, its shape once shrunk, and some of its points."""

    path: Path
    shape: tuple[int, int]
    points: Points


@dataclass(frozen=True)
class Cutting(_Job):
    """A thread cuts its patches straight `into` their place among all, if that is given."""

    into: Patches | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Cutting, (self.path, self.shape, self.points)


@dataclass(frozen=True)
class Aligning(_Job):
    """Each point also has an anchor, and the place of that anchor's patch among all `patches`."""

    anchors: Points
    slots: NDArray[np.int64]
    patches: Patches

    def __reduce__(self) -> tuple[Any, ...]:
        """Threads share all the patches, but a cluster's worker is sent only its own."""
        own = np.arange(len(self.slots)), self.patches[self.slots]
        return Aligning, (self.path, self.shape, self.points, self.anchors, *own)


def patch_levels(points: NDArray[np.float32], shape: tuple[int, int], settings: Settings) -> NDArray[np.intp]:
    """For x, y and size, the level that suits the size or a lower one near a border, or -1 if none fits."""
    largest = _LARGEST_ORB_SIZE if isinstance(settings.features, ORB) else _LARGEST_SIZE
    (x, y, size), found = points[:, :3].T, np.full(len(points), -1)
    room = np.minimum(np.minimum(x, shape[1] - 1 - x), np.minimum(y, shape[0] - 1 - y))
    for level in range(pyramid.LEVELS):
        # Two more pixels allow for the rounding of the position and of the level's shape.
        found += (room >= (HALF + 2) << level) & (size >= largest << level - 1 if level else True)
    return found


def cut_patches(job: Cutting, settings: Settings, device: DeviceLike) -> Patches | None:
    """The patches of points that have one, or None if the photo cannot be read any more."""
    if (pixels := _read(job, settings)) is None:
        return None
    patches = job.into
    if patches is None or patches.dtype != pixels.dtype:
        patches = np.empty((len(job.points), SIDE, SIDE), pixels.dtype)
    patch_kernels.cut(pixels, job.shape, job.points, patches)
    if patches.dtype == np.uint8:
        return patches
    # Correlation heeds neither level nor contrast, so each patch of a deep photo gets all 256 values.
    patches = np.nan_to_num(patches.astype(np.float64), posinf=0, neginf=0)
    patches -= patches.min((1, 2), keepdims=True)
    spread = patches.max((1, 2), keepdims=True)
    return np.asarray(np.rint(patches / np.where(spread > 0, spread, 1) * 255), np.uint8)


def align_photo(job: Aligning, settings: Settings, device: DeviceLike) -> NDArray[np.float32] | None:
    """(N, 2): where each anchor's patch fits near its point, or that point. None as for `cut_patches`."""
    xy = job.points[:, :2].copy()
    if not len(xy):
        return xy
    if (pixels := _read(job, settings)) is None:
        return None
    call, picture, settled = Call(device), take_picture(pixels), np.zeros(len(xy), np.bool_)
    gradient = keypoint_gradient(job.anchors[:, :4].astype(np.float64), job.points[:, :4].astype(np.float64))
    for attempt in (_FIRST_ATTEMPT, _SECOND_ATTEMPT):
        if attempt is _SECOND_ATTEMPT:
            borrow_gradients(job.points, job.anchors, settled, gradient)
        left = np.flatnonzero(~settled)
        # Equal parts, so that nearly all share one plan.
        for rows in np.array_split(left, ceil_div(len(left), _PATCHES_AT_ONCE)) if len(left) else ():
            _align(call, attempt, picture, job, rows, (xy, gradient, settled))
    return xy


def _align(
    call: Call, attempt: tracking.Settings, picture: Picture, job: Aligning, rows: Any, found: tuple[Any, ...]
) -> None:
    """Align some of a job's patches in the picture of its photo's levels.

    `found` has each point's position in the photo, its gradient and whether it has settled, and is updated.
    """
    # The reference has one of a few shapes, so that plans are reused.
    reference = np.empty((size_class(len(rows)) // COLUMNS * SIDE, COLUMNS * SIDE), np.uint8)
    placed, starts = np.empty((len(rows), 2)), np.empty((len(rows), 3))
    patch_kernels.side_by_side(job.patches, job.slots, rows, reference)
    patch_kernels.place(job.shape, job.points, job.anchors, rows, placed, starts)
    pictures, gradient = (Picture(reference, None), picture), found[1].take(rows, axis=0)
    with _device_turns(os.getpid()):
        aligned = align_patches(call, attempt, pictures, placed, starts, gradient)
    patch_kernels.keep_settled(job.shape, attempt.halves[0], job.anchors, rows, tuple(aligned), *found)


def _read(job: _Job, settings: Settings) -> NDArray[Any] | None:
    """The picture of a photo's levels."""
    try:
        pixels = shrink(read_image(job.path, upright=False), settings.max_size)
    except InputError:
        return None
    return pyramid.stacked(pixels) if pixels.shape == job.shape else None


@cache
def _device_turns(process: int) -> threading.Semaphore:
    """Many threads decode, but two fill a device, and each more would hold another plan."""
    return threading.Semaphore(2)
