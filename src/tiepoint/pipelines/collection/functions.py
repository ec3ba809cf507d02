"""The user's own function in the place of an extractor."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import to_host
from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.matching.descriptors import DescriptorSets

Function = Callable[[NDArray[Any]], Features]

_UNKNOWN_SIZE = 2  # which gives COLMAP's keypoint the scale 1


class Form(NamedTuple):
    """What all the descriptors in a database have in common."""

    kind: str
    metric: str
    width: int
    dtype: str

    def __str__(self) -> str:
        return f"{self.kind} descriptors of {self.width} {self.dtype} under {self.metric}"


def form_of(features: Features) -> Form:
    """That of features with descriptors and a metric."""
    rows = np.asarray(features.descriptors)
    return Form(features.kind, str(features.metric), rows.shape[1], rows.dtype.name)


def name_of(function: Any) -> str:
    """All that a later run can know a function by."""
    if isinstance(function, partial):
        return name_of(function.func)
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def features_by(
    function: Function, name: str, image: NDArray[Any], mask: NDArray[np.bool_] | None
) -> Features:
    """What the function finds within the mask, checked, as NumPy arrays with bytes or float32 descriptors."""
    found = function(image.copy())
    if not isinstance(found, Features) or found.descriptors is None:
        raise InputError(
            f"for {name}, the function {name_of(function)} gave {found!r:.60}; "
            "it must return tiepoint.Features(xy, descriptors=...)"
        )
    xy, size, angle, response, rows = map(
        to_host, (found.xy, found.size, found.angle, found.response, found.descriptors)
    )
    metric = found.metric or (None if rows.dtype == np.uint8 else "l2")  # bytes may be packed bits
    if metric is None:
        raise InputError(
            f"{name_of(function)} gives bytes; name their metric, as in Features(metric='hamming')"
        )
    rows = DescriptorSets("cpu", metric, {}).take(name, rows).rows
    height, width = image.shape
    if (abs(xy - [(width - 1) / 2, (height - 1) / 2]) > [width / 2 + 1, height / 2 + 1]).any():
        raise InputError(
            f"{name_of(function)} gave points outside the {width} × {height} pixels that it got for {name}; "
            "give x before y, and undo any resizing"
        )
    size = np.where(size > 0, size, _UNKNOWN_SIZE)
    features = Features(
        xy, size=size, angle=angle, response=response, descriptors=rows, kind=found.kind, metric=metric
    )
    x, y = np.rint(xy).clip(0, [width - 1, height - 1]).astype(np.intp).T
    return features if mask is None else features[mask[y, x]]
