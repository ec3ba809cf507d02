"""The pictures of the commands `match` and `flow`. Pillow draws them, as Matplotlib is slow to import."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from tiepoint.devices.device import Array, DeviceLike
from tiepoint.files import FilePath, written_atomically
from tiepoint.flow.record import TrackedPoints
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.matching.record import Matches
from tiepoint.plot import scene

_LONGEST_SIDE = 2400
# Pillow's lines have hard edges, so they are drawn this many times too large and then shrunk.
_OVERSAMPLING = 2
_DOT_RADIUS = 1.5


def save_matches(path: FilePath, image_a: Array, image_b: Array, matches: Matches, inliers: Array) -> None:
    """Write what `plot.matches` draws as a PNG file."""
    canvas, start_b = scene.side_by_side(scene.shown_grey(image_a), scene.shown_grey(image_b))
    _save(path, _with_links(canvas, scene.links(matches, inliers, start_b, scene.MAX_LINES), 1))


def save_epipolar(
    path: FilePath, image_a: Array, image_b: Array, matches: Matches, fit: Fit | PoseFit
) -> None:
    """Write what `plot.epipolar` draws as a PNG file."""
    greys = scene.shown_grey(image_a), scene.shown_grey(image_b)
    canvas, start_b = scene.side_by_side(*greys)
    groups = scene.epipolar_links(matches, fit, [grey.shape for grey in greys], start_b, scene.EPIPOLAR_LINES)
    _save(path, _with_links(canvas, groups, scene.EPIPOLAR_WEIGHT))


def save_overlay(path: FilePath, image_a: Array, image_b: Array, matrix: Array, device: DeviceLike) -> None:
    """Write what `plot.overlay` draws as a PNG file."""
    _save(path, _shrunk(scene.blend(image_a, image_b, matrix, device)))


def save_trails(path: FilePath, image: Array, steps: list[TrackedPoints]) -> None:
    """Write what `plot.trails` draws as a PNG file."""
    _save(path, _with_links(scene.shown_grey(image), scene.trail_links(steps), 1))


def _with_links(canvas: NDArray[np.uint8], groups: list[scene.Links], weight: int) -> Image.Image:
    picture = _shrunk(canvas).convert("RGB")
    large = (_OVERSAMPLING * picture.width, _OVERSAMPLING * picture.height)
    scale = np.divide(large, canvas.shape[::-1])
    for colour, ends, lines in groups:
        ink = Image.new("L", large)
        pen = ImageDraw.Draw(ink)
        for line in ((lines + 0.5) * scale).reshape(-1, 4).tolist():
            pen.line(line, fill=200, width=weight * _OVERSAMPLING)
        for dot in ((ends + 0.5) * scale).reshape(-1, 2).tolist():
            pen.circle(dot, _DOT_RADIUS * weight**2 * _OVERSAMPLING, fill=255)
        picture.paste(colour, mask=ink.reduce(_OVERSAMPLING))
    return picture


def _shrunk(pixels: NDArray[np.uint8]) -> Image.Image:
    picture = Image.fromarray(pixels)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return picture


def _save(path: FilePath, picture: Image.Image) -> None:
    with written_atomically(path) as file:
        picture.save(file, "PNG", compress_level=1)
