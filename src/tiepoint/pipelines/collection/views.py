"""A photo's features together with its lens, as they go to whoever matches them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tiepoint.cameras.camera import Camera
from tiepoint.features.record import Features, trusted_features
from tiepoint.pipelines.collection.functions import Form


class Optics(NamedTuple):
    """A photo's camera, and whether its focal length is only EXIF's word or a guess."""

    camera: Camera
    rough: bool


@dataclass(frozen=True, eq=False, repr=False)
class View(Features):
    """Features in the pixels of a shrunk photo, with the optics for those pixels if they are known."""

    optics: Optics | None = None

    def __getitem__(self, rows: Any) -> "View":
        part = object.__new__(View)
        vars(part).update(vars(super().__getitem__(rows)))
        return part


def stored_view(
    points: NDArray[np.float32],
    descriptors: NDArray[Any],
    form: Form,
    shape: tuple[int, int],
    optics: Optics | None,
) -> View:
    """From a database's x, y, size, angle and response. Checking and copying them again would delay a GPU."""
    size, angle, response = points[:, 2:].T.copy()
    view = trusted_features(
        View,
        xy=points[:, :2].copy(),
        size=size,
        angle=angle,
        response=response,
        level=np.zeros(len(points), np.int32),
        descriptors=descriptors,
        kind=form.kind,
        metric=form.metric,
        image_shape=shape,
        optics=optics,
    )
    return cast(View, view)


def optics_of(features: Features) -> Optics | None:
    """Plain features have none."""
    return features.optics if isinstance(features, View) else None


def bends_lines(a: Features, b: Features) -> bool:
    """Whether both lenses are known, and such that no fundamental matrix describes their photos."""
    cameras = [optics.camera for optics in map(optics_of, (a, b)) if optics]
    return len(cameras) == 2 and any(one.model != "pinhole" or one.distortion.any() for one in cameras)
