"""The commands' pictures that need Matplotlib."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image

from tiepoint.devices.device import Array
from tiepoint.files import FilePath, written_atomically
from tiepoint.pipelines.collection.summary import Collection
from tiepoint.plot.collection import CONNECTIONS_INCHES, connections
from tiepoint.plot.fields import field
from tiepoint.plot.poses import TRAJECTORY_INCHES, trajectory
from tiepoint.plot.scene import shown_grey
from tiepoint.poses.trajectory import Trajectory

_PANEL_INCHES = 6.0
_SHORTEST_PANEL_INCHES = 1.5
# Room beside a panel for its colour bar, and above it for its title.
_BORDER_INCHES = (1.3, 0.5)
_DPI = 110


def save_maps(path: FilePath, image: Array, xy: Array, fields: dict[str, Array], title: str) -> None:
    """Write a map of each labelled field: side by side, or stacked if the image is wide."""
    height, width = image.shape
    panel = np.maximum(np.divide((width, height), max(width, height)) * _PANEL_INCHES, _SHORTEST_PANEL_INCHES)
    rows, columns = (len(fields), 1) if width > 1.5 * height else (1, len(fields))
    figure = Figure(tuple((panel + _BORDER_INCHES) * (columns, rows)), _DPI)
    # Shrunk once, since Matplotlib would resample all of the image for each panel.
    backdrop = Image.fromarray(grey := shown_grey(image))
    backdrop.thumbnail(tuple(np.ceil(panel * _DPI)), Image.Resampling.HAMMING)
    figure.suptitle(title.encode(errors="backslashreplace").decode(), parse_math=False)  # any file's name
    for ax, (label, values) in zip(figure.subplots(rows, columns), fields.items(), strict=True):
        field(grey, xy, values, label=label, ax=ax).images[0].set_data(np.asarray(backdrop))
    with _any_script():
        ConstrainedLayoutEngine().execute(figure)  # as the figure's own engine, it would have it drawn twice
    _save(path, figure)


def save_history(path: FilePath, curves: dict[str, NDArray[np.float64]], label: str) -> None:
    """Write a plot of values against frame. Each curve starts at the reference, frame 0."""
    figure = Figure((7, 4.5), layout="constrained")
    ax = figure.subplots()
    for name, values in curves.items():
        ax.plot(values, ".-", label=name, markersize=4)
    ax.set(xlabel="frame", ylabel=label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.3)
    ax.legend()
    _save(path, figure)


def save_connections(path: FilePath, collection: Collection) -> None:
    """Write what `plot.connections` draws."""
    figure = Figure(CONNECTIONS_INCHES, layout="constrained")
    connections(collection, ax=figure.subplots())
    _save(path, figure, 100)


def save_trajectory(path: FilePath, poses: Trajectory, links: Array, other: Trajectory | None) -> None:
    """Write what `plot.trajectory` draws."""
    figure = Figure(TRAJECTORY_INCHES, layout="constrained")
    trajectory(poses, links, other=other, ax=figure.subplots())
    _save(path, figure, 150)


def _save(path: FilePath, figure: Figure, dpi: int = _DPI) -> None:
    with written_atomically(path) as file, _any_script():
        figure.savefig(file, format="png", dpi=dpi)


@contextmanager
def _any_script() -> Iterator[None]:
    """Give no warning for a name in a script that the font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield
