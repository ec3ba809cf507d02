"""The user's lists: a file of pairs, and a file of pose priors."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.images.folders import has_image_suffix
from tiepoint.tables import Table, read_table, split_rows

_POSITIONS = (("x", "y", "z"), ("tx", "ty", "tz"), ("easting", "northing", "altitude"))
_GEOGRAPHIC = ("latitude", "longitude", "altitude")
_ROTATION = ("qx", "qy", "qz", "qw")
_SYNONYMS = {"lat": "latitude", "lon": "longitude", "long": "longitude", "lng": "longitude"}
_SYNONYMS |= dict.fromkeys(("alt", "height", "elevation"), "altitude")
_EARTH_RADIUS = 6_371_000.0  # a sphere is near enough to tell which photos are neighbours


def _plain(name: str) -> str:
    """A name without what differs between systems: the form of its accents and of its slashes."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def read_pairs(path: FilePath, names: Iterable[str]) -> list[tuple[str, str]]:
    """The two photos that each row names. Other cells, such as scores, and a header are ignored."""
    known = {_plain(name): name for name in names}
    pairs: list[tuple[str, str]] = []
    for row in split_rows(path):
        cells = [cell for cell in map(_plain, row.cells) if cell in known or has_image_suffix(cell)]
        if row.comment or not (cells or pairs):
            continue
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {row.line}: expected the names of two photos; "
                'put names with spaces in "quotes", and start a remark with #'
            )
        for cell in cells:
            if cell not in known:
                raise InputError(f"{path}, line {row.line}: there is no photo {cell!r}; {_naming(known)}")
        pairs.append((known[cells[0]], known[cells[1]]))
    if not pairs:
        raise InputError(f"{path} names no pair of photos; {_naming(known)}")
    return pairs


def read_priors(path: FilePath, names: Iterable[str]) -> dict[str, NDArray[np.float64]]:
    """The pose of each listed photo, as tx ty tz qx qy qz qw. Rows for other photos are ignored."""
    known, table = {_plain(name): name for name in names}, read_table(path)
    hits = [sum(_plain(cell) in known for cell in column) for column in zip(*table.rows, strict=True)]
    if not any(hits):
        raise InputError(f"{path} names none of the photos; {_naming(known)}")
    name_column = hits.index(max(hits))
    priors = {}
    for at, (row, pose) in enumerate(zip(table.rows, _poses(table, name_column), strict=True)):
        if name := known.get(_plain(row[name_column])):
            if name in priors:
                raise table.error(at, f"{name} has a pose already; keep one row for each photo")
            if not pose[3:].any():
                raise table.error(at, "the quaternion is zero, which is no rotation")
            priors[name] = pose
    return priors


def _poses(table: Table, name_column: int) -> NDArray[np.float64]:
    words = [re.sub(r"^gps|[\[(].*|[\W_]", "", word) for word in table.header or ()]  # without units
    column_of = {_SYNONYMS.get(word, word): at for at, word in enumerate(words)}
    position = next((one for one in (*_POSITIONS, _GEOGRAPHIC) if set(one) <= set(column_of)), None)
    others = [at for at in range(len(table.rows[0])) if at != name_column]
    rotation = [word for word in _ROTATION if word in column_of]
    if position and len(rotation) in (0, 4):
        values = table.numbers(column_of[word] for word in (*position, *rotation))
    elif len(others) in (3, 7) and not set(column_of) & {*_GEOGRAPHIC, *_ROTATION}:
        values = table.numbers(others)
    else:
        raise InputError(
            f"cannot tell the columns of {table.path}; name them in a header: x y z or "
            "latitude longitude altitude, and qx qy qz qw if there are rotations"
        )
    if position == _GEOGRAPHIC:
        for row in np.flatnonzero(abs(values[:, 0]) > 90)[:1]:
            raise table.error(int(row), "the latitude is not within ±90 degrees")
        north, east = np.radians(values[:, :2].T)
        outwards = np.column_stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        )
        values[:, :3] = (_EARTH_RADIUS + values[:, 2:3]) * outwards
    return values if values.shape[1] == 7 else np.hstack([values, np.tile([0, 0, 0, 1], (len(values), 1))])


def _naming(known: dict[str, str]) -> str:
    return f"a name is the path below the photos' folder, such as {next(iter(known))!r}"
