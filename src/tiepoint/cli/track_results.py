"""The files that ``tiepoint track`` writes."""

import json
import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.options import prepare_folder
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.strain import Strain
from tiepoint.errors import InputError
from tiepoint.files import written_atomically

FORMAT, VERSION = "tiepoint.tracks", 1
ARCHIVE, HISTORY = "tracks.npz", "mean_strain.png"

_OWN_FILES = re.compile(r"tracks\.npz|mean_strain\.png|frame_\d{4,}(\.csv|_displacement\.png|_strain\.png)")
_FIRST_COLUMN = "point"
_COMPONENTS = ("exx", "eyy", "exy")
_STATUS_NAMES = np.array([f"{status!s}\n".encode() for status in Status])


class Results:
    """A folder that gets a table for each frame at once, and the archive and pictures at the end.

    Until then the archive's arrays grow in temporary files, so that memory does not.
    """

    def __init__(
        self, folder: Path, reference: NDArray[Any], settings: dict[str, Any], stack: ExitStack
    ) -> None:
        self.names: list[str] = []
        self._folder, self._reference, self._settings, self._stack = folder, reference, settings, stack
        self._scale: float = settings["scale"] or 1.0
        self._unit = "mm" if settings["scale"] else "px"
        self._spools: dict[str, IO[bytes]] = {}
        self._means = [[0.0] * len(_COMPONENTS)]

    def add(self, name: str, tracks: Tracks, strain: Strain) -> None:
        """Record the next frame."""
        self._write_table(self._folder / f"frame_{len(self.names) + 1:04}.csv", tracks, strain)
        self._tracks, self._strain = tracks, strain
        for key, array in self._arrays().items():
            if key not in self._spools:
                self._spools[key] = self._stack.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
            self._spools[key].write(array.tobytes())
        known = np.isfinite(strain.exx)
        self._means.append(
            [vars(strain)[key][known].mean() if known.any() else np.nan for key in _COMPONENTS]
        )
        self.names.append(name)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {key: array for key, array in vars(self._tracks).items() if key != "xy"}
        return arrays | {key: array.astype(np.float32) for key, array in vars(self._strain).items()}

    def _write_table(self, path: Path, tracks: Tracks, strain: Strain) -> None:
        lengths = (f"{name}_{self._unit}" for name in "xyuv")
        header = ",".join([_FIRST_COLUMN, *lengths, *vars(strain), "score", "status"])
        # Lengths go to a hundred-thousandth of a pixel.
        decimals = max(5 - math.floor(math.log10(self._scale)), 0)
        if not self.names:
            places = [_numerals(column * self._scale, decimals) for column in tracks.xy.T]
            self._row_starts = np.hstack([_numerals(np.arange(len(tracks)), 0), *places])
        columns = [
            self._row_starts,
            *(_numerals(column * self._scale, decimals) for column in tracks.displacement.T),
            *(_numerals(column, 7) for column in vars(strain).values()),
            _numerals(tracks.score, 5),
            _STATUS_NAMES[tracks.status].view(np.uint8).reshape(len(tracks), -1),
        ]
        with written_atomically(path) as file:
            file.write(f"{header}\n".encode() + np.hstack(columns).tobytes().translate(None, b"\0"))

    def save_maps(self) -> None:
        """Draw the last frame."""
        from tiepoint.plot.figures import save_maps

        stem, title = f"frame_{len(self.names):04}", f"frame {len(self.names)}: {self.names[-1]}"
        u, v = self._tracks.displacement.T * self._scale
        motion = {f"u, to the right ({self._unit})": u, f"v, downwards ({self._unit})": v}
        strains = {self._strain_label(key): 100 * vars(self._strain)[key] for key in _COMPONENTS}
        for kind, fields in (("displacement", motion), ("strain", strains)):
            save_maps(self._folder / f"{stem}_{kind}.png", self._reference, self._tracks.xy, fields, title)

    def save_history(self) -> None:
        """Plot the mean strain against frame."""
        from tiepoint.plot.figures import save_history

        curves = dict(zip(_COMPONENTS, 100 * np.array(self._means).T, strict=True))
        save_history(self._folder / HISTORY, curves, self._strain_label("mean of all points"))

    def _strain_label(self, what: str) -> str:
        return f"{what}, {self._settings['measure'].capitalize()} strain (%)"

    def save_archive(self) -> None:
        """Write every frame so far as one ``.npz``."""
        whole = {"xy": self._tracks.xy, "frames": self.names, "scale": self._settings["scale"] or np.nan}
        whole |= {"settings": json.dumps(self._settings), "version": VERSION, "format": FORMAT}
        with written_atomically(self._folder / ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
            for key, last in self._arrays().items():
                header = np.lib.format.header_data_from_array_1_0(last[None])
                header["shape"], spool = (len(self.names), *last.shape), self._spools[key]
                # An interrupt may have left part of one more frame.
                spool.truncate(len(self.names) * last.nbytes)
                spool.seek(0)
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    shutil.copyfileobj(spool, member)
            for key, value in whole.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, value)


def _numerals(values: NDArray[Any], decimals: int) -> NDArray[np.uint8]:
    """(N, characters): each value in fixed point and a comma, padded with zero bytes. NaN is left empty.

    Python's own formatting would take many times as long as a GPU takes to measure the values.
    """
    known = np.isfinite(values)
    rest = np.rint(np.abs(np.where(known, values, 0), dtype=np.float64) * 10.0**decimals)
    characters = [np.full(len(values), ord(","), np.uint8)]
    for place in range(max(len(f"{rest.max():.0f}"), decimals + 1)):
        if decimals and place == decimals:
            characters.append(known * np.uint8(ord(".")))
        tens = np.floor(rest / 10)
        characters.append(
            (rest - 10 * tens + ord("0")).astype(np.uint8) * (known if place <= decimals else rest > 0)
        )
        rest = tens
    return np.column_stack([(known & (values < 0)) * np.uint8(ord("-")), *reversed(characters)])


def earlier_results(folder: Path, inputs: Iterable[Path]) -> list[Path]:
    """Make the folder, and list what an earlier run left in it, which must not mix with this run's files."""
    found = [path for path in folder.glob("*") if _OWN_FILES.fullmatch(path.name)]
    prepare_folder(folder, [path.name for path in found], inputs)
    for path in found:
        if path.suffix == ".csv":
            with path.open("rb") as file:
                if file.read(len(_FIRST_COLUMN)) != _FIRST_COLUMN.encode():
                    raise InputError(
                        f"{path} is not tiepoint's, and would be lost; give another folder with -o"
                    )
    return found


def summary(tracks: Tracks) -> str:
    """How many points were solved, and why the others were lost."""
    counts = np.bincount(tracks.status, minlength=len(Status))
    lost = ", ".join(f"{counts[status]:,} {status}" for status in Status if status and counts[status])
    return f"{counts[Status.OK]:,} of {len(tracks):,} points solved" + (f" (lost: {lost})" if lost else "")
