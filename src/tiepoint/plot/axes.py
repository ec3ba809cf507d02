"""Drawing on Matplotlib axes, whose coordinates are the image's own."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.call import to_host
from tiepoint.devices.device import Array, DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.record import Features
from tiepoint.matching.record import Matches
from tiepoint.plot import scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIGURE_INCHES = 10
_SMALLEST_RADIUS = 1.5
_CIRCLE_SIDES = 32


def keypoints(
    image: Array, features: Features, *, colour: str = scene.INLIER_COLOUR, ax: "Axes | None" = None
) -> "Axes":
    """Draw each keypoint on its image as a circle of its size, with a radius at its angle.

    Example:
        >>> ax = keypoints(np.zeros((48, 64)), Features([[20, 30]], size=12, angle=45))
    """
    from matplotlib.collections import LineCollection

    if not isinstance(features, Features):
        raise InputError(f"features must be Features, not {type(features).__name__}")
    centres = to_host(features.xy)[:, None]
    radii = np.maximum(to_host(features.size) / 2, _SMALLEST_RADIUS)[:, None, None]
    angles = np.radians(to_host(features.angle))[:, None] + np.linspace(0, 2 * np.pi, _CIRCLE_SIDES + 1)
    circles = centres + radii * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    ax = _show(scene.shown_grey(image), ax)
    strokes = list(np.concatenate([centres, circles], axis=1))
    ax.add_collection(LineCollection(strokes, colors=colour, linewidths=0.7), autolim=False)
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
    from matplotlib.collections import LineCollection

    canvas, start_b = scene.side_by_side(scene.shown_grey(image_a), scene.shown_grey(image_b))
    groups = scene.links(matches, inliers, start_b, max_lines)
    ax = _show(canvas, ax)
    for colour, ends, lines in groups:
        ax.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.6), autolim=False)
        ax.plot(*ends.reshape(-1, 2).T, ".", color=colour, markersize=2.5, scalex=False, scaley=False)
    return ax


def overlay(
    image_a: Array, image_b: Array, matrix: Array, *, ax: "Axes | None" = None, device: DeviceLike = "auto"
) -> "Axes":
    """Draw a, warped by the (3, 3) `matrix`, in magenta over b in green. Where they agree it is grey.

    Image a is given the exposure of b, so that only differences of position and content have colour.

    Example:
        >>> ax = overlay(np.eye(48), np.eye(48), [[1, 0, 2], [0, 1, 0], [0, 0, 1]])
    """
    return _show(scene.blend(image_a, image_b, matrix, device), ax)


def _show(pixels: NDArray[np.uint8], ax: "Axes | None") -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        height, width = np.maximum(_FIGURE_INCHES * np.divide(pixels.shape[:2], max(pixels.shape[:2])), 1)
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255, origin="upper")
    ax.set_axis_off()
    return ax
