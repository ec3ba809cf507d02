"""An image at sizes that halve, on the host. Pixels that are masked or missing are NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.boxes import Flags
from tiepoint.correlation.picture import take_picture
from tiepoint.devices.device import Array
from tiepoint.geometry.model import Doubles

Pixels = NDArray[np.float32]

# A hot pixel stands above its neighbours by this many times their range. A star raises them too.
_HOT = 3
_NEIGHBOURS = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]


class Pyramid:
    """``pyramid[level]`` is the mean of the usable pixels in blocks of 2 ** level a side."""

    def __init__(self, grey: Array, usable: Flags | None) -> None:
        pixels = take_picture(grey, usable).pixels.astype(np.float32)
        if usable is not None:
            pixels[~usable] = np.nan
        _mend_hot_pixels(pixels)
        self._levels = [pixels]

    def __getitem__(self, level: int) -> Pixels:
        while len(self._levels) <= level:
            self._levels.append(_halved(self._levels[-1]))
        pixels: Pixels = self._levels[level]
        return pixels


def _mend_hot_pixels(pixels: Pixels) -> None:
    """They stay put while the scene moves, and would hold a sparse one still."""
    above, below = pixels[:-2, 1:-1], pixels[2:, 1:-1]
    left, right = pixels[1:-1, :-2], pixels[1:-1, 2:]
    high, low = (pick(pick(above, below), pick(left, right)) for pick in (np.maximum, np.minimum))
    y, x = np.nonzero(pixels[1:-1, 1:-1] - high > _HOT * (high - low))
    ring = np.array([pixels[y + 1 + down, x + 1 + across] for down, across in _NEIGHBOURS])
    hot = pixels[y + 1, x + 1] - ring.max(0) > _HOT * np.ptp(ring, axis=0)
    pixels[y[hot] + 1, x[hot] + 1] = ring.mean(0)[hot]


def _halved(pixels: Pixels) -> Pixels:
    height, width = (side // 2 * 2 for side in pixels.shape)
    corners = [pixels[y:height:2, x:width:2] for y in range(2) for x in range(2)]
    mean: Pixels = (corners[0] + corners[1] + corners[2] + corners[3]) * np.float32(0.25)
    if (partial := np.isnan(mean)).any():
        values = np.array([corner[partial] for corner in corners])
        with np.errstate(invalid="ignore"):
            mean[partial] = np.nansum(values, 0) / np.isfinite(values).sum(0)
    return mean


def from_level(level: int) -> Doubles:
    """The matrix from a level's pixels to the image's."""
    size = 2.0**level
    return np.array([[size, 0, (size - 1) / 2], [0, size, (size - 1) / 2], [0, 0, 1]])


def at_level(matrix: Doubles, level: int) -> Doubles:
    """A matrix between two images, as one between their levels. A negative level undoes that."""
    return from_level(-level) @ matrix @ from_level(level)


def mapped(matrix: NDArray[Any], xy: NDArray[Any]) -> Doubles:
    """Where a matrix sends (N, 2) points."""
    moved: Doubles = xy @ matrix[:, :2].T + matrix[:, 2]
    return moved[:, :2] / moved[:, 2:]
