"""Which views are simulated, and where their pixels lie in the image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.images.frame import MAX_PIXELS

# The directions of a tilt t are at most this many degrees over t apart, as in ASIFT.
_TURN = 72
# The blur before thinning, in the view's pixels, and where it is cut off.
_BLUR, _REACH = 0.6, 2.5
# The image's outline is an edge in a turned view, and points this close to it are left out.
_MARGIN = 3.0

# Where `Sampling.numbers` has the (x, y) of the first pixel and the steps to the next column and row, the
# same three for the samples, the margin, and the factor of a keypoint's size.
PIXELS, SAMPLES, MARGIN, SIZE = 0, 6, 12, 13


class Squeeze(NamedTuple):
    """A view: the image scaled by `zoom`, and shortened by `tilt` along the direction `angle`, in degrees."""

    tilt: float
    angle: float
    zoom: float


class Sampling(NamedTuple):
    """How a view of this `shape` is made. Each pixel steps over `along` × `across` samples."""

    shape: tuple[int, int]
    along: int
    across: int
    numbers: NDArray[np.float32]
    taps: NDArray[np.float32]


def squeezes(tilts: Sequence[float], zoom: float) -> list[Squeeze]:
    """The image as it is, and then each tilt in evenly spread directions."""
    counts = [(1.0, 1), *((tilt, math.ceil(180 * tilt / _TURN)) for tilt in tilts)]
    return [Squeeze(tilt, 180 * turn / count, zoom) for tilt, count in counts for turn in range(count)]


def sampling(squeeze: Squeeze, shape: tuple[int, int]) -> Sampling:
    """The smallest view that holds all of an image."""
    cosine, sine = math.cos(math.radians(squeeze.angle)), math.sin(math.radians(squeeze.angle))
    axes, lengths = np.array([[cosine, sine], [-sine, cosine]]), np.array([squeeze.tilt, 1]) / squeeze.zoom
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (shape[1] - 1, shape[0] - 1) @ axes.T
    width, height = (int(side + 1e-6) + 1 for side in np.ptp(corners, axis=0) / lengths)
    if height * width > MAX_PIXELS:
        raise InputError(
            f"a simulated view would have {width} × {height} pixels, over the limit of {MAX_PIXELS:,}; "
            "lower zoom, or crop the image"
        )
    along, across = (math.ceil(length - 1e-6) for length in lengths)
    first, steps = corners.min(axis=0) @ axes, axes * lengths[:, None]
    fine = steps / [[along], [across]]
    margin = _MARGIN if squeeze.angle else -0.5
    numbers = [first, *steps, first - fine[1] * (across - 1) / 2, *fine, [margin, math.sqrt(lengths.prod())]]
    sigma = _BLUR * math.sqrt(max(lengths[0] ** 2 - 1, 1e-6)) * along / lengths[0]
    radius = round(_REACH * sigma)
    taps = np.exp(-0.5 * np.square(np.arange(-radius, radius + 1) / sigma))
    taps /= taps.sum() * across
    return Sampling(
        (height, width), along, across, np.concatenate(numbers).astype(np.float32), taps.astype(np.float32)
    )
