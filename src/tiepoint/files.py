"""Writing a file so that it is either whole or untouched."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tiepoint.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def written_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once the block has ended without an error."""
    target = Path(path)
    # Not tempfile, whose files are private to their owner whatever the umask says.
    partial = target.parent / f".tiepoint-{secrets.token_hex(8)}.partial"
    try:
        file = partial.open("xb")
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error
