"""What ``tiepoint track`` reads: the frames, and the points to follow."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.picture import count_in_boxes
from tiepoint.correlation.subsets import grid
from tiepoint.errors import InputError
from tiepoint.images.folders import absolute, image_files
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.images.read import read_image
from tiepoint.images.series import FrameName, Frames, StoredFrame
from tiepoint.tables import read_table

Region = tuple[int, int, int, int]

# "x", "x_px", "x (pixels)", "pos_x" and so on; but not "x_mm".
_COORDINATE = r"([a-z]+[ _.-])?{}0?([ _]*[(\[]?(px|pixels?)[)\]]?)?"
_OTHER_COORDINATES = r"\by\W+(\w+\W+)?x\b|\brows?\W+(\w+ )?col(umn)?s?\b|\bin mm\b|[\[(]mm[\])]"
# A patch is blank below this share of the image's high contrast, and a subset may have this share of such.
_BLANK_CONTRAST, _BLANK_SHARE = 0.1, 0.25


class Series:
    """The reference and then the frames, each a file, a page of a stack or a frame of a video.

    Attributes:
        reference: The first image.
        reference_name: Its name.
    """

    def __init__(
        self, reference: Path, frames: list[Path], mask: Path | None = None, channel: int | None = None
    ) -> None:
        # A folder, or a pattern such as *.tif, often takes in the mask and the reference too.
        first, later = (
            [path for path in image_files(paths) if not mask or path.resolve() != mask.resolve()]
            for paths in ([reference], frames)
        )
        if not first:
            raise InputError(
                f"{reference} is the mask; name the reference first, and the mask only with --mask"
            )
        taken = {path.resolve() for path in first}
        self.files = first + ([path for path in later if path.resolve() not in taken] or later)
        self._frames = Frames(self.files, channel=channel)
        self._names_differ = len({path.name for path in self.files}) == len(self.files)
        stored = self._frames.stored(stop=2)
        self._first = next(stored)
        self.reference, self.reference_name = self._first.read(), self._label(self._first.name)
        if next(stored, None) is None:
            raise InputError(f"{reference} is only one image; name the frames after it")

    def count(self) -> int | None:
        """The frames after the reference, if the files say. This opens each of them."""
        total = self._frames.count()
        return total and total - 1

    def names(self) -> Iterator[str]:
        """Those of the frames after the reference."""
        return (self._label(frame.name) for frame in self._frames.stored(1))

    def read(self, skipped: int, names: deque[str]) -> Iterator[StoredFrame]:
        """The reference, and the frames after the skipped ones, decoded ahead. Their names join `names`."""
        yield self._first._replace(decode=partial(np.asarray, self.reference))
        for name, image in self._frames.read(1 + skipped):
            names.append(self._label(name))
            yield StoredFrame(name, partial(np.asarray, image))

    def fingerprint(self, settings: dict[str, Any], *arrays: NDArray[Any] | None) -> bytes:
        """What two runs share only if they have the same files, unchanged, and these settings and arrays."""
        stamps = [(str(absolute(path)), (now := path.stat()).st_size, now.st_mtime_ns) for path in self.files]
        digest = hashlib.sha256(json.dumps([settings, stamps]).encode())
        for array in (self.reference, *arrays):
            digest.update(b"" if array is None else array.tobytes())
        return digest.digest()

    def _label(self, name: FrameName) -> str:
        return name.within(name.path.name if self._names_differ else name.path.as_posix())


def read_mask(path: Path, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The brighter pixels of an image, so that soft edges and JPEG's noise do not count as specimen."""
    image = read_image(path)
    if image.shape != shape:
        sizes = [f"{width} × {height}" for height, width in (image.shape, shape)]
        raise InputError(f"the mask {path} has {sizes[0]} pixels, and must have the reference's {sizes[1]}")
    return np.asarray(image > image.max() / 2)


def grid_points(
    shape: tuple[int, ...], step: int, subset: int, mask: NDArray[np.bool_] | None, region: Region | None
) -> NDArray[np.float64]:
    """A grid whose subsets lie inside the mask and the rectangle."""
    left, top, width, height = region or (0, 0, shape[1], shape[0])
    if min(left, top, width - 1, height - 1) < 0 or left + width > shape[1] or top + height > shape[0]:
        raise InputError(
            f"--region is X Y WIDTH HEIGHT, and must lie inside the {shape[1]} × {shape[0]} image"
        )
    inside = None if mask is None else mask[top : top + height, left : left + width]
    points = grid((height, width), step, subset, inside)
    points += (left, top)
    if not len(points):
        raise InputError(f"no subset of {subset} pixels fits in the image, region and mask; lower --subset")
    return points


def on_pattern(image: NDArray[Any], points: NDArray[np.float64], subset: int) -> NDArray[np.bool_]:
    """Which subsets are mostly speckled. A plain backdrop correlates too, but has a motion of its own."""
    side, half = 2 * subset // 3 | 1, subset // 2
    if image.dtype.kind != "u":
        image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    contrast = _extremes(image, side, np.maximum) - _extremes(image, side, np.minimum)
    blank = _extremes(contrast < _BLANK_CONTRAST * np.percentile(contrast, 99), side, np.maximum)
    return count_in_boxes(blank, points.T - half, points.T + half) <= _BLANK_SHARE * subset**2


def _extremes(image: NDArray[Any], side: int, pick: np.ufunc) -> NDArray[Any]:
    """The greatest or least value in the odd square around each pixel, by doubling the square's side."""
    values, covered = np.pad(image, side // 2, "edge"), 1
    while step := min(covered, side - covered):
        values = pick(values[step:], values[:-step])
        values = pick(values[:, step:], values[:, :-step])
        covered += step
    return values


def read_points(path: Path) -> NDArray[np.float64]:
    """The columns named x and y of a table, or its only two."""
    table = read_table(path)
    named = [
        [at for at, name in enumerate(table.header or ()) if re.fullmatch(_COORDINATE.format(axis), name)]
        for axis in "xy"
    ]
    # Other names, such as "row" and "col" or "x_mm", say that the columns may be something else.
    if table.header is None and len(table.rows[0]) == 2:
        table.check_unmentioned(_OTHER_COORDINATES, "x y, if the points are in pixels")
        named = [[0], [1]]
    if [len(columns) for columns in named] != [1, 1]:
        raise table.unclear("give the points in pixels, and name them x and y in a header below any title")
    points = table.numbers([named[0][0], named[1][0]])
    for row in np.flatnonzero((abs(points) > MAX_PIXELS).any(axis=1))[:1]:
        raise table.error(row, "the point lies beyond any image; give it in pixels, or remove the row")
    return points
