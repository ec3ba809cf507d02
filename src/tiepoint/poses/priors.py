"""The poses in a table of photos: positions in metres or degrees, perhaps with rotations."""

import re

import numpy as np
from numpy.typing import NDArray

from tiepoint.poses.trajectory import check_scalar_last, table_poses
from tiepoint.tables import Table

_POSITIONS = [("x", "y", "z"), ("tx", "ty", "tz"), ("easting", "northing", "altitude")]
_POSITIONS += [("latitude", "longitude", "altitude"), ("latitude", "longitude", "z")]
_ROTATION = ("qx", "qy", "qz", "qw")
_SYNONYMS = {"lat": "latitude", "lon": "longitude", "long": "longitude", "lng": "longitude"}
_SYNONYMS |= dict.fromkeys(("alt", "height", "elevation"), "altitude")
# What surrounds a column's name, as in "GPSLatitude", "Y/Latitude", "z [m]" or "lat_deg".
_DECORATION = re.compile(r"^gps|^[xyz]/|[\[(].*|[ _](m|deg)$|[\W_]")
_METRIC_UNIT = re.compile(r"[\[( _]([cmk]?m|met(er|re)s?)[\])]?$")
_NO_GPS_UNIT = re.compile(r"[\[(](rad|ft|feet|foot|km)")
# The line above the rows of OpenDroneMap's geo.txt, which are "name x y [z] [others]".
_PROJECTION = re.compile(r'(?im)^[ \t"]*(epsg:\d+|wgs84 utm|\+proj=\w+)')
_IN_DEGREES = re.compile(r"epsg:(4326|4979)|\+proj=(lon|lat)\w+")
_GPS_COLUMNS = (2, 3, 6, 8)  # Pix4D adds three angles, and then two accuracies
_NAME_THEM = (
    "name each in a header, with x y z or latitude longitude altitude among them, "
    "and qx qy qz qw if there are rotations"
)
_WHICH_IS_LATITUDE = (
    "they may be degrees, so name each in a header, with latitude longitude altitude (COLMAP's order) or "
    "longitude latitude altitude among them, or else x_m y_m z_m for lengths"
)
_EARTH_RADIUS = 6_371_000.0  # a sphere is near enough to tell which photos are neighbours


def prior_poses(table: Table, name_column: int) -> NDArray[np.float64]:
    """(N, 7) unit rows. Places on the globe become metres from its centre."""
    others = [at for at in range(len(table.rows[0])) if at != name_column]
    projection = _PROJECTION.search(table.preamble)
    system = projection[1].lower() if projection else None
    # A projection with a word for each column passes for a header.
    if table.header and not _PROJECTION.match(" ".join(table.header)):
        values = _named(table, table.header, system)
    elif len(others) < 2:
        raise table.unclear(_NAME_THEM)
    elif system:
        values = _projected(table, _values(table, others[:3]), system)
    else:
        values = _unnamed(table, others)
    return table_poses(table, values)


def _named(table: Table, header: list[str], system: str | None) -> NDArray[np.float64]:
    words = [_DECORATION.sub("", word) for word in header]
    words = [_SYNONYMS.get(word, word) for word in words]
    # Beside other columns, a missing altitude may only be named in a way that we do not know.
    choices = [*_POSITIONS, ("latitude", "longitude")] if len(words) == 3 else _POSITIONS
    position = next((one for one in choices if set(one) <= set(words)), ())
    wanted = (*position, *(_ROTATION if set(_ROTATION) & set(words) else ()))
    if not position or any(words.count(word) != 1 for word in wanted):
        raise table.unclear(_NAME_THEM)
    columns = [words.index(word) for word in wanted]
    values = _values(table, columns)
    if position[0] == "latitude":
        if any(_NO_GPS_UNIT.search(header[at]) for at in columns):
            raise table.unclear("give latitude and longitude in degrees, and the altitude in metres")
        return _on_globe(table, values, latitude_column=0)
    if _METRIC_UNIT.search(header[columns[0]]):
        return values
    if system:
        return _projected(table, values, system)
    if _seem_degrees(values):
        raise table.unclear(_WHICH_IS_LATITUDE)
    return values


def _projected(table: Table, values: NDArray[np.float64], system: str) -> NDArray[np.float64]:
    """No map in metres is used within 180 of its origin, so the values tell what other codes stand for."""
    degrees = _IN_DEGREES.fullmatch(system) or (system.startswith("epsg") and _within_degrees(values))
    return _on_globe(table, values, latitude_column=1) if degrees else values


def _unnamed(table: Table, columns: list[int]) -> NDArray[np.float64]:
    """COLMAP and Pix4D list degrees just as they do metres, and Pix4D in either order."""
    values = _values(table, columns if len(columns) == 7 else columns[:3])
    check_scalar_last(table)
    if _seem_degrees(values):
        largest = abs(values[:, :2]).max(axis=0)
        if largest.max() <= 90 or len(columns) not in _GPS_COLUMNS:
            raise table.unclear(_WHICH_IS_LATITUDE)
        return _on_globe(table, values, latitude_column=int(largest.argmin()))
    if len(columns) not in (3, 7):
        raise table.unclear(_NAME_THEM)
    table.check_unmentioned(r"\b(lat|lon|latitude|longitude)\b", "name latitude longitude altitude")
    return values


def _values(table: Table, columns: list[int]) -> NDArray[np.float64]:
    """Rows of seven, at height 0 and unturned if the columns do not say."""
    values = np.tile([0.0, 0, 0, 0, 0, 0, 1], (len(table.rows), 1))
    values[:, : len(columns)] = table.numbers(columns)
    return values


def _within_degrees(values: NDArray[np.float64]) -> bool:
    return bool((np.sort(abs(values[:, :2]).max(axis=0)) <= (90, 180)).all())


def _seem_degrees(values: NDArray[np.float64]) -> bool:
    """Whether most places huddle far from the origin, or differ far more in height than on the ground."""
    if not _within_degrees(values):
        return False
    middle = np.median(values[:, :3], axis=0)
    offsets = values[:, :3] - middle
    across, up = np.percentile([np.hypot(*offsets.T[:2]), abs(offsets[:, 2])], 75, axis=1)
    return bool(across > 0 and (across < min(1, 0.02 * np.hypot(*middle[:2])) or up > 10 * across))


def _on_globe(table: Table, values: NDArray[np.float64], latitude_column: int) -> NDArray[np.float64]:
    latitude, longitude = values[:, latitude_column], values[:, 1 - latitude_column]
    for row in np.flatnonzero((abs(latitude) > 90) | (abs(longitude) > 360))[:1]:
        problem = f"the latitude {latitude[row]:g} and longitude {longitude[row]:g} are no place on the globe"
        raise table.error(int(row), f"{problem}; check their order, and give them in degrees")
    return np.hstack([from_degrees(latitude, longitude, values[:, 2]), values[:, 3:]])


def from_degrees(
    latitude: NDArray[np.float64], longitude: NDArray[np.float64], altitude: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(N, 3) metres from the centre of the globe."""
    north, east = np.radians(latitude), np.radians(longitude)
    outwards = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    return np.asarray((_EARTH_RADIUS + altitude[:, None]) * outwards)
