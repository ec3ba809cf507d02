"""The user's lists: a file of pairs, and a file of pose priors."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.images.folders import has_image_suffix
from tiepoint.poses.trajectory import check_scalar_last, table_poses
from tiepoint.tables import Table, read_table, split_rows

_POSITIONS = (("x", "y", "z"), ("tx", "ty", "tz"), ("easting", "northing", "altitude"))
_GEOGRAPHIC = ("latitude", "longitude", "altitude")
_ROTATION = ("qx", "qy", "qz", "qw")
_SYNONYMS = {"lat": "latitude", "lon": "longitude", "long": "longitude", "lng": "longitude"}
_SYNONYMS |= dict.fromkeys(("alt", "height", "elevation"), "altitude")
# What surrounds a column's name, as in "GPSLatitude", "Y/Latitude", "z [m]" or "lat_deg".
_DECORATION = re.compile(r"^gps|^[xyz]/|[\[(].*|[ _](m|deg)$|[\W_]")
_EARTH_RADIUS = 6_371_000.0  # a sphere is near enough to tell which photos are neighbours


def _plain(name: str) -> str:
    """A name without what differs between systems: the form of its accents, spaces and slashes."""
    return unicodedata.normalize("NFKC", name).replace("\\", "/").removeprefix("./")


class _Photos:
    """Finds the photo that a cell names, in any letter case that leaves no doubt."""

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._plain = set(names), {_plain(name): name for name in names}
        alike = Counter(map(str.casefold, self._plain))
        self._folded = {
            key.casefold(): name for key, name in self._plain.items() if alike[key.casefold()] == 1
        }
        self.naming = f"a name is the path below the photos' folder, such as {next(iter(names), 'a.jpg')!r}"

    def find(self, cell: str) -> str | None:
        if cell in self._names:
            return cell
        plain = _plain(cell)
        return self._plain.get(plain) or self._folded.get(plain.casefold())


def read_pairs(path: FilePath, names: Collection[str]) -> list[tuple[str, str]]:
    """The two photos that each row names. Other cells, such as scores, and a header are ignored."""
    photos = _Photos(names)
    pairs: list[tuple[str, str]] = []
    for row in split_rows(path, names):
        cells = [cell for cell in row.cells if has_image_suffix(cell) or photos.find(cell)]
        if row.comment or not (cells or pairs):
            continue
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {row.line}: expected the names of two photos, but found {len(cells)}; "
                'put names with spaces in "quotes", and start a remark with #'
            )
        a, b = map(photos.find, cells)
        if not (a and b):
            absent = cells[1] if a else cells[0]
            raise InputError(f"{path}, line {row.line}: there is no photo {absent!r}; {photos.naming}")
        pairs.append((a, b))
    if not pairs:
        raise InputError(f"{path} names no pair of photos; {photos.naming}")
    return pairs


def read_priors(path: FilePath, names: Collection[str]) -> dict[str, NDArray[np.float64]]:
    """The pose of each listed photo, as tx ty tz qx qy qz qw. Rows for other photos are ignored."""
    photos, table = _Photos(names), read_table(path, names)
    hits = [sum(map(bool, map(photos.find, column))) for column in zip(*table.rows, strict=True)]
    if not any(hits):
        raise InputError(f"{path} names none of the photos; {photos.naming}")
    name_column = hits.index(max(hits))
    priors = {}
    for at, (row, pose) in enumerate(zip(table.rows, _poses(table, name_column), strict=True)):
        if name := photos.find(row[name_column]):
            if name in priors:
                raise table.error(at, f"{name} has a pose already; keep one row for each photo")
            priors[name] = pose
    return priors


def _poses(table: Table, name_column: int) -> NDArray[np.float64]:
    words = [_DECORATION.sub("", word) for word in table.header or ()]
    words = [_SYNONYMS.get(word, word) for word in words]
    position = next((one for one in (*_POSITIONS, _GEOGRAPHIC) if set(one) <= set(words)), ())
    rotation = [word for word in _ROTATION if word in words]
    others = [at for at in range(len(table.rows[0])) if at != name_column]
    if position and len(rotation) in (0, 4) and all(words.count(one) == 1 for one in (*position, *rotation)):
        values = table.numbers(map(words.index, (*position, *rotation)))
    elif table.header is None and len(others) in (3, 7):
        check_scalar_last(table)
        values = table.numbers(others)
    else:
        raise table.unclear(
            "name them in a header: x y z or latitude longitude altitude, "
            "and qx qy qz qw if there are rotations"
        )
    if position == _GEOGRAPHIC:
        for row in np.flatnonzero(abs(values[:, 0]) > 90)[:1]:
            raise table.error(int(row), "the latitude is not within ±90 degrees")
        north, east = np.radians(values[:, :2].T)
        outwards = np.column_stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        )
        values[:, :3] = (_EARTH_RADIUS + values[:, 2:3]) * outwards
    if values.shape[1] == 3:
        values = np.hstack([values, np.tile([0, 0, 0, 1], (len(values), 1))])
    return table_poses(table, values)
