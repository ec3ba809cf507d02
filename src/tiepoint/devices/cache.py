"""Compiled kernels on disk. A cache that is missing, damaged, read-only or shared only costs time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.files import written_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def user_folder() -> Path:
    """Where kernels that are compiled at run time are kept."""
    if named := os.environ.get("TIEPOINT_CACHE"):
        return Path(os.path.expanduser(named))  # noqa: PTH111, since Path's method raises without a home
    import platformdirs

    return Path(platformdirs.user_cache_dir("tiepoint", appauthor=False))


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(folder: Path, name: str) -> bytes | None:
    """The code that was kept under a name, or None unless it is there and whole."""
    try:
        entry = (folder / name).read_bytes()
    except OSError:
        return None
    checksum, code = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(name, code) else None


def write(folder: Path, name: str, code: bytes) -> bool:
    """Keep code under a name that says all that it was compiled from. Returns whether that was possible."""
    with suppress(OSError, InputError):
        folder.mkdir(parents=True, exist_ok=True)
        with written_atomically(folder / name) as file:
            file.write(_checksum(name, code) + code)
        return True
    return False
