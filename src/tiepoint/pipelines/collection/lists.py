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
from tiepoint.poses.priors import prior_poses
from tiepoint.tables import read_table, split_rows

_EXTENSION = re.compile(r"(?i).\.\d?[a-z]\w{0,4}$")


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
        self._stems = {key.rpartition(".")[0] for key in alike}
        self.naming = f"a name is the path below the photos' folder, such as {next(iter(names), 'a.jpg')!r}"

    def find(self, cell: str) -> str | None:
        if cell in self._names:
            return cell
        plain = _plain(cell)
        return self._plain.get(plain) or self._folded.get(plain.casefold())

    def resembles(self, cell: str) -> bool:
        """Whether it is some file's name, or a photo's without the extension. "a" may be a heading."""
        return bool(_EXTENSION.search(cell)) or (len(cell) > 1 and _plain(cell).casefold() in self._stems)


def read_pairs(path: FilePath, names: Collection[str]) -> list[tuple[str, str]]:
    """The two photos that each row names. Other cells, such as scores, and a header are ignored."""
    photos = _Photos(names)
    pairs: list[tuple[str, str]] = []
    for row in split_rows(path, names):
        cells = [cell for cell in row.cells if has_image_suffix(cell) or photos.find(cell)]
        if len(cells) < 2 and len(alike := list(filter(photos.resembles, row.cells))) == 2:
            cells = alike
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
    for at, (row, pose) in enumerate(zip(table.rows, prior_poses(table, name_column), strict=True)):
        if name := photos.find(row[name_column]):
            if name in priors:
                raise table.error(at, f"{name} has a pose already; keep one row for each photo")
            priors[name] = pose
    return priors
