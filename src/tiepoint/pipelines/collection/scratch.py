"""Arrays that grow with a collection, and so lie on the disk once they are large."""

import mmap
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.sizes import round_up

T = TypeVar("T")

_BYTES_IN_MEMORY = 256 << 20  # of all arrays together, which is enough for about a hundred photos
_ALIGNMENT = 64
_RELEASE_SECONDS = 0.05  # too short to touch much memory, but most pages are then mapped only once


class Scratch:
    """Makes arrays in memory, and beyond that maps them from nameless files, which not even a kill leaves."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._free = np.empty(_BYTES_IN_MEMORY, np.uint8)  # its pages cost nothing until they are written
        self._maps: list[mmap.mmap] = []
        self._released = time.monotonic()

    def room(self, row: DTypeLike) -> NDArray[Any]:
        """The memory that the next `joined` fills. A part that lies in its place already is not copied."""
        row = np.dtype(row)
        return np.frombuffer(self._free, row, len(self._free) // row.itemsize)

    def joined(self, parts: Iterable[NDArray[Any]], row: DTypeLike) -> NDArray[Any]:
        """The parts end to end, as rows of a type."""
        row, size = np.dtype(row), 0
        rest = (np.ascontiguousarray(part, row.base).reshape(-1).view(np.uint8) for part in parts)
        for part in rest:
            if size + len(part) > len(self._free):
                break
            self._free[size : size + len(part)] = part
            size += len(part)
        else:
            held, self._free = self._free[:size], self._free[round_up(size, _ALIGNMENT) :]
            return np.frombuffer(held, row)
        # The file is written whole first: a full disk would end the process if it came to light in the map.
        with tempfile.TemporaryFile(dir=self._folder) as file:
            file.writelines(one.data for one in chain([self._free[:size], part], rest))
            file.flush()
            self._maps.append(mmap.mmap(file.fileno(), 0))
        return np.frombuffer(self._maps[-1], row)

    def in_steps(self, items: Iterable[T]) -> Iterator[T]:
        """The items. Between them, the pages that were touched go back to the system, with their values."""
        for item in items:
            yield item
            if hasattr(mmap, "MADV_DONTNEED") and time.monotonic() - self._released >= _RELEASE_SECONDS:
                for mapped in self._maps:
                    mapped.madvise(mmap.MADV_DONTNEED)
                self._released = time.monotonic()
