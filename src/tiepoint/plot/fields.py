"""Maps of a quantity over a specimen."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tiepoint.correlation.strain import grid_steps
from tiepoint.correlation.subsets import take_points
from tiepoint.devices.call import as_array, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.plot import scene
from tiepoint.plot.axes import _show

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colours leave out a few wild points, which would otherwise take the whole scale.
_COLOURED_PERCENTILES = (0.2, 99.8)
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
    xy, shown = take_points("points", points), to_host(as_array("values", values)).astype(np.float64)
    if shown.shape != (len(xy),):
        raise InputError(f"values must be one number for each of the {len(xy)} points, not {shown.shape}")
    known = shown[np.isfinite(shown)]
    if limits is None:
        limits = tuple(np.percentile(known, _COLOURED_PERCENTILES)) if len(known) else (0, 1)
    ax = _show(scene.shown_grey(image), ax)
    ax.set_autoscale_on(False)
    colours: dict[str, Any] = {"cmap": cmap, "vmin": limits[0], "vmax": limits[1]}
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
    extend = _EXTENDS[(known < limits[0]).any() + 2 * (known > limits[1]).any()]
    ax.figure.colorbar(drawn, cax=ax.inset_axes((1.04, 0, 0.05, 1)), label=label, extend=extend)
    return ax
