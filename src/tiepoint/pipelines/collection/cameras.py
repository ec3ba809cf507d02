"""What EXIF says about a camera, and which photos share one."""

import json
import math
import posixpath
import warnings
from numbers import Real
from typing import Any, NamedTuple

from tiepoint.errors import TiepointError
from tiepoint.pipelines.collection.sensors import FOCAL_MM, MAKE, MODEL, listed_width

_FOCAL_35MM = 41989
_ORIGINAL_WIDTH, _ORIGINAL_HEIGHT, _SENSOR_RESOLUTION, _SENSOR_UNIT = 40962, 40963, 41486, 41488
_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_FILM_DIAGONAL_MM = math.hypot(36, 24)

# What cameras have: from a circular fisheye to the longest zoom, and from a phone's to an aerial sensor.
_EQUIVALENTS_MM = 4, 3000
_SENSORS_MM = 2.5, 120
# In units of the longer side. COLMAP's mapper takes any other focal length for a failure.
_FOCALS = 0.1, 10
# A long lens before a small sensor is more often a large camera's photo that an editor has shrunk.
_SMALL_SENSOR_MM, _LONGEST_BEFORE_SMALL = 12, 4
# COLMAP's list and EXIF count a sensor's margins differently, but not by this factor.
_MOST_DISAGREEMENT = 1.25


class Lens(NamedTuple):
    """What a photo's EXIF says, with "" or 0 for what it does not.

    Attributes:
        label: The camera and its zoom, if all of that is known.
        millimetres: The focal length.
        equivalent: The focal length that gives the same view on 35 mm film.
        sensor: The longer side of the sensor in millimetres, by its resolution.
    """

    label: str
    make: str = ""
    model: str = ""
    millimetres: float = 0
    equivalent: float = 0
    sensor: float = 0


def lens_of(tags: dict[int, Any], shape: tuple[int, int]) -> Lens:
    """The lens of an image with these EXIF tags."""

    def positive(tag: int) -> float:
        value = tags.get(tag)
        return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0.0

    millimetres, equivalent, resolution = map(positive, (FOCAL_MM, _FOCAL_35MM, _SENSOR_RESOLUTION))
    # The resolution is the sensor's, and the photo may have been resized since.
    pixels = max(positive(_ORIGINAL_WIDTH), positive(_ORIGINAL_HEIGHT)) or max(shape)
    sensor = resolution and pixels / resolution * _UNIT_MM.get(int(positive(_SENSOR_UNIT) or 2), 0)
    make, model = (str(tags.get(tag, "")).strip(" \0") for tag in (MAKE, MODEL))
    known = make and model and (millimetres or equivalent)
    label = f"{make} {model}, {millimetres:g} mm ({equivalent:g} mm)" if known else ""
    return Lens(label, make, model, millimetres, equivalent, sensor)


def focal_length(lens: Lens, shape: tuple[int, int]) -> float:
    """In pixels, or 0 if nothing gives a plausible one.

    An editor that shrinks a photo may record the new size beside the old resolution. The sensor then seems
    as much smaller, and the lens as much longer.
    """
    if _within(lens.equivalent, _EQUIVALENTS_MM):
        return lens.equivalent / _FILM_DIAGONAL_MM * math.hypot(*shape)
    if not lens.millimetres:
        return 0
    sensor = lens.sensor if _within(lens.sensor, _SENSORS_MM) else 0
    if sensor < _SMALL_SENSOR_MM and lens.millimetres > _LONGEST_BEFORE_SMALL * sensor:
        sensor = 0
    if listed := _listed(lens, needed=not sensor):
        if sensor and listed > _MOST_DISAGREEMENT * sensor:
            return 0  # shrunk, or cropped: the tags are the same, and the focal lengths are not
        sensor = sensor or listed
    focal = sensor and lens.millimetres / sensor
    return focal * max(shape) if _within(focal, _FOCALS) else 0


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]


def _listed(lens: Lens, needed: bool) -> float:
    try:
        return listed_width(lens.make, lens.model) if lens.make and lens.model else 0
    except TiepointError as error:
        if needed:
            warnings.warn(
                f"the photos of the {lens.make} {lens.model} get no focal length without COLMAP's list of "
                f"sensors: {error}",
                stacklevel=1,
            )
        return 0


def camera_key(sharing: str, name: str, shape: tuple[int, int], lens: Lens, calibrated: int | None) -> str:
    """Photos with the same key share a camera. Those of different sizes or calibrations never can."""
    group = {"auto": lens.label or name, "shared": "", "folder": posixpath.dirname(name), "each": name}
    if calibrated is not None:
        return json.dumps([(group | {"auto": ""})[sharing], shape[1], shape[0], calibrated])
    return json.dumps([group[sharing], shape[1], shape[0]])
