"""The results of ``tiepoint track``: what other threads write for each frame, and what follows at the end."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import Self

import numpy as np

from tiepoint.cli.terminal import note, say
from tiepoint.cli.track.advice import advice, summary
from tiepoint.cli.track.folder import ARCHIVE, Folder, map_names, table_name
from tiepoint.cli.track.journal import Journal, Record
from tiepoint.cli.track.options import How
from tiepoint.cli.track.reports import Reports
from tiepoint.cli.track.setups import TRACKED
from tiepoint.cli.track.table import write_table
from tiepoint.correlation.record import Status, Tracks
from tiepoint.correlation.strain import StrainFitter
from tiepoint.devices.threads import limited, thread_count
from tiepoint.errors import InputError
from tiepoint.files import written_atomically

_MOST_WRITERS = 8


class Results:
    """A run's frames so far, for a ``with`` block. They are kept in the journal, so memory does not grow.

    Several threads find the strain and write the tables. One more commits the frames in order: it moves their
    files into place, and only then adds them to the journal.

    Attributes:
        names: Those of the frames that have been committed.
        solved: Whether any point of any frame was.
    """

    def __init__(
        self, folder: Folder, fingerprint: bytes, fitter: StrainFitter, reports: Reports, how: How
    ) -> None:
        self.names: list[str] = []
        self.solved = False
        self._folder, self._fitter, self._reports = folder, fitter, reports
        self._setup, self._maps = reports.setup, reports.outputs.maps
        # Drawing is slow, and Ctrl-C waits for the frames that are under way.
        self._depth = 1 if self._maps == "all" else min(thread_count(), _MOST_WRITERS)
        sizes = len(self._setup.positions), reports.gauges.count
        self._journal = Journal(folder.journal, fingerprint, self._setup.layout, *sizes)
        self._writers, self._committer = ThreadPoolExecutor(self._depth), ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()
        self._added, self._failed = 0, False
        self._how, self._advised = how, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        """Finish with the frames so far, unless a write has failed, and unlock the folder."""
        ended = False
        try:
            for pool in (self._committer, self._writers):
                pool.shutdown()
            if self.names and not self._failed:
                # A frame that cannot be read would stop every later attempt too.
                self._finish(is_last := error is None or isinstance(error, InputError))
                ended = is_last
                if error:
                    note(f"The results up to {self.names[-1]} are in {self._folder.path}")
            self.wait()
        finally:
            if delete := ended or self._journal.is_empty():
                self._folder.clear_stage()
            self._journal.close(delete=delete)
            if self.names and not ended:
                note("The same command will resume this run")

    def recover(self, names: Iterator[str]) -> list[Tracks]:
        """Take over the frames of an attempt that was cut short. Returns each view's last solutions."""
        count, views = len(self._setup.positions), self._setup.views
        lasts = [
            Tracks(
                view.xy, **{key: np.zeros((count, *shape), kind) for key, (kind, shape) in TRACKED.items()}
            )
            for view in views
        ]
        for last in lasts:
            last.status[:] = Status.LOW_SCORE
        self._folder.resume()
        self._failed = True  # until all are known, so that an interrupt publishes no part of them
        for record, name in zip(self._journal.recover(), names, strict=False):
            self.names.append(name)
            found = [Tracks(view.xy, **{key: record[view.prefix + key] for key in TRACKED}) for view in views]
            if not self._folder.has(self._files(number := len(self.names))):
                self._deliver(number, name, self._write(number, found))
            for last, tracks, key in (
                (*pair, key) for pair in zip(lasts, found, strict=True) for key in TRACKED
            ):
                vars(last)[key][tracks.ok] = vars(tracks)[key][tracks.ok]
            self.solved |= bool((record["status"] == Status.OK).any())
        self._failed, self._added = False, len(self.names)
        return lasts

    def add(self, name: str, found: Sequence[Tracks]) -> None:
        """Start to record the next frame, from each view's tracks. This raises an earlier one's error."""
        if not self._added:  # only once there is something to replace them with
            if not self._journal.is_empty():
                note("The unfinished run in this folder had other files or options; this one starts afresh")
            self._journal.restart()
            self._folder.begin()
        self._added += 1
        written = self._writers.submit(limited, 1, self._write, self._added, found)
        self._pending.append(self._committer.submit(self._commit, name, written))
        self.wait(self._depth)

    def wait(self, left: int = 0) -> None:
        """Wait until at most so many frames are under way."""
        while len(self._pending) > left:
            self._pending.popleft().result()

    def _finish(self, is_last: bool) -> None:
        """Write the archive and the reports, in place of any earlier results."""
        run = self._folder, self._journal, self.names
        self._reports.save_archive(*run)
        files = [name for number in range(len(self.names)) for name in self._files(number + 1)]
        self._folder.publish([*files, ARCHIVE])
        self._reports.save_summaries(*run)
        if is_last:  # these take long, and whoever stops a run does not want to wait
            self._reports.save_series(*run)

    def _files(self, number: int) -> list[str]:
        return [table_name(number), *(map_names(number) if self._maps == "all" else ())]

    def _write(self, number: int, found: Sequence[Tracks]) -> Record:
        strain = self._fitter.strain(result := self._setup.result(found))
        with written_atomically(self._folder.stage / table_name(number)) as file:
            write_table(file, result, strain, self._reports.scale)
        arrays = (
            vars(result) | vars(strain) | {"readings": self._reports.gauges.read(result.displacement, strain)}
        )
        for view, tracks in zip(self._setup.views, found, strict=True):
            arrays |= {view.prefix + key: vars(tracks)[key] for key in TRACKED}
        return self._journal.record_of(arrays)

    def _deliver(self, number: int, name: str, record: Record) -> None:
        if self._maps == "all":
            self._reports.pictures.save_maps(self._folder.stage, number, name, record)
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
        say(f"{name}: {summary(counts)}")
        if 2 * counts[Status.OK] < counts.sum() and not self._advised:
            self._advised = True
            reason = advice(record["status"], record["score"], self._how, len(self.names) == 1)
            note(f"Most points of {name} are lost: {reason}")
