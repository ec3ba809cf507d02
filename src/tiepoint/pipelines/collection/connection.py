"""An SQLite file, set up for large blobs and for sharing a process with busy threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Blobs are written twice as fast as with SQLite's usual 4,096. A file keeps the size that it was made with.
_PAGE_BYTES = 32_768
_STATEMENT_ROWS = 256
_FLUSH_SECONDS = 0.004

# SQLite has mutexes of its own, which would stay locked in a child that was forked in mid-statement.
_in_sqlite = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_sqlite.acquire, after_in_parent=_in_sqlite.release, after_in_child=_in_sqlite.release
    )


def listed(ids: Sequence[int]) -> str:
    """Whole numbers as they follow IN."""
    return f"({','.join(f'{one:d}' for one in ids)})"


class Connection:
    """Keeps all others out of the file until it is closed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._flushed: int | None = None
        with _in_sqlite:
            # A cached statement would keep its copies of the blobs.
            self._raw = sqlite3.connect(path, timeout=1, isolation_level=None, cached_statements=0)
        try:
            self.sql("PRAGMA main.locking_mode = EXCLUSIVE")
            self.sql(f"PRAGMA page_size = {_PAGE_BYTES}")
            self.sql("PRAGMA foreign_keys = ON")
            self.sql("BEGIN EXCLUSIVE")
            self.sql("COMMIT")
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        with _in_sqlite:
            self._raw.close()
            if self._flushed is not None:  # no sooner: closing any descriptor of a file gives up its locks
                os.close(self._flushed)
                self._flushed = None

    def sql(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return its rows."""
        with _in_sqlite:
            return self._raw.execute(statement, values).fetchall()

    def integers(self, query: str, columns: int) -> NDArray[np.int64]:
        """A query's rows, which may be too many to hold as tuples."""
        with _in_sqlite:
            return np.fromiter(self._raw.execute(query), np.dtype((np.int64, columns)))

    def insert(self, into: str, rows: Sequence[Sequence[Any]]) -> None:
        """Complete a statement such as "INSERT INTO t" with rows, in which a contiguous array is a blob.

        `executemany` would give up the GIL for each row, and queue for it behind the threads that compute.
        """
        for start in range(0, len(rows), _STATEMENT_ROWS):
            part = rows[start : start + _STATEMENT_ROWS]
            marks = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            self.sql(f"{into} VALUES {marks}", list(chain.from_iterable(part)))

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Have the disk take the block's pages as they come. It would otherwise only start at the commit."""
        if self._flushed is None and hasattr(os, "fdatasync"):
            with suppress(OSError):
                self._flushed = os.open(self._path, os.O_RDONLY)
        if (descriptor := self._flushed) is None:
            yield
            return
        done = threading.Event()

        def flush() -> None:
            with suppress(OSError):  # the commit gets the same error on SQLite's own descriptor
                while not done.wait(_FLUSH_SECONDS):
                    os.fdatasync(descriptor)

        thread = threading.Thread(target=flush, name="tiepoint-flush")
        try:
            thread.start()
            yield
        finally:
            done.set()
        thread.join()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes, or none."""
        self.sql("BEGIN")
        try:
            yield
            self.sql("COMMIT")
        finally:
            with _in_sqlite:
                self._raw.rollback()  # does nothing after a commit
