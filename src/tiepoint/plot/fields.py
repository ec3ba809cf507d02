"""Maps of a quantity over a specimen."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tiepoint import checks
from tiepoint.correlation.points import grid_steps, take_points
from tiepoint.devices.call import as_array, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.plot import scene
from tiepoint.plot.axes import show

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colours leave out a few wild points, which would otherwise take the whole scale.
_COLOURED_PERCENTILES = (0.2, 99.8)
_LARGEST = float(scene.LARGEST)
_EXTENDS = ("neither", "min", "max", "both")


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
    known = shown[~np.isnan(shown)]
    if limits is None:
        limits = tuple(np.percentile(known, _COLOURED_PERCENTILES)) if len(known) else (0, 1)
    elif as_array("limits", limits).shape != (2,):
        raise InputError(f"limits must be (low, high), not {limits!r}")
    low = checks.number("the low end of limits", limits[0], -_LARGEST, _LARGEST)
    high = checks.number("the high end of limits", limits[1], low, _LARGEST)
    ax = show(scene.shown_grey(image), ax)
    ax.set_autoscale_on(False)
    colours: dict[str, Any] = {"cmap": cmap, "vmin": low, "vmax": high}
    drawn: Any
    if len(xy) and (steps := grid_steps(xy)) is not None:
        column, row = np.rint((xy - xy.min(0)) / steps).astype(int).T
        cells = np.full((row.max() + 1, column.max() + 1), np.nan)
        cells[row, column] = shown
        (left, top), (right, bottom) = xy.min(0) - steps / 2, xy.max(0) + steps / 2
        extent = (left, right, bottom, top)
        drawn = ax.imshow(cells, origin="upper", extent=extent, interpolation="nearest", **colours)
    else:
        drawn = ax.scatter(xy[:, 0], xy[:, 1], c=shown, s=16, linewidths=0, **colours)
    extend = _EXTENDS[(known < low).any() + 2 * (known > high).any()]
    ax.figure.colorbar(drawn, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=label, extend=extend)
    return ax
