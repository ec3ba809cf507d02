"""What EXIF says about a camera, and which photos share one."""

import json
import math
import posixpath
from numbers import Real
from typing import Any, NamedTuple

_MAKE, _MODEL, _FOCAL_MM, _FOCAL_35MM = 271, 272, 37386, 41989
_ORIGINAL_WIDTH, _ORIGINAL_HEIGHT, _SENSOR_RESOLUTION, _SENSOR_UNIT = 40962, 40963, 41486, 41488
_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_FILM_DIAGONAL_MM = math.hypot(36, 24)


class Lens(NamedTuple):
    """A camera's make, model and zoom, or "" if one is unknown, and its focal length in pixels, or 0."""

    label: str
    focal: float


def lens_of(tags: dict[int, Any], shape: tuple[int, int]) -> Lens:
    """The lens of an image with these EXIF tags."""

    def positive(tag: int) -> float:
        value = tags.get(tag)
        return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0.0

    millimetres, equivalent = positive(_FOCAL_MM), positive(_FOCAL_35MM)
    focal = equivalent / _FILM_DIAGONAL_MM * math.hypot(*shape)
    if not focal and (unit := _UNIT_MM.get(int(positive(_SENSOR_UNIT) or 2))):
        # The resolution is the sensor's, and the photo may have been resized since.
        original = max(positive(_ORIGINAL_WIDTH), positive(_ORIGINAL_HEIGHT)) or max(shape)
        focal = millimetres * positive(_SENSOR_RESOLUTION) / unit * max(shape) / original
    make, model = (str(tags.get(tag, "")).strip(" \0") for tag in (_MAKE, _MODEL))
    known = make and model and (millimetres or equivalent)
    return Lens(f"{make} {model}, {millimetres:g} mm ({equivalent:g} mm)" if known else "", focal)


def camera_key(sharing: str, name: str, shape: tuple[int, int], lens: Lens) -> str:
    """Photos with the same key share a camera. Those of different sizes never can."""
    group = {"auto": lens.label or name, "shared": "", "folder": posixpath.dirname(name), "each": name}
    return json.dumps([group[sharing], shape[1], shape[0]])
