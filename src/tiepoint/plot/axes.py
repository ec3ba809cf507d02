"""Drawing on Matplotlib axes, whose coordinates are the image's own."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.flow.record import TrackedPoints
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.pose.fit import PoseFit
from tiepoint.matching.record import Matches
from tiepoint.plot import scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIGURE_INCHES = 10
_SMALLEST_RADIUS = 1.5
_CIRCLE_SIDES = 32


def keypoints(
    image: Array, features: Features, *, color: str = scene.INLIER_COLOUR, ax: "Axes | None" = None
) -> "Axes":
    """Draw each keypoint on its image as a circle of its size, with a radius at its angle.

    Example:
        >>> ax = keypoints(np.zeros((48, 64)), Features([[20, 30]], size=12, angle=45))
    """
    from matplotlib.collections import LineCollection
    from matplotlib.colors import is_color_like

    if not isinstance(color, str | tuple) or not is_color_like(color):
        raise InputError(f"color must be one of Matplotlib's, such as 'red' or '#ff0000', not {color!r}")
    if not isinstance(features, Features):
        raise InputError(f"features must be Features, not {type(features).__name__}")
    centres = to_host(features.xy)[:, None]
    radii = np.maximum(to_host(features.size) / 2, _SMALLEST_RADIUS)[:, None, None]
    angles = np.radians(to_host(features.angle))[:, None] + np.linspace(0, 2 * np.pi, _CIRCLE_SIDES + 1)
    circles = centres + radii * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    ax = show(scene.shown_grey(image), ax)
    strokes = list(np.concatenate([centres, circles], axis=1))
    ax.add_collection(LineCollection(strokes, colors=color, linewidths=0.7), autolim=False)
    return ax


def matches(
    image_a: Array,
    image_b: Array,
    matches: Matches,
    inliers: Array | None = None,
    *,
    max_lines: int = scene.MAX_LINES,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw two images side by side, with dots for all their matches and lines for up to `max_lines`.

    Matches are green, but orange where `inliers` (as in `Fit.inliers`) is False.

    Example:
        >>> import tiepoint as tp
        >>> points = Features([[20, 30], [40, 10]], descriptors=np.eye(2, dtype=np.uint8), metric="l2")
        >>> ax = matches(np.zeros((48, 64)), np.zeros((48, 64)), tp.match(points, points))
    """
    canvas, start_b = scene.side_by_side(scene.shown_grey(image_a), scene.shown_grey(image_b))
    return _show_links(canvas, scene.links(matches, inliers, start_b, max_lines), 1, ax)


def epipolar(
    image_a: Array,
    image_b: Array,
    matches: Matches,
    fit: Fit | PoseFit,
    *,
    max_lines: int = scene.EPIPOLAR_LINES,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw two images side by side, with a few inliers of a fundamental matrix or a pose on their lines.

    A match and its two lines have one colour. If the fit is right, those lines cross the same things.
    Through a lens that bends them, the lines are curves.

    Example:
        >>> import tiepoint as tp
        >>> xy, step = np.random.default_rng(0).uniform(5, 40, (2, 20, 2))
        >>> rows = {"descriptors": np.eye(20, dtype=np.uint8), "metric": "l2"}
        >>> found = tp.match(Features(xy, **rows), Features(xy + step * (0.5, 0), **rows))
        >>> fit = tp.find_fundamental(found.xy_a, found.xy_b)
        >>> ax = epipolar(np.zeros((48, 64)), np.zeros((48, 64)), found, fit)
    """
    greys = scene.shown_grey(image_a), scene.shown_grey(image_b)
    canvas, start_b = scene.side_by_side(*greys)
    groups = scene.epipolar_links(matches, fit, [grey.shape for grey in greys], start_b, max_lines)
    return _show_links(canvas, groups, scene.EPIPOLAR_WEIGHT, ax)


def overlay(
    image_a: Array, image_b: Array, matrix: Array, *, ax: "Axes | None" = None, device: DeviceLike = "auto"
) -> "Axes":
    """Draw a, warped by the (3, 3) `matrix`, in magenta over b in green. Where they agree it is grey.

    Image a is given the exposure of b, so that only differences of position and content have colour.

    Example:
        >>> ax = overlay(np.eye(48), np.eye(48), [[1, 0, 2], [0, 1, 0], [0, 0, 1]])
    """
    return show(scene.blend(image_a, image_b, matrix, device), ax)


def trails(image: Array, steps: Iterable[TrackedPoints], *, ax: "Axes | None" = None) -> "Axes":
    """Draw the points of a frame, with the ways that they came through the `steps` of a `PointTracker`.

    `image` is the frame of the last step. Its new points are orange.

    Example:
        >>> image, tracker = np.eye(8).repeat(8, 0).repeat(8, 1), tp.PointTracker()
        >>> ax = trails(image, [tracker.step(np.roll(image, shift, 1)) for shift in (-4, -2, 0)])
    """
    return _show_links(scene.shown_grey(image), scene.trail_links(steps), 1, ax)


def _show_links(
    canvas: NDArray[np.uint8], groups: list[scene.Links], weight: int, ax: "Axes | None"
) -> "Axes":
    from matplotlib.collections import LineCollection

    ax = show(canvas, ax)
    for colour, ends, lines in groups:
        ax.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.6 * weight), autolim=False)
        size = 2.5 * weight**2
        ax.plot(*ends.reshape(-1, 2).T, ".", color=colour, markersize=size, scalex=False, scaley=False)
    return ax


def given_or_new(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The caller's axes, or those of a new figure of so many inches."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    return ax


def show(pixels: NDArray[np.uint8], ax: "Axes | None") -> "Axes":
    """Draw an image as the backdrop."""
    height, width = np.maximum(_FIGURE_INCHES * np.divide(pixels.shape[:2], max(pixels.shape[:2])), 1)
    ax = given_or_new(ax, width, height)
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255, origin="upper")
    ax.set_axis_off()
    return ax
