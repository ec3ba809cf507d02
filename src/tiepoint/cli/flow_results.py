"""The files that ``tiepoint flow`` writes. The rows go to the disk frame by frame, so memory stays flat."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.options import prepare_folder
from tiepoint.cli.terminal import note
from tiepoint.errors import InputError, TiepointError
from tiepoint.files import write_errors, written_atomically
from tiepoint.flow.record import TrackedPoints
from tiepoint.plot.files import save_trails

_FINISHED = "points.csv", "trails.png"
# Where a run that ends early leaves its results, if another run's have the usual names.
_UNFINISHED = "points_unfinished.csv", "trails_unfinished.png"
_HEADER, _ROW = b"frame,id,x,y,age\n", b"%d,%%d,%%.3f,%%.3f,%%d\n"
_TRAIL_FRAMES = 16


class Results:
    """A run's table as it grows, and what its picture will show.

    Attributes:
        frames, rows, points: How many there have been so far.
        followed: Whether any point has been in two frames.
        last, pictured: The numbers of the latest frame, and of the one that has the most trails.
    """

    def __init__(self, table: BinaryIO) -> None:
        self.frames = self.rows = self.points = self.last = self.pictured = 0
        self._table, self._recent, self._most = table, deque[TrackedPoints](maxlen=_TRAIL_FRAMES), 0
        table.write(_HEADER)

    @property
    def followed(self) -> bool:
        return self.rows > self.points

    def add(self, number: int, image: NDArray[Any], points: TrackedPoints) -> None:
        """Write a frame's rows."""
        cells: list[float] = [0] * (4 * len(points))
        for at, column in enumerate((points.ids, *points.xy.T, points.age)):
            cells[at::4] = column.tolist()
        self._table.write(_ROW % number * len(points) % tuple(cells))
        self._recent.append(points)
        # Not simply the last frame, which is often black.
        if (trails := int(np.minimum(points.age + 1, _TRAIL_FRAMES).sum())) >= self._most:
            self._most, self.pictured, self._picture = trails, number, (image, list(self._recent))
        self.frames, self.last = self.frames + 1, number
        self.rows, self.points = self.rows + len(points), self.points + int((points.age == 0).sum())

    def save_picture(self, path: Path) -> None:
        save_trails(path, *self._picture)


@contextmanager
def kept_results(folder: Path, inputs: list[Path]) -> Iterator[Results]:
    """Results that are saved even if a signal or a bad frame ends the block, but then replace no others."""
    prepare_folder(folder, [*_FINISHED, *_UNFINISHED], inputs)
    with write_errors(folder):
        for table, picture in (_FINISHED, _UNFINISHED):
            _refuse_to_replace_others(folder / table, folder / picture)
    early: BaseException | None = None
    with written_atomically(folder / _UNFINISHED[0]) as file:
        results = Results(file)
        try:
            yield results
        except (KeyboardInterrupt, TiepointError) as reason:
            if not results.frames:
                raise
            early = reason
    names = _UNFINISHED if early and (folder / _FINISHED[0]).exists() else _FINISHED
    with write_errors(folder):
        for picture in (names[1], _UNFINISHED[1]):
            (folder / picture).unlink(missing_ok=True)
        (folder / _UNFINISHED[0]).replace(folder / names[0])
    results.save_picture(folder / names[1])
    if early:
        note(f"Stopped after frame {results.last}. The points so far are in {folder / names[0]}")
        raise early


def _refuse_to_replace_others(table: Path, picture: Path) -> None:
    if table.exists():
        with table.open("rb") as file:
            if file.read(len(_HEADER)) == _HEADER:
                return
    for path in filter(Path.exists, (table, picture)):
        raise InputError(f"{path} is not tiepoint's, and would be lost; give another folder with -o")
