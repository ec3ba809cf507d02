"""The public `Corners` detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.features.algorithm import Recipe
from tiepoint.features.columns import Points
from tiepoint.features.corners.gpu import CornersPlan
from tiepoint.features.corners.settings import MAX_BLOCK, MAX_DISTANCE, Search, Settings
from tiepoint.features.extractor import Extractor
from tiepoint.features.selection import Spread, checked_limit, checked_spread
from tiepoint.images.frame import Frame


@dataclass(frozen=True, kw_only=True)
class Corners(Extractor):
    """Shi and Tomasi's corners, which `optical_flow` follows best: kept apart, and without descriptors.

    `response` is the mean square of the gradient in its weaker direction, on a value range of 255. No corner
    is found on the outermost ``block // 2 + 2`` pixels, or with `subpixel` on the outermost 4.

    Attributes:
        max_features: How many of the strongest to keep, or None for all.
        min_distance: No two corners are nearer than so many pixels. The stronger one stays.
        quality: A corner's response exceeds this share of the strongest one's.
        block: The side of the square over which the gradient is averaged; odd, from 3 to 15.
        subpixel: Move each corner from its pixel to where its edges meet, by up to 2 pixels each way.
        spread: Share `max_features` evenly among a grid of cells: n for n × n, or (rows, columns).

    Example:
        >>> import numpy as np
        >>> image = np.zeros((40, 60), np.uint8)
        >>> image[10:30, 20:50] = 200
        >>> Corners().extract(image).xy.round(1)
        array([[19.6,  9.6],
               [49.4,  9.6],
               [19.6, 29.4],
               [49.4, 29.4]], dtype=float32)
    """

    max_features: int | None = 1000
    min_distance: float = 8
    quality: float = 0.01
    block: int = 3
    subpixel: bool = True
    spread: Spread = None

    @cached_property
    def _settings(self) -> Settings:
        if not checks.integer("block", self.block, 3, MAX_BLOCK) % 2:
            raise InputError(f"block must be odd, so that it has a centre, not {self.block}")
        search = Search(
            block=int(self.block),
            quality=checks.number("quality", self.quality, 0, 1),
            min_distance=checks.number("min_distance", self.min_distance, 0, MAX_DISTANCE),
            subpixel=checks.flag("subpixel", self.subpixel),
        )
        return Settings(search, checked_limit(self.max_features), checked_spread(self.spread))

    @property
    def kind(self) -> str:
        return "corners"

    @property
    def metric(self) -> None:
        return None

    @property
    def descriptor_size(self) -> int:
        return 0

    def _recipe(self, frame: Frame) -> Recipe:
        return CornersPlan, self._settings

    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.corners import cpu

        return cpu.extract(self._settings, frame)

    def _describe(self, call: Call, frame: Frame, points: Points) -> Array:
        raise InputError("Corners makes no descriptors; describe them with ORB().describe(image, corners)")
