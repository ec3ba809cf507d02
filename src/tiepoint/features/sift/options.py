"""The public `SIFT` extractor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.device import Array
from tiepoint.errors import DeviceMemoryError
from tiepoint.features.algorithm import Recipe
from tiepoint.features.columns import Points
from tiepoint.features.extractor import Extractor
from tiepoint.features.selection import Spread, checked_limit, checked_spread
from tiepoint.features.sift.gpu import SiftPlan
from tiepoint.features.sift.tables import DESCRIPTOR_SIZE, Settings, with_advice
from tiepoint.images.frame import Frame


@dataclass(frozen=True, kw_only=True)
class SIFT(Extractor):
    """Scale- and rotation-invariant features with 128-byte descriptors, compared under "l2".

    ``SIFT(upsample=True, root=False, ranking="contrast", contrast_threshold=0.04)`` is OpenCV's set-up,
    and its descriptors can be matched with OpenCV's.

    Attributes:
        max_features: How many of the strongest to keep, or None for all.
        upsample: Double the image first. That finds finer points, in about three times the memory.
        contrast_threshold: The least contrast, as a share of the value range and in OpenCV's sense: the
            difference of Gaussians times `layers`.
        edge_threshold: The largest ratio of principal curvatures. Points along edges have a high one.
        root: Give RootSIFT (kind "rootsift"), which matches better, and not plain descriptors (kind "sift").
        ranking: `response` is contrast × size² for "scale", which favours points that are found again in
            other views, and contrast alone for "contrast".
        layers: Scales searched in each octave, from 2 to 5. By default 3 with upsampling and 4 without.
        sigma: The blur of the finest scale, in pixels of the image after any upsampling. By default 1.6
            with upsampling and 0.9 without.
        spread: Share `max_features` evenly among a grid of cells: n for n × n, or (rows, columns). Each
            point then has one orientation, so that a cell's share goes to distinct places.

    Example:
        >>> import numpy as np
        >>> y, x = np.mgrid[:64, :64]
        >>> blob = np.exp(-((x - 40) ** 2 + (y - 24) ** 2) / 32)
        >>> SIFT(max_features=1).extract(blob).xy.round().tolist()
        [[40.0, 24.0]]
    """

    max_features: int | None = 8192
    upsample: bool = False
    contrast_threshold: float = 0.005
    edge_threshold: float = 10.0
    root: bool = True
    ranking: str = "scale"
    layers: int | None = None
    sigma: float | None = None
    spread: Spread = None

    @cached_property
    def _settings(self) -> Settings:
        upsample = checks.flag("upsample", self.upsample)
        # Without upsampling, finer and closer scales make up for the octave that is missing.
        layers, sigma = (3, 1.6) if upsample else (4, 0.9)
        return Settings(
            limit=checked_limit(self.max_features),
            spread=checked_spread(self.spread),
            upsample=upsample,
            contrast=checks.number("contrast_threshold", self.contrast_threshold, 0, 1000),
            edge=checks.number("edge_threshold", self.edge_threshold, 1, 1e6, above=True),
            root=checks.flag("root", self.root),
            by_scale=checks.choice("ranking", self.ranking, ("scale", "contrast")) == "scale",
            layers=checks.integer("layers", layers if self.layers is None else self.layers, 2, 5),
            sigma=checks.number(
                "sigma", sigma if self.sigma is None else self.sigma, 1.1 if upsample else 0.6, 2.5
            ),
        )

    @property
    def kind(self) -> str:
        return "rootsift" if self.root else "sift"

    @property
    def metric(self) -> str:
        return "l2"

    @property
    def descriptor_size(self) -> int:
        return DESCRIPTOR_SIZE

    def _recipe(self, frame: Frame) -> Recipe:
        return SiftPlan, self._settings

    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.sift import cpu

        try:
            return cpu.extract(self._settings, frame)
        except DeviceMemoryError as error:
            raise with_advice(error, self._settings) from error.__cause__

    def _detect_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.sift import cpu

        return cpu.detect(self._settings, frame)

    def _describe_on_cpu(self, frame: Frame, points: Points) -> NDArray[np.uint8]:
        from tiepoint.features.sift import cpu

        return cpu.describe(self._settings, frame, points)
