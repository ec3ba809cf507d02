"""Where ``tiepoint track`` measures: the mask, and the points to follow."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from tiepoint.cli.terminal import note, say
from tiepoint.cli.track.options import Where
from tiepoint.correlation.picture import count_in_boxes
from tiepoint.correlation.settings import Subset, subset_sides
from tiepoint.correlation.subsets import grid
from tiepoint.errors import InputError
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.images.read import read_image
from tiepoint.tables import read_table

Region = tuple[int, int, int, int]

# "x", "x_px", "x (pixels)", "pos_x" and so on; but not "x_mm".
_COORDINATE = r"([a-z]+[ _.-])?{}0?([ _]*[(\[]?(px|pixels?)[)\]]?)?"
_OTHER_COORDINATES = r"\by\W+(\w+\W+)?x\b|\brows?\W+(\w+ )?col(umn)?s?\b|\bin mm\b|[\[(]mm[\])]"
# A patch is blank below this share of the image's high contrast, and a subset may have this share of such.
_BLANK_CONTRAST, _BLANK_SHARE = 0.1, 0.25
# Unless it is dimly lit speckle. Then its contrast is at least this share of its brightness and this many
# grey levels, and this share of it outlasts a mean of 3 × 3 pixels, as only a third of a camera's noise does.
_DIM_CONTRAST, _DIM_LEVELS, _DIM_LASTING = 0.25, 8, 0.55
_SAMPLED_PIXELS = 1 << 16


def read_mask(path: Path, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The brighter pixels of an image, so that soft edges and JPEG's noise do not count as specimen."""
    image = read_image(path)
    if image.shape != shape:
        sizes = [f"{width} × {height}" for height, width in (image.shape, shape)]
        raise InputError(f"the mask {path} has {sizes[0]} pixels, and must have the reference's {sizes[1]}")
    return np.asarray(image > image.max() / 2)


def choose_points(
    image: NDArray[Any], where: Where, subset: Subset
) -> tuple[NDArray[np.float64], NDArray[np.bool_] | None]:
    """The points in the reference, and the specimen's mask if the options give one."""
    specimen = _specimen(image.shape, where.mask, where.polygon or (), where.hole or ())
    if where.points:
        return read_points(where.points), specimen
    xy = grid_points(image.shape, where.step, subset, specimen, where.region, where.coverage)
    kept = on_pattern(image, xy, subset, specimen)
    if specimen is not None and (where.mask or where.polygon):
        # A mask chooses for itself, but a loose one would leave the points at its edge little speckle.
        kept |= _count_in_subsets(~specimen, xy, subset) == 0
    if 0 < kept.sum() < len(xy):
        remark = "" if where.mask or where.polygon else "; a --mask chooses for itself"
        say(f"{(~kept).sum():,} grid points on blank background are left out{remark}")
        xy = xy[kept]
    return xy, specimen


def _specimen(
    shape: tuple[int, ...], mask: Path | None, polygons: Sequence[str], holes: Sequence[str]
) -> NDArray[np.bool_] | None:
    """The pixels that are in the mask and in any polygon, but in no hole. None if none of them is given."""
    if not (mask or polygons or holes):
        return None
    specimen = read_mask(mask, shape) if mask else np.ones(shape, np.bool_)
    if mask and specimen.all():
        note(f"The mask {mask} leaves nothing out. Paint the background black: transparency is not read")
    if polygons:
        specimen &= np.any([_outlined("--polygon", text, shape) for text in polygons], 0)
    for text in holes:
        specimen &= ~_outlined("--hole", text, shape)
    return specimen


def _outlined(option: str, text: str, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The pixels in an outline or on it. It is a table or a list of corners, or a centre and a radius."""
    if os.path.isfile(text):  # noqa: PTH113, since a long list is too long a name for Path
        numbers = read_points(Path(text)).ravel()
    else:
        try:
            numbers = np.array(re.findall(r"[^\s,;()\[\]]+", text), float)
        except ValueError:
            raise InputError(f"{option} {text!r} is no file, and no list like '10,10 90,10 50,80'") from None
    if not (abs(numbers) <= MAX_PIXELS).all() or (
        len(numbers) != 3 and (len(numbers) < 6 or len(numbers) % 2)
    ):
        raise InputError(
            f"{option} {text!r} must have x and y for three or more corners, or a circle's x, y and radius"
        )
    if len(numbers) == 3:
        y, x = np.ogrid[: shape[0], : shape[1]]
        inside = np.hypot(x - numbers[0], y - numbers[1]) <= numbers[2]
    else:
        picture = Image.new("1", (shape[1], shape[0]))
        ImageDraw.Draw(picture).polygon(np.rint(numbers).tolist(), fill=1, outline=1)
        inside = np.asarray(picture)
    if not inside.any():
        raise InputError(
            f"{option} {text!r} has no pixel of the {shape[1]} × {shape[0]} image; give it in pixels"
        )
    return np.asarray(inside)


def grid_points(
    shape: tuple[int, ...],
    step: int,
    subset: Subset,
    mask: NDArray[np.bool_] | None,
    region: Region | None,
    coverage: float,
) -> NDArray[np.float64]:
    """A grid whose subsets lie inside the rectangle, and by this share inside the mask."""
    left, top, width, height = region or (0, 0, shape[1], shape[0])
    if min(left, top, width - 1, height - 1) < 0 or left + width > shape[1] or top + height > shape[0]:
        raise InputError(
            f"--region is X Y WIDTH HEIGHT, and must lie inside the {shape[1]} × {shape[0]} image"
        )
    inside = None if mask is None else mask[top : top + height, left : left + width]
    points = grid((height, width), step, subset, inside, coverage=coverage)
    points += (left, top)
    if not len(points):
        size = subset if isinstance(subset, int) else "{} × {}".format(*subset)
        raise InputError(f"no subset of {size} pixels fits in the image, region and mask; lower --subset")
    return points


def on_pattern(
    image: NDArray[Any], points: NDArray[np.float64], subset: Subset, mask: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """Which subsets are mostly speckled. A plain backdrop correlates too, but has a motion of its own."""
    area = math.prod(subset_sides(subset))
    side = 2 * math.isqrt(area) // 3 | 1
    if image.dtype.kind != "u":
        image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    brightest = _extremes(image, side, np.maximum)
    contrast = brightest - _extremes(image, side, np.minimum)
    if (faint := contrast < _BLANK_CONTRAST * np.percentile(contrast, 99)).any():
        faint &= ~_is_dim_speckle(image, side, brightest, contrast)
    blank = _extremes(faint, side, np.maximum)
    if mask is None:
        return _count_in_subsets(blank, points, subset) <= _BLANK_SHARE * area
    return _count_in_subsets(blank & mask, points, subset) <= _BLANK_SHARE * _count_in_subsets(
        mask, points, subset
    )


def _count_in_subsets(
    flags: NDArray[np.bool_], points: NDArray[np.float64], subset: Subset
) -> NDArray[np.int32]:
    halves = np.array(subset_sides(subset))[:, None] // 2
    return count_in_boxes(flags, points.T - halves, points.T + halves)


def _is_dim_speckle(image: NDArray[Any], side: int, brightest: NDArray[Any], contrast: NDArray[Any]) -> Any:
    levels = np.unique(image.flat[:: image.size // _SAMPLED_PIXELS | 1])
    least = _DIM_LEVELS * float(np.diff(levels).min(initial=np.ptp(levels)))
    sums = np.pad(image.astype(np.float32), 1, "edge")
    sums = sums[2:] + sums[1:-1] + sums[:-2]
    sums = sums[:, 2:] + sums[:, 1:-1] + sums[:, :-2]
    lasting = (_extremes(sums, side, np.maximum) - _extremes(sums, side, np.minimum)) / 9
    return (contrast > np.maximum(_DIM_CONTRAST * brightest, least)) & (lasting >= _DIM_LASTING * contrast)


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
