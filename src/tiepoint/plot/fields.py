"""Maps of a quantity over a specimen."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tiepoint import checks
from tiepoint.correlation.points import Doubles, grid_steps, take_points
from tiepoint.devices.call import as_array, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.plot import scene
from tiepoint.plot.axes import given_or_new, show

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The colours leave out a few wild points, which would otherwise take the whole scale.
COLOURED_PERCENTILES = (0.2, 99.8)
_LARGEST = float(scene.LARGEST)
_EXTENDS = ("neither", "min", "max", "both")
DOTS: dict[str, Any] = {"s": 16, "linewidths": 0}
# A new figure's image, the least of either side, and the room around it for the bar and a title, in inches.
_INCHES, _LEAST_INCHES, _BORDER_INCHES = 8.5, 3.0, (2.4, 1.0)


def field(
    image: Array,
    points: Array,
    values: Array,
    *,
    label: str = "",
    limits: tuple[float, float] | None = None,
    cmap: str = "viridis",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a value for each point over an image, with a colour bar: as cells on a grid, or else as dots.

    Args:
        image: The reference.
        points: (N, 2) as (x, y), such as `Tracks.xy`.
        values: (N,); points whose value is NaN are left out.
        label: The colour bar's text: the quantity and its unit.
        limits: The values at the ends of the colour bar. By default, all but the 0.2% at either extreme.
        cmap: The name of a Matplotlib colour map.
        ax: Where to draw.

    Example:
        >>> xy = tp.grid((100, 100), 10)
        >>> ax = field(np.zeros((100, 100)), xy, 0.01 * xy[:, 0], label="u (px)")
    """
    from matplotlib import colormaps
    from matplotlib.colors import Colormap

    if not (isinstance(cmap, Colormap) or (isinstance(cmap, str) and cmap in colormaps)):
        raise InputError(f"cmap must be a Matplotlib colour map, such as 'viridis', not {cmap!r}")
    if not isinstance(label, str):
        raise InputError(f"label must be text, not {label!r}")
    xy, shown = take_points("points", points), to_host(as_array("values", values)).astype(np.float64)
    if shown.shape != (len(xy),):
        raise InputError(f"values must be one number for each of the {len(xy)} points, not {shown.shape}")
    shown[~(abs(shown) < scene.LARGEST)] = np.nan
    if limits is None:
        limits = usual_limits(shown)
    elif as_array("limits", limits).shape != (2,):
        raise InputError(f"limits must be (low, high), not {limits!r}")
    low = checks.number("the low end of limits", limits[0], -_LARGEST, _LARGEST)
    high = checks.number("the high end of limits", limits[1], low, _LARGEST)
    grey = scene.shown_grey(image)
    inches = np.maximum(np.divide(grey.shape[::-1], max(grey.shape)) * _INCHES, _LEAST_INCHES)
    panel = show(grey, given_or_new(ax, *(inches + _BORDER_INCHES)))
    panel.set_autoscale_on(False)
    if ax is None:  # the layout engine would leave too little room beside an image
        cast("Figure", panel.figure).set_layout_engine("none")
        (left, bottom), (width, height) = np.array([(0.2, 0.5), inches]) / (inches + _BORDER_INCHES)
        panel.set_position((left, bottom, width, height))
    drawn = draw_values(panel, xy, shown, {"cmap": cmap, "vmin": low, "vmax": high})
    bar = panel.inset_axes((1.04, 0, 0.05, 1))
    panel.figure.colorbar(drawn, cax=bar, label=label, extend=exceeded(shown, (low, high)))
    return panel


def usual_limits(values: Doubles) -> tuple[float, float]:
    """The ends of a colour bar for values, of which some may be NaN."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, COLOURED_PERCENTILES) if len(known) else (0, 1)
    return float(low), float(high)


def exceeded(values: Doubles, limits: tuple[float, float]) -> str:
    """Which ends of a colour bar have values beyond them."""
    return _EXTENDS[int((values < limits[0]).any()) + 2 * int((values > limits[1]).any())]


def draw_values(ax: "Axes", xy: Doubles, values: Doubles, colours: dict[str, Any]) -> Any:
    """Draw cells on a grid, or else dots. Returns what was drawn."""
    if not len(xy) or (steps := grid_steps(xy)) is None:
        return ax.scatter(xy[:, 0], xy[:, 1], c=values, **DOTS, **colours)
    column, row = np.rint((xy - xy.min(0)) / steps).astype(int).T
    cells = np.full((row.max() + 1, column.max() + 1), np.nan)
    cells[row, column] = values
    (left, top), (right, bottom) = xy.min(0) - steps / 2, xy.max(0) + steps / 2
    return ax.imshow(
        cells, origin="upper", extent=(left, right, bottom, top), interpolation="nearest", **colours
    )
