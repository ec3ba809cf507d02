"""The public `Tilted` extractor, and the extractor of one chosen view."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from tiepoint import checks
from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.features.algorithm import Recipe
from tiepoint.features.columns import Points
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import POOLED
from tiepoint.features.tilted.gpu import PoolPlan
from tiepoint.features.tilted.tables import Squeeze, squeezes
from tiepoint.images.frame import BYTE_RANGE, Frame

MIN_ZOOM, _MAX_ZOOM = 0.01, 4
_MAX_TILT, _MOST_TILTS = 16, 8
_ANY_VIEW = Frame(np.empty((0, 0), np.float32), None, BYTE_RANGE)

Views = tuple[tuple[Squeeze, Extractor], ...]


def describing(features: object, name: str = "features") -> Extractor:
    """The extractor, if it is one whose features can be matched."""
    if not isinstance(features, Extractor):
        raise InputError(f"{name} must be an extractor such as tiepoint.SIFT(), not {features!r}")
    if not features.descriptor_size:
        kind = type(features).__name__
        raise InputError(
            f"matching needs features with descriptors, and {kind} has none; use SIFT, ORB or AKAZE"
        )
    return features


@dataclass(frozen=True)
class _OnViews(Extractor):
    """Another extractor at work on simulated views. `_settings` are those `Views`."""

    extractor: Extractor
    max_features = None  # each view has a limit of its own

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{field.name: getattr(self, field.name) for field in fields(self)}), ()

    @property
    def kind(self) -> str:
        return self.extractor.kind

    @property
    def metric(self) -> str | None:
        return self.extractor.metric

    @property
    def descriptor_size(self) -> int:
        return self.extractor.descriptor_size

    def _recipe(self, frame: Frame) -> Recipe:
        views = cast(Views, self._settings)
        return PoolPlan, tuple((squeeze, extractor._recipe(_ANY_VIEW)) for squeeze, extractor in views)

    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        from tiepoint.features.tilted import cpu

        return cpu.extract(cast(Views, self._settings), frame)

    def _describe(self, call: Call, frame: Frame, points: Points) -> Array:
        return self.extractor._describe(call, frame, points)


@dataclass(frozen=True)
class Tilted(_OnViews):
    """Features that survive a steep change of viewpoint: those of simulated views, pooled.

    Its rows come view by view, the strongest first in each, with positions, sizes and angles in the image
    itself. Their `kind` starts with "tilted ", by which `match` knows that one point has several rows.
    `describe` simulates nothing.

    Attributes:
        extractor: What finds and describes each view's points. A view keeps its `max_features` over the tilt.
        tilts: Up to 8 factors, above 1 and at most 16, by which the image is squeezed. A tilt t is tried in
            2.5 t directions, and costs about four extractions. The image itself is always the first view.
        zoom: Scales every view, by 0.01 to 4. Less than 1 saves time on a large image.

    Example:
        >>> import numpy as np
        >>> image = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
        >>> Tilted(tp.SIFT(max_features=20), tilts=(2,)).extract(image)
        <Features: 70 tilted rootsift points>
    """

    _: KW_ONLY
    tilts: Sequence[float] = (2, 4)
    zoom: float = 1.0

    @cached_property
    def _settings(self) -> Views:
        if isinstance(describing(self.extractor, "extractor"), _OnViews):
            raise InputError("extractor is tilted already; give one Tilted all the tilts")
        listed = self.tilts.tolist() if isinstance(self.tilts, np.ndarray) else self.tilts
        if not isinstance(listed, tuple | list) or len(listed) > _MOST_TILTS:
            raise InputError(f"tilts must be up to {_MOST_TILTS} numbers, such as (2, 4), not {listed!r}")
        vars(self)["tilts"] = tuple(listed)
        tilts = [checks.number("each of tilts", tilt, 1, _MAX_TILT, above=True) for tilt in listed]
        views = squeezes(tilts, checks.number("zoom", self.zoom, MIN_ZOOM, _MAX_ZOOM))
        if (limit := self.extractor.max_features) is None:
            return tuple((view, self.extractor) for view in views)
        each = {tilt: limited(self.extractor, math.ceil(min(limit, 1e9) / tilt)) for tilt in (1.0, *tilts)}
        return tuple((view, each[view.tilt]) for view in views)

    @property
    def kind(self) -> str:
        return POOLED + self.extractor.kind


@dataclass(frozen=True)
class Squeezed(_OnViews):
    """The features of one view."""

    squeeze: Squeeze

    @cached_property
    def _settings(self) -> Views:
        return ((self.squeeze, self.extractor),)


def limited(extractor: Extractor, count: int) -> Extractor:
    """The extractor, keeping at most so many features."""
    fewer: Extractor = replace(cast(Any, extractor), max_features=min(count, extractor.max_features or count))
    return fewer
