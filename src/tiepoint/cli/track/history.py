"""What the gauges and the load give over the whole test: history.csv, tensile.json and their pictures."""

import csv
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiepoint.cli.terminal import note, say
from tiepoint.cli.track.curve import Curve, bend_of, curve_of
from tiepoint.cli.track.gauges import COMPONENTS, Readings
from tiepoint.cli.track.loads import Loads
from tiepoint.cli.track.options import Outputs, Test
from tiepoint.correlation.points import Doubles
from tiepoint.files import written_atomically

TABLE, SUMMARY, GAUGES_PICTURE, CURVE_PICTURE = (
    "history.csv",
    "tensile.json",
    "gauges.png",
    "stress_strain.png",
)
FORMAT, VERSION = "tiepoint.tensile", 1

_MOST_BEND = 0.03
_USUAL_POISSON = (-0.02, 0.55)


class History(NamedTuple):
    """How to write them.

    Attributes:
        spans: The extensometers' vectors.
        length: The end of the heading of a length, and the factor to its unit.
    """

    test: Test
    outputs: Outputs
    loads: Loads
    spans: Sequence[Doubles]
    length: tuple[str, float]

    @property
    def pictures(self) -> bool:
        """Whether to draw any."""
        return self.outputs.maps != "none"

    def names(self) -> list[str]:
        """The files that `write` writes."""
        gauged, loaded = bool(self.spans or self.test.gauge), self.test.area is not None
        wanted = {TABLE: gauged or loaded or self.loads.times is not None, SUMMARY: loaded}
        wanted |= {GAUGES_PICTURE: gauged and self.pictures, CURVE_PICTURE: loaded and self.pictures}
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def write(self, folder: Path, readings: Readings) -> None:
        """Write them, and print the modulus."""
        names, count = self.names(), len(readings.means)
        columns: dict[str, Any] = {"frame": np.arange(count)}
        if self.loads.times is not None:
            columns["time_s"] = _with_length(self.loads.times, count)
        if self.loads.newtons is not None and self.test.area:
            newtons = _with_length(self.loads.newtons, count)
            limits = [percent / 100 for percent in self.test.modulus_range or ()]
            curve = curve_of(newtons / self.test.area, readings, self.spans, self.outputs.measure, limits)
            columns |= {"load_n": newtons, "stress_mpa": curve.stress}
            columns |= {"axial_strain": curve.axial, "transverse_strain": curve.transverse}
            self._write_curve(folder, curve)
        strains = {f"extensometer_{number}": one for number, one in enumerate(readings.extensions, 1)}
        for number, tensors in enumerate(readings.gauges, 1):
            strains |= {
                f"gauge_{number}_{name}": one for name, one in zip(COMPONENTS, tensors.T, strict=True)
            }
        columns |= strains
        for number, lengths in enumerate(readings.lengths, 1):
            columns[f"extensometer_{number}_length{self.length[0]}"] = lengths * self.length[1]
        columns |= {f"mean_{name}": one for name, one in zip(COMPONENTS, readings.means.T, strict=True)}
        if TABLE in names:
            _write_columns(folder / TABLE, columns)
        if GAUGES_PICTURE in names:
            from tiepoint.plot.figures import save_history

            curves = {name.replace("_", " "): 100 * values for name, values in strains.items()}
            save_history(folder / GAUGES_PICTURE, curves, "strain (%)")

    def _write_curve(self, folder: Path, curve: Curve) -> None:
        peak = curve.stress[np.nan_to_num(abs(curve.stress)).argmax()]
        summary: dict[str, Any] = {"format": FORMAT, "version": VERSION, "area_mm2": self.test.area}
        summary |= {
            "modulus_mpa": curve.modulus,
            "poissons_ratio": curve.poisson,
            "peak_stress_mpa": float(peak),
        }
        summary = {
            key: None if isinstance(one, float) and not math.isfinite(one) else one
            for key, one in summary.items()
        }
        summary |= {"strain_from": curve.source, "strain_range": None, "frames": curve.fitted.tolist()}
        lines = [] if summary["modulus_mpa"] is None else _in_words(curve)
        if lines:
            summary["strain_range"] = curve.axial[curve.fitted].min(), curve.axial[curve.fitted].max()
            say(", ".join(lines))
            if bend_of(curve) > _MOST_BEND:
                note("Warning: the curve bends there; check the load's timing, or give --modulus-range")
            if curve.poisson < _USUAL_POISSON[0] or curve.poisson > _USUAL_POISSON[1]:
                note(
                    "Warning: few materials have that Poisson's ratio. With one camera, "
                    "motion towards it or away reads as strain, and spoils the modulus too"
                )
        else:
            note("No modulus: within its --modulus-range, it needs frames that differ in load and strain")
        with written_atomically(folder / SUMMARY) as file:
            file.write(f"{json.dumps(summary, indent=2)}\n".encode())
        if self.pictures:
            from tiepoint.plot.figures import save_stress_strain

            strains = 100 * np.array([curve.axial, curve.transverse])
            slope = curve.modulus / 100
            save_stress_strain(
                folder / CURVE_PICTURE, strains, curve.stress, curve.fitted, slope, "\n".join(lines)
            )


def _in_words(curve: Curve) -> list[str]:
    modulus = f"{curve.modulus / 1e3:.4g} GPa" if curve.modulus >= 1e3 else f"{curve.modulus:.4g} MPa"
    poisson = f"{curve.poisson:.3f}" if math.isfinite(curve.poisson) else "unknown"
    strains = 100 * curve.axial[curve.fitted].round(5) + 0
    between = f"between {strains.min():.3f}% and {strains.max():.3f}% strain"
    return [
        f"Modulus {modulus}, Poisson's ratio {poisson}",
        f"from {len(strains):,} frames {between}, by {curve.source}",
    ]


def _with_length(values: Doubles, count: int) -> Doubles:
    """A run may have been stopped, and a video may have more frames than it states."""
    return np.append(values, np.full(count, np.nan))[:count]


def _write_columns(path: Path, columns: dict[str, Any]) -> None:
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(columns)
    for row in zip(*columns.values(), strict=True):
        table.writerow(f"{value + 0:.9g}" if math.isfinite(value) else "" for value in row)
    with written_atomically(path) as file:
        file.write(text.getvalue().encode())
