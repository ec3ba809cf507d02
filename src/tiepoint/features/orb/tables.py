"""What the CPU and the GPU share of ORB: its constants, its pattern and the layout of its pyramid."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.features.fast.settings import Search
from tiepoint.features.selection import Budget, Level
from tiepoint.primitives.blur import gaussian_taps
from tiepoint.primitives.plane import Plane, padded_plane
from tiepoint.primitives.resize import Chain

DESCRIPTOR_SIZE = 32
PATCH_RADIUS = 15
PATCH_SIZE = 2.0 * PATCH_RADIUS + 1
# How far along either axis a turned point of the pattern can fall.
REACH = 18
BLUR_RADIUS = 3
BLUR_TAPS = np.array(gaussian_taps(2.0, BLUR_RADIUS), np.float32)
HARRIS_RADIUS = 3
HARRIS_K = 0.04
# Makes a sum of squared Sobel gradients a mean, in units of the value range.
HARRIS_SCALE = (4 * (2 * HARRIS_RADIUS + 1) * 255.0) ** -2
# Half the height of each column of the disc, as OpenCV rounds it, and of a 32nd that is outside.
_HALF_DISC = [15, 15, 15, 15, 14, 14, 14, 13, 13, 12, 11, 10, 9, 8, 6, 3]
DISC = np.array([*_HALF_DISC[:0:-1], *_HALF_DISC, -1], np.int32)
# Float32's rounding, as a share of a coordinate.
LATTICE_TOLERANCE = 5e-7
# Given points are held to this many pixels from the origin.
FARTHEST = float(1 << 24)

_SHORTLIST = 2
_MAX_PYRAMID = (1 << 31) - (1 << 29)


class Settings(NamedTuple):
    """The checked options of `ORB`."""

    search: Search
    limit: int
    spread: tuple[int, int] | None
    levels: int
    scale_factor: float
    harris: bool
    wta_k: int
    blur: bool


def _draws() -> Iterator[int]:
    """OpenCV's multiply-with-carry generator, from the seed that its ORB uses."""
    state = 0x12345678
    while True:
        state = state % 2**32 * 4164903690 + (state >> 32)
        yield state % 2**32


@cache
def pattern(wta_k: int) -> NDArray[np.float32]:
    """The points that a descriptor samples, as (point of a byte, x or y, byte)."""
    points = np.loadtxt(Path(__file__).with_name("pattern.txt"), np.float32).reshape(-1, 2).tolist()
    if wta_k > 2:
        draws, drawn = _draws(), list[list[float]]()
        while len(drawn) < 4 * DESCRIPTOR_SIZE * wta_k:
            point = points[next(draws) % len(points)]
            if point not in drawn[len(drawn) // wta_k * wta_k :]:
                drawn.append(point)
        points = drawn
    return np.array(points, np.float32).reshape(DESCRIPTOR_SIZE, -1, 2).transpose(1, 2, 0).copy()


class Pyramid:
    """The image and the smaller levels that have room for a point, one after another in an array.

    Attributes:
        scales: Each level's nominal scale. Its true one differs by the rounding of its size.
        budget: What is kept in the end.
        shortlist: What is kept by FAST's score for Harris's measure to choose from.
    """

    def __init__(self, settings: Settings, shape: tuple[int, int], padded: bool) -> None:
        self.planes: list[Plane] = []
        self.size = 0
        scales: list[np.float32] = []
        for level in range(settings.levels):
            # In OpenCV's precision, so that sizes are rounded the same way.
            scale = np.float32(float(np.float32(settings.scale_factor)) ** level)
            height, width = (round(np.float32(side) * (1 / scale)) for side in shape) if level else shape
            if level and min(height, width) <= 2 * settings.search.border:
                break
            plane = (
                padded_plane(self.size, height, width) if padded else Plane(self.size, width, height, width)
            )
            self.planes.append(plane)
            scales.append(scale)
            self.size = plane.end
        if self.size > _MAX_PYRAMID:
            raise InputError(
                f"the pyramid would have {self.size:,} pixels, over the limit of {_MAX_PYRAMID:,}; "
                "use fewer levels, a larger scale_factor or a smaller image"
            )
        self.scales, self.chain = np.array(scales), Chain(self.planes)
        levels = (Level(*plane, 1 / float(scale)) for plane, scale in zip(self.planes, scales, strict=True))
        self.budget = Budget(settings.limit, settings.spread, tuple(levels))
        self.shortlist = self.budget._replace(limit=_SHORTLIST * settings.limit)
