"""Paths as callers give them, and writing a file so that it is either whole or untouched."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tiepoint.errors import InputError

FilePath = str | os.PathLike[str]


def as_path(name: str, value: Any) -> Path:
    """A caller's path, if the file system can have such a name."""
    try:
        if b"\0" not in os.fsencode(path := Path(value)):
            return path
    except (TypeError, UnicodeError):
        pass
    given = repr(value) if isinstance(value, str | os.PathLike) else type(value).__name__
    raise InputError(f"{name} must be the name of a file or folder, as a str or Path, not {given}")


@contextmanager
def written_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once the block has ended without an error."""
    target = as_path("path", path)
    # Not tempfile, whose files are private to their owner whatever the umask says.
    partial = target.parent / f".tiepoint-{os.urandom(8).hex()}.partial"
    with write_errors(target):
        file = partial.open("xb")
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Turn the system's error into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
