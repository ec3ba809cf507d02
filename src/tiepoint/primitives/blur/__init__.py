"""Separable, symmetric filters on float32 planes, with borders mirrored about the outermost pixel.

Columns are filtered first, then rows. Each pass starts from centre × taps[0] and adds
(before + after) × taps[i] for i = 1, 2, ... by fused multiply-add. That order is the same on every device,
and makes the result of a flipped image exactly the flipped result.
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.primitives.plane import Plane

MAX_RADIUS = 32
Taps = tuple[float, ...]
"""A filter's weights from its centre outwards, each a float32."""


class BlurJob(NamedTuple):
    """One plane to filter. `target` is a padded plane of the same size.

    `halved`, if given, lies in the same array as `target` and gets its pixels of even row and column.
    """

    source: Plane
    target: Plane
    halved: Plane | None = None


def gaussian_taps(sigma: float, radius: int | None = None) -> Taps:
    """A sampled Gaussian that sums to 1, by default cut off at 3σ."""
    radius = math.ceil(3 * sigma) if radius is None else radius
    assert radius <= MAX_RADIUS
    weights = [math.exp(-0.5 * (distance / sigma) ** 2) for distance in range(radius + 1)]
    return tuple(float(np.float32(weight / (2 * math.fsum(weights) - 1))) for weight in weights)
