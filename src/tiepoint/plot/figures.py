"""The commands' pictures that need Matplotlib."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tiepoint.devices.device import Array
from tiepoint.files import FilePath, written_atomically
from tiepoint.pipelines.collection.summary import Collection
from tiepoint.plot.collection import CONNECTIONS_INCHES, connections
from tiepoint.plot.fields import draw_values, exceeded, usual_limits
from tiepoint.plot.poses import TRAJECTORY_INCHES, trajectory
from tiepoint.plot.sheets import DPI, Sheet
from tiepoint.poses.trajectory import Trajectory


def save_maps(path: FilePath, image: Array, xy: Array, fields: dict[str, Array], title: str) -> None:
    """Write a map of each labelled field."""
    sheet = Sheet(image, list(fields))
    sheet.set_title(title)
    for number, values in enumerate(fields.values()):
        low, high = usual_limits(values)
        drawn = draw_values(sheet.panels[number], xy, values, {"cmap": "viridis", "vmin": low, "vmax": high})
        sheet.add_bar(number, drawn, exceeded(values, (low, high)))
    _save(path, sheet.figure)


def save_stress_strain(
    path: FilePath, strains: Array, stress: Array, fitted: Array, slope: float, title: str
) -> None:
    """Write stress against axial and transverse strain in %, with the line through the fitted frames."""
    figure = Figure((11, 4.8), layout="constrained")
    figure.suptitle(title, fontsize=11)
    # The start goes on for one frame beyond twice the fitted strain.
    reached = np.fmax.accumulate(abs(strains[0]))
    shown = 1 + int((reached <= 2 * reached[fitted[-1] if len(fitted) else len(stress) // 4]).sum())
    axes = figure.subplots(1, 2, width_ratios=(3, 2))
    for ax, stop, name in zip(axes, (len(stress), shown), ("The whole test", "Its start"), strict=True):
        for values, label, colour in zip(strains, ("axial", "transverse"), ("C0", "C2"), strict=True):
            ax.plot(values[:stop], stress[:stop], ".-", color=colour, label=label, markersize=4, linewidth=1)
        if np.isfinite(slope):
            x, y = strains[0, fitted], stress[fitted]
            ends = np.array([y.min(), y.max()])
            line = x.mean() + (ends - y.mean()) / np.copysign(slope, (x - x.mean()) @ y)
            ax.plot(line, ends, color="C1", label="the modulus", linewidth=5, alpha=0.7, zorder=1.9)
        ax.set(xlabel="engineering strain (%)", ylabel="engineering stress (MPa)")
        ax.set_title(name, fontsize=10)
        ax.grid(alpha=0.3)
    axes[0].legend()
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


def _save(path: FilePath, figure: Figure, dpi: int = DPI) -> None:
    with written_atomically(path) as file, any_script():
        figure.savefig(file, format="png", dpi=dpi)


@contextmanager
def any_script() -> Iterator[None]:
    """Give no warning for a name in a script that the font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield
