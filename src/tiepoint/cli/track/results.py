"""The results of ``tiepoint track``: what other threads write for each frame, and what follows at the end."""

import json
import zipfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.terminal import note, say
from tiepoint.cli.track.folder import ARCHIVE, HISTORY, Folder, map_names, table_name
from tiepoint.cli.track.journal import ARRAYS, MEANS, Journal, Record
from tiepoint.cli.track.table import write_table
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.strain import StrainFitter
from tiepoint.devices.threads import limited, thread_count
from tiepoint.errors import InputError
from tiepoint.files import written_atomically

FORMAT, VERSION = "tiepoint.tracks", 1

_MOST_WRITERS = 8
_TRACKED = ("displacement", "gradient", "score", "status")


class Results:
    """A run's frames so far, for a ``with`` block. They are kept in the journal, so memory does not grow.

    Several threads find the strain and write the tables. One more commits the frames in order: it moves their
    files into place, and only then adds them to the journal.

    Attributes:
        names: Those of the frames that have been committed.
        solved: Whether any point of any frame was.
    """

    def __init__(
        self,
        folder: Folder,
        fingerprint: bytes,
        reference: NDArray[Any],
        xy: NDArray[np.float64],
        fitter: StrainFitter,
        settings: dict[str, Any],
        maps: str,
    ) -> None:
        self.names: list[str] = []
        self.solved = False
        self._folder, self._reference, self._xy, self._fitter = folder, reference, xy, fitter
        self._settings, self._maps = settings, maps
        # Drawing is slow, and Ctrl-C waits for the frames that are under way.
        self._depth = 1 if maps == "all" else min(thread_count(), _MOST_WRITERS)
        self._journal = Journal(folder.journal, fingerprint, len(xy))
        self._writers, self._committer = ThreadPoolExecutor(self._depth), ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()
        self._added, self._failed = 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        """Finish with the frames so far, unless a write has failed, and unlock the folder."""
        ended = False
        try:
            for pool in (self._committer, self._writers):
                pool.shutdown()
            if self.names and not self._failed:
                self._finish()
                # A frame that cannot be read would stop every later attempt too.
                ended = error is None or isinstance(error, InputError)
                if error:
                    note(f"The results up to {self.names[-1]} are in {self._folder.path}")
            self.wait()
        finally:
            if delete := ended or self._journal.is_empty():
                self._folder.clear_stage()
            self._journal.close(delete=delete)
            if self.names and not ended:
                note("The same command will resume this run")

    def recover(self, names: Iterator[str]) -> Tracks:
        """Take over the frames of an attempt that was cut short. Returns where each point was last found."""
        count = len(self._xy)
        motion = np.zeros((count, 2)), np.zeros((count, 2, 2), np.float32)
        last = Tracks(self._xy, *motion, np.zeros(count), np.full(count, Status.LOW_SCORE))
        self._folder.resume()
        self._failed = True  # until all are known, so that an interrupt publishes no part of them
        for record, name in zip(self._journal.recover(), names, strict=False):
            self.names.append(name)
            tracks = Tracks(self._xy, *(record[key] for key in _TRACKED))
            if not self._folder.has(self._files(number := len(self.names))):
                self._deliver(number, name, self._write(number, tracks))
            for key in _TRACKED:
                vars(last)[key][tracks.ok] = record[key][tracks.ok]
        self._failed = False
        self._added, self.solved = len(self.names), bool(last.ok.any())
        return last

    def add(self, name: str, tracks: Tracks) -> None:
        """Start to record the next frame. This raises the error of an earlier one."""
        if not self._added:  # only once there is something to replace them with
            if not self._journal.is_empty():
                note("The unfinished run in this folder had other files or options; this one starts afresh")
            self._journal.restart()
            self._folder.begin()
        self._added += 1
        written = self._writers.submit(limited, 1, self._write, self._added, tracks)
        self._pending.append(self._committer.submit(self._commit, name, written))
        self.wait(self._depth)

    def wait(self, left: int = 0) -> None:
        """Wait until at most so many frames are under way."""
        while len(self._pending) > left:
            self._pending.popleft().result()

    def _finish(self) -> None:
        """Write the archive and the pictures, in place of any earlier results."""
        self._save_archive()
        count = len(self.names)
        files = [name for number in range(count) for name in self._files(number + 1)]
        self._folder.publish([*files, ARCHIVE])
        if self._maps == "last":
            self._save_maps(count, self.names[-1], self._journal.read(count - 1))
            self._folder.deliver(map_names(count))
        if self._maps != "none":
            self._save_history()
            self._folder.deliver([HISTORY])

    def _files(self, number: int) -> list[str]:
        return [table_name(number), *(map_names(number) if self._maps == "all" else ())]

    def _write(self, number: int, tracks: Tracks) -> Record:
        strain = self._fitter.strain(tracks)
        with written_atomically(self._folder.stage / table_name(number)) as file:
            write_table(file, tracks, strain, self._settings["scale"])
        return self._journal.record_of(tracks, strain)

    def _deliver(self, number: int, name: str, record: Record) -> None:
        if self._maps == "all":
            self._save_maps(number, name, record)
        self._folder.deliver(self._files(number))

    def _commit(self, name: str, written: Future[Record]) -> None:
        if self._failed:
            return
        try:
            self._deliver(len(self.names) + 1, name, record := written.result())
            self._journal.append(record)
        except Exception:
            self._failed = True
            raise
        self.names.append(name)
        counts = np.bincount(record["status"], minlength=len(Status))
        self.solved |= bool(counts[Status.OK])
        say(f"{name}: {_summary(counts)}")

    def _save_maps(self, number: int, name: str, record: Record) -> None:
        from tiepoint.plot.figures import save_maps

        unit, scale = ("mm", self._settings["scale"]) if self._settings["scale"] else ("px", 1)
        u, v = scale * record["displacement"].T
        motion = {f"u, to the right ({unit})": u, f"v, downwards ({unit})": v}
        strains = {self._strain_label(key): 100 * record[key] for key in MEANS}
        for file, fields in zip(map_names(number), (motion, strains), strict=True):
            save_maps(self._folder.stage / file, self._reference, self._xy, fields, f"frame {number}: {name}")

    def _save_history(self) -> None:
        from tiepoint.plot.figures import save_history

        means = [np.zeros(len(MEANS)), *map(np.frombuffer, self._journal.rows("means"))]
        curves = dict(zip(MEANS, 100 * np.transpose(means), strict=True))
        save_history(self._folder.stage / HISTORY, curves, self._strain_label("mean of all points"))

    def _strain_label(self, what: str) -> str:
        return f"{what}, {self._settings['measure'].capitalize()} strain (%)"

    def _save_archive(self) -> None:
        whole = {"xy": self._xy, "frames": self.names, "scale": self._settings["scale"] or np.nan}
        whole |= {"settings": json.dumps(self._settings), "version": VERSION, "format": FORMAT}
        with written_atomically(self._folder.stage / ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
            for key, (kind, shape) in ARRAYS.items():
                header = {"descr": np.dtype(kind).str, "fortran_order": False}
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(
                        member, header | {"shape": (len(self.names), len(self._xy), *shape)}
                    )
                    member.writelines(self._journal.rows(key))
            for key, value in whole.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, value)


def _summary(counts: NDArray[np.intp]) -> str:
    """How many points were solved, and why the others were lost."""
    lost = ", ".join(f"{counts[status]:,} {status}" for status in Status if status and counts[status])
    return f"{counts[Status.OK]:,} of {counts.sum():,} points solved" + (f" (lost: {lost})" if lost else "")
