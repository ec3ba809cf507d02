"""Where a photo was taken, by its EXIF."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.images.read import GPS_TAGS, read_exif
from tiepoint.poses.priors import from_degrees

_LATITUDE_SIDE, _LATITUDE, _LONGITUDE_SIDE, _LONGITUDE, _BELOW_SEA, _ALTITUDE = range(1, 7)
_STATUS = 9


class Place(NamedTuple):
    """Degrees north and east, and metres above the sea or NaN."""

    latitude: float
    longitude: float
    altitude: float


def place_of(tags: dict[int, Any]) -> Place | None:
    """The place in these EXIF tags. A receiver without a fix writes zeros, or the status V."""
    gps = tags.get(GPS_TAGS, {})

    def says(tag: int, letter: str) -> bool:
        return str(gps.get(tag, "")).upper().startswith(letter)

    latitude = _number(gps.get(_LATITUDE)) * (-1 if says(_LATITUDE_SIDE, "S") else 1)
    longitude = _number(gps.get(_LONGITUDE)) * (-1 if says(_LONGITUDE_SIDE, "W") else 1)
    altitude = _number(gps.get(_ALTITUDE)) * (-1 if gps.get(_BELOW_SEA) in (1, b"\1") else 1)
    fixed = (
        abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude or longitude) and not says(_STATUS, "V")
    )
    return Place(latitude, longitude, altitude) if fixed else None


def _number(value: Any) -> float:
    """A number, or degrees with their minutes and seconds. NaN for anything else."""
    try:
        parts = value if isinstance(value, tuple) else (value,)
        return sum(float(part) / 60**at for at, part in enumerate(parts[:3]))
    except (TypeError, ValueError):
        return math.nan


def gps_poses(files: Mapping[str, Path]) -> dict[str, NDArray[np.float64]]:
    """Unturned poses for the photos that have a place. All are at sea level: altitudes are less sure."""
    places = {name: place for name, path in files.items() if (place := place_of(read_exif(path)))}
    if not places:
        raise InputError("none of the photos has a GPS position in its EXIF; choose --pairs retrieval")
    poses = np.tile([0.0, 0, 0, 0, 0, 0, 1], (len(places), 1))
    latitude, longitude, _ = np.array(list(places.values())).T
    poses[:, :3] = from_degrees(latitude, longitude, np.zeros(len(places)))
    return dict(zip(places, poses, strict=True))
