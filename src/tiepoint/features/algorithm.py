"""What a detector must supply. `Extractor` builds the public methods on it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.features import gpu
from tiepoint.features.columns import Points, empty_columns
from tiepoint.features.record import Features, trusted_features
from tiepoint.images.frame import Frame

Recipe = tuple[gpu.PlanMaker, Hashable]
"""A kind of plan, and the settings that it is made from."""


class Algorithm(ABC):
    """A detector on every device. The CPU's methods import their kernels, which a GPU's work never needs."""

    max_features: int | None

    @property
    @abstractmethod
    def kind(self) -> str:
        """The `Features.kind` of its results."""

    @property
    @abstractmethod
    def metric(self) -> str | None:
        """The distance under which its descriptors are compared."""

    @property
    @abstractmethod
    def descriptor_size(self) -> int:
        """The bytes in a descriptor, or 0 if it makes none."""

    @property
    @abstractmethod
    def _settings(self) -> Hashable:
        """The options, checked and in the form that the kernels take. Make it a ``cached_property``."""

    @abstractmethod
    def _recipe(self, frame: Frame) -> Recipe:
        """The plan that a GPU needs for a frame."""

    @abstractmethod
    def _extract_on_cpu(self, frame: Frame) -> Sequence[Array]:
        """The CPU's part of `_extract`."""

    def _detect_on_cpu(self, frame: Frame) -> Sequence[Array]:
        """The columns without descriptors. Override it where leaving those out saves time."""
        return self._extract_on_cpu(frame)[:5]

    def _describe_on_cpu(self, frame: Frame, points: Points) -> NDArray[np.uint8]:
        """The CPU's part of `_describe`. A detector without descriptors overrides that method instead."""
        raise NotImplementedError

    def _extract(self, call: Call, frame: Frame) -> Sequence[Array]:
        """The columns xy, size, angle, response, level and any descriptors, for a frame with pixels."""
        if call.gpu is None:
            return self._extract_on_cpu(frame)
        return gpu.extract(call, *self._recipe(frame), frame)

    def _describe(self, call: Call, frame: Frame, points: Points) -> Array:
        """The descriptors of one or more points, in a frame of at least 2 x 2 pixels."""
        if call.gpu is None:
            return self._describe_on_cpu(frame, points)
        return gpu.describe(call, *self._recipe(frame), frame, points)

    def _features_of(self, call: Call, frame: Frame) -> Features:
        columns = self._extract(call, frame) if frame.pixels.size else empty_columns(0, self.descriptor_size)
        return self._features(call, frame, columns)

    def _keypoints_of(self, call: Call, frame: Frame) -> Features:
        """Features that need no descriptors. A GPU makes those all the same, since its plan runs as one."""
        if call.gpu is None and frame.pixels.size:
            return self._features(call, frame, self._detect_on_cpu(frame))
        return self._features_of(call, frame)

    def _features(self, call: Call, frame: Frame, columns: Sequence[Array]) -> Features:
        xy, size, angle, response, level = map(call.give, columns[:5])
        return trusted_features(
            xy=xy,
            size=size,
            angle=angle,
            response=response,
            level=level,
            descriptors=call.give(columns[5]) if self.descriptor_size and len(columns) > 5 else None,
            kind=self.kind,
            metric=self.metric,
            image_shape=frame.shape,
        )
