"""The journal of ``tiepoint track``: every frame's arrays so far, in a file that outlasts a kill.

It holds the run's fingerprint, and then a record of one size for each frame. A checksum tells whether a
record is whole, so nothing needs to wait for the disk. Only the run that has locked it may write results.
"""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.track.setups import Layout
from tiepoint.errors import InputError
from tiepoint.files import write_errors

Record = NDArray[np.void]
"""An array of no dimensions, with a field for each array of a layout, and for `readings` and `checksum`."""

_CHECKSUM_BYTES = 4


class Journal:
    """The open and locked file.

    Attributes:
        count: The frames of this run that it holds. Another run's stay in the file until `restart`.
    """

    def __init__(self, path: Path, fingerprint: bytes, layout: Layout, points: int, readings: int) -> None:
        fields: list[Any] = [(name, kind, (points, *shape)) for name, (kind, shape) in layout.items()]
        self._dtype = np.dtype([("readings", np.float64, readings), *fields, ("checksum", np.uint32)])
        self._path, self._fingerprint, self.count = path, fingerprint, 0
        with write_errors(path):
            path.parent.mkdir(exist_ok=True)
            self._file = path.open("a+b", buffering=0)
        if not _lock(self._file.fileno(), path):
            self._file.close()
            raise InputError(
                f"another run is writing to {path.parents[1]}; wait for it, or give another folder with -o"
            )

    def is_empty(self) -> bool:
        """Whether no run has left a frame in it."""
        return self._file.seek(0, os.SEEK_END) <= len(self._fingerprint)

    def recover(self) -> Iterator[Record]:
        """Count and yield the whole records, if an earlier attempt at this very run has left any."""
        self._file.seek(0)
        if self._file.read(len(self._fingerprint)) == self._fingerprint:
            while (record := self.read(self.count))["checksum"] == self._checksum(record):
                self.count += 1
                yield record

    def restart(self) -> None:
        """Make it this run's, and empty."""
        self._write(0, memoryview(self._fingerprint))

    def record_of(self, arrays: dict[str, Any]) -> Record:
        """A frame as it is to be appended. Any thread may call this."""
        record = np.empty((), self._dtype)
        for name in (self._dtype.names or ())[:-1]:
            record[name] = np.nan if arrays[name] is None else arrays[name]
        record["checksum"] = self._checksum(record)
        return record

    def append(self, record: Record) -> None:
        """Add the next frame, in place of whatever follows the last."""
        self._write(self._offset(self.count), _bytes(record))
        self.count += 1

    def read(self, index: int) -> Record:
        """A frame's record, with zeros where the file has ended."""
        record = np.zeros((), self._dtype)
        self._file.seek(self._offset(index))
        self._file.readinto(_bytes(record))
        return record

    def records(self) -> Iterator[Record]:
        """Those of all the frames."""
        return map(self.read, range(self.count))

    def rows(self, name: str) -> Iterator[bytes]:
        """One field of each record."""
        assert self._dtype.fields
        for index in range(self.count):
            self._file.seek(self._offset(index) + self._dtype.fields[name][1])
            yield self._file.read(self._dtype[name].itemsize)

    def close(self, *, delete: bool) -> None:
        """Give up the lock: last, so that no other run takes over a file that is about to go."""
        if sys.platform == "win32":  # which deletes no open file
            self._file.close()
        with self._file, suppress(OSError):
            if delete:
                self._path.unlink()
                self._path.parent.rmdir()

    def _write(self, offset: int, data: memoryview) -> None:
        with write_errors(self._path):
            self._file.truncate(offset)
            while data:  # a disk that is nearly full takes only a part
                data = data[self._file.write(data) :]

    def _offset(self, index: int) -> int:
        return len(self._fingerprint) + index * self._dtype.itemsize

    def _checksum(self, record: Record) -> int:
        return zlib.crc32(_bytes(record)[:-_CHECKSUM_BYTES], zlib.crc32(self._fingerprint))


def _bytes(record: Record) -> memoryview:
    return record.reshape(1).view(np.uint8).data


def _lock(descriptor: int, path: Path) -> bool:
    """Whether the file is ours until it is closed or the process ends, however that happens."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, 0, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A run that was just ending may have deleted the file that we opened.
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        return False
    except OSError:  # some clusters' file systems have no locks
        return True
