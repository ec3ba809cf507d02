"""Arrays that grow with a collection, and so lie on the disk."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def on_disk(folder: Path, parts: Iterable[NDArray[Any]], row: DTypeLike) -> NDArray[Any]:
    """The parts end to end, as rows of a type, mapped from a file without a name: not even a kill leaves it.

    The file is written whole first, since a full disk would end the process if it came to light in the map.
    """
    row = np.dtype(row)
    with tempfile.TemporaryFile(dir=folder) as file:
        for part in parts:
            file.write(np.ascontiguousarray(part, row.base).data)
        file.flush()
        return np.asarray(np.memmap(file, row, "r+")) if file.tell() else np.empty(0, row)
