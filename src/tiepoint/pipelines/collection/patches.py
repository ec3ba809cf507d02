"""The workers' part of refinement: cutting patches from one photo, and aligning patches in another.

A photo's patches come from many others. They are laid side by side as one reference, so that the work grows
with the photos and not with their pairs, and no worker needs two photos at once.
"""

import os
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tiepoint.correlation import settings as tracking
from tiepoint.correlation.picture import Picture, take_picture
from tiepoint.correlation.tie_points import MIN_SCORE, SMOOTH, SUBSET, align_patches
from tiepoint.devices.call import Call
from tiepoint.devices.device import DeviceLike
from tiepoint.devices.sizes import ceil_div, size_class
from tiepoint.errors import InputError
from tiepoint.images.read import read_image
from tiepoint.pipelines.collection.photos import shrink
from tiepoint.pipelines.collection.settings import Settings

Points = NDArray[np.float32]
"""(N, 4) x, y, size and angle, in a shrunk photo."""
Patches = NDArray[np.uint8]
"""(N, SIDE, SIDE), each around the whole pixel nearest to its point."""

_TRACKING = tracking.Settings(SUBSET, 0, "affine", SMOOTH, MIN_SCORE)
# The rim keeps a patch's neighbours in the reference out of its smoothed pixels and their slopes.
_HALF = _TRACKING.subset // 2 + 3
SIDE = 2 * _HALF + 1
_COLUMNS, _PATCHES_AT_ONCE = 64, 4096


@dataclass(frozen=True)
class Cutting:
    """A photo, its shape once shrunk, and some of its points."""

    path: Path
    shape: tuple[int, int]
    points: Points


@dataclass(frozen=True)
class Aligning(Cutting):
    """Each point also has an anchor, and the place of that anchor's patch among all `patches`."""

    anchors: Points
    slots: NDArray[np.int64]
    patches: Patches

    def __reduce__(self) -> tuple[Any, ...]:
        """Threads share all the patches, but a cluster's worker is sent only its own."""
        own = np.arange(len(self.slots)), self.patches[self.slots]
        return Aligning, (self.path, self.shape, self.points, self.anchors, *own)


def has_patch(points: Points, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Which points are far enough from a photo's border."""
    x, y = np.rint(points[:, 0]), np.rint(points[:, 1])
    return np.asarray((x >= _HALF) & (y >= _HALF) & (x < shape[1] - _HALF) & (y < shape[0] - _HALF))


def cut_patches(job: Cutting, settings: Settings, device: DeviceLike) -> Patches | None:
    """The patches of points that have one, or None if the photo cannot be read any more."""
    if (pixels := _read(job, settings)) is None:
        return None
    left, top = np.rint(job.points[:, :2]).astype(np.intp).T - _HALF
    patches = sliding_window_view(pixels, (SIDE, SIDE))[top, left]
    if patches.dtype == np.uint8:
        return np.asarray(patches)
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
    call, picture = Call(device), take_picture(pixels)
    # Equal parts, so that nearly all share one plan.
    size = ceil_div(len(xy), ceil_div(len(xy), _PATCHES_AT_ONCE))
    for part in (slice(first, first + size) for first in range(0, len(xy), size)):
        reference, placed = _side_by_side(job.patches, job.slots[part], job.anchors[part])
        starts = job.points[part].astype(np.float64)
        with _device_turns(os.getpid()):
            found, settled = align_patches(call, _TRACKING, (reference, picture), placed, starts, retry=False)
        xy[part][settled] = found[settled]
    return xy


def _side_by_side(
    patches: Patches, slots: NDArray[np.int64], anchors: Points
) -> tuple[Picture, NDArray[np.float64]]:
    """Some patches as one picture, in one of a few shapes so that plans are reused, and their points."""
    filled = np.pad(slots, (0, size_class(len(slots)) - len(slots)), "edge")
    lines = filled.reshape(-1, 1, _COLUMNS) * SIDE + np.arange(SIDE)[:, None]
    pixels = patches.reshape(-1, SIDE).take(lines, axis=0)  # one copy, which does not hold the GIL
    row, column = np.divmod(np.arange(len(slots)), _COLUMNS)
    placed = anchors.astype(np.float64)
    placed[:, :2] += np.column_stack([column, row]) * SIDE + _HALF - np.rint(placed[:, :2])
    return Picture(pixels.reshape(-1, _COLUMNS * SIDE), None), placed


def _read(job: Cutting, settings: Settings) -> NDArray[Any] | None:
    try:
        pixels = shrink(read_image(job.path, upright=False), settings.max_size)
    except InputError:
        return None
    return pixels if pixels.shape == job.shape else None


@cache
def _device_turns(process: int) -> threading.Semaphore:
    """Many threads decode, but two fill a device, and each more would hold another plan."""
    return threading.Semaphore(2)
