"""The folder of ``tiepoint track``, in which an earlier run's results stay until new ones replace them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from tiepoint.cli.options import make_folder, prepare_folder
from tiepoint.cli.track.table import FIRST_COLUMN
from tiepoint.errors import InputError
from tiepoint.files import write_errors

ARCHIVE, HISTORY, STAGE = "tracks.npz", "mean_strain.png", ".tiepoint-unfinished"
EXTRAS = "extra_files"
"""The archive's list of the files that only some runs write. Users have files of such names too."""

_EXTRA_NAME = re.compile(r"\w+\.(csv|json|png|mp4|pvd|vtu)")
_OWN_FILES = re.compile(r"tracks\.npz|mean_strain\.png|frame_\d{4,}(\.csv|_displacement\.png|_strain\.png)")


def table_name(number: int) -> str:
    """The file of a frame's table. The reference is frame 0."""
    return f"frame_{number:04}.csv"


def map_names(number: int) -> list[str]:
    """The files of a frame's maps of displacement and of strain."""
    return [f"frame_{number:04}_{kind}.png" for kind in ("displacement", "strain")]


class Folder:
    """Each file is written to a hidden folder inside this one, the stage, and is then moved out of it.

    That happens at once, unless another run's results are here. Then the files are held until `publish`.
    """

    def __init__(self, path: Path) -> None:
        make_folder(path)
        self.path, self.stage, self._holding = path, path / STAGE, True
        self.journal = self.stage / "journal"

    def check(self, inputs: Iterable[Path], extras: Iterable[str]) -> None:
        """Refuse to go on if writing the results, or replacing those that are here, would do harm."""
        prepare_folder(self.path, found := _own_files(self.path), inputs)
        # One frame's file stands for them all.
        wanted = {re.sub(r"\d{4,}", "", name) for name in extras}
        others = (path for path in self.path.glob("*") if re.sub(r"\d{4,}", "", path.name) in wanted)
        foreign = sorted(set(others) - {self.path / name for name in found})
        for table in (self.path / name for name in found if re.fullmatch(r"frame_.*csv", name)):
            with table.open("rb") as file:
                foreign += [table] * (file.read(len(FIRST_COLUMN)) != FIRST_COLUMN.encode())
        if foreign:
            raise InputError(
                f"{foreign[0]} is not tiepoint's, and would be lost; give another folder with -o"
            )

    def begin(self) -> None:
        """Start a new run."""
        self.clear_stage()
        self._holding = bool(_own_files(self.path))

    def resume(self) -> None:
        """Go on as the run's earlier attempt did."""
        self._holding = (self.stage / table_name(1)).exists()

    def has(self, names: Iterable[str]) -> bool:
        """Whether these files of this run are still where they were put."""
        return all(((self.stage if self._holding else self.path) / name).exists() for name in names)

    def deliver(self, names: Iterable[str]) -> None:
        """Move these files from the stage, unless they are to be held."""
        for name in () if self._holding else names:
            with write_errors(self.path / name):
                (self.stage / name).replace(self.path / name)

    def publish(self, names: list[str]) -> None:
        """Make these files the only results. The first table must be first: while it is held, all are."""
        staged = set(_own_files(self.stage))
        # The archive is replaced in one step, so that there always is one.
        spared = {ARCHIVE} if self._holding else set(names)
        for name in set(_own_files(self.path)) - spared:
            with write_errors(self.path / name):
                (self.path / name).unlink()
        self._holding = False
        self.deliver(name for name in reversed(names) if name in staged)

    def clear_stage(self) -> None:
        """Delete all but the journal."""
        for path in set(self.stage.glob("*")) - {self.journal}:
            with write_errors(path):
                path.unlink()


def _own_files(folder: Path) -> list[str]:
    extras: set[str] = set()
    with (
        suppress(Exception),
        (folder / ARCHIVE).open("rb") as file,
    ):  # a missing or damaged archive lists none
        extras = set(filter(_EXTRA_NAME.fullmatch, np.load(file)[EXTRAS].tolist()))
    return [path.name for path in folder.glob("*") if path.name in extras or _OWN_FILES.fullmatch(path.name)]
