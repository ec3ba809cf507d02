"""The maps and the movies of ``tiepoint track``, which are drawn over the first camera's frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiepoint import checks
from tiepoint.cli.track.folder import map_names
from tiepoint.cli.track.gauges import COMPONENTS
from tiepoint.cli.track.journal import Journal, Record
from tiepoint.cli.track.options import Outputs
from tiepoint.cli.track.setups import Setup
from tiepoint.correlation.points import Doubles

SHAPE = "shape.png"

_STRAINS = (*COMPONENTS, "major", "minor", "von_mises")


class Quantity(NamedTuple):
    """Something to draw: its label, and its values in a frame."""

    label: str
    of: Callable[[Record], Any]


class Pictures:
    """What to draw. Making one checks the options of the movies.

    Attributes:
        movies: The quantity in each movie's file.
    """

    def __init__(self, setup: Setup, scale: float | None, outputs: Outputs) -> None:
        self._setup, self._view, self._options = setup, setup.views[0], outputs
        self._measure, unit = outputs.measure.capitalize(), "mm" if scale else "px"
        labels = {"u": f"u, to the right ({unit})", "v": f"v, downwards ({unit})"}
        if setup.positions.shape[1] == 3:
            labels = {name: f"{name.upper()} (the calibration's unit)" for name in "uvw"}
        self._motions = {
            name: _quantity(label, "displacement", scale or 1, axis)
            for axis, (name, label) in enumerate(labels.items())
        }
        self._quantities = self._motions | {
            name: _quantity(self.strain_label(name), name, 100) for name in _STRAINS
        }
        self._quantities |= {name: _quantity(f"{name} (degrees)", name) for name in ("angle", "rotation")}
        self._quantities["score"] = _quantity("correlation score", "score")
        self.movies = {
            f"movie_{name}.mp4": self._quantities[checks.choice("--movie", name, self._quantities)]
            for name in map(str.lower, outputs.movie or ())
        }

    def strain_label(self, what: str) -> str:
        """A label with the measure and the unit."""
        return f"{what.replace('_m', ' M')}, {self._measure} strain (%)"

    def save_maps(self, folder: Path, number: int, name: str, record: Record) -> None:
        """Write a frame's maps of displacement and of strain."""
        from tiepoint.plot.figures import save_maps

        groups = self._motions.values(), [self._quantities[name] for name in COMPONENTS]
        for file, group in zip(map_names(number), groups, strict=True):
            fields = {quantity.label: quantity.of(record) for quantity in group}
            save_maps(folder / file, self._view.series.reference, self._view.xy, fields, _title(number, name))

    def save_shape(self, folder: Path) -> None:
        """Write a stereo reference's Z, and its height over the plane that fits it best."""
        from tiepoint.plot.figures import save_maps

        xyz = self._setup.positions
        fields = {"Z (the calibration's unit)": xyz[:, 2], "height over the best plane": _heights(xyz)}
        series = self._view.series
        save_maps(folder / SHAPE, series.reference, self._view.xy, fields, f"shape: {series.reference_name}")

    def save_movie(
        self,
        path: Path,
        journal: Journal,
        names: Sequence[str],
        watch: Callable[[Iterable[Any]], Iterator[Any]],
    ) -> None:
        """Write one of `movies`. `watch` passes the frames on, and may stop them."""
        from tiepoint.plot.movies import Shot, colour_limits, save_movie

        quantity, view, deformed = self.movies[path.name], self._view, self._options.movie_over == "deformed"
        limits = self._options.limits or colour_limits(map(quantity.of, watch(journal.records())))
        later = (frame.read() for frame in islice(view.series.read(0, deque(maxlen=0)), 1, None))

        def shots() -> Iterator[Shot]:
            parts = zip(journal.records(), names, later if deformed else repeat(None), strict=False)
            for number, (record, name, image) in enumerate(parts, 1):
                motion = record[view.prefix + "displacement"], record[view.prefix + "gradient"]
                yield Shot(_title(number, name), quantity.of(record), image, motion if deformed else None)

        save_movie(path, view.series.reference, view.xy, quantity.label, limits, watch(shots()), len(names))


def _quantity(label: str, name: str, factor: float = 1, axis: int | None = None) -> Quantity:
    return Quantity(label, lambda record: factor * (record[name] if axis is None else record[name][:, axis]))


def _title(number: int, name: str) -> str:
    return f"frame {number}: {name}"


def _heights(xyz: Doubles) -> Any:
    if not len(known := xyz[np.isfinite(xyz[:, 0])]):
        return xyz[:, 2]
    centred = known - known.mean(0)
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    return (xyz - known.mean(0)) @ (normal if normal[2] > 0 else -normal)
