"""CuPy and PoCL keep caches of their own, and do not start if they cannot write them."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tiepoint.devices import cache


def _can_write(folder: Path) -> bool:
    """Whether files can be made in it, once it is made itself."""
    nearest = next((one for one in (folder, *folder.parents) if os.path.lexists(one)), folder)
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError:
        return False
    return True


def _in_home(name: str) -> Path:
    return Path(os.path.expanduser("~"), name)  # noqa: PTH111, since Path's method raises without a home


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


@contextmanager
def cupy_cache() -> Iterator[None]:
    """Lets the block import CuPy, and CuPy later compile its own kernels, without a folder to write to."""
    with ExitStack() as stack:
        if not _can_write(Path(os.environ.get("CUPY_CACHE_DIR", _in_home(".cupy/kernel_cache")))):
            os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # CuPy reads it whenever it compiles
            # The import still makes the folder, unless it exists. Nothing is written to this one.
            stack.enter_context(_variable("CUPY_CACHE_DIR", os.sep))
        yield


def _folder_until_exit() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="tiepoint-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # a forked child inherits this function
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


@contextmanager
def pocl_cache() -> Iterator[None]:
    """Lets the block start PoCL, which compiles through files. It gets a folder if its own will not do."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or _in_home(".cache"), "pocl/kcache")
    with ExitStack() as stack:
        if not _can_write(Path(os.environ.get("POCL_CACHE_DIR") or usual)):
            with suppress(OSError):  # other drivers need no folder
                folder = cache.user_folder() / "pocl"
                folder = folder if _can_write(folder) else _folder_until_exit()
                stack.enter_context(_variable("POCL_CACHE_DIR", str(folder)))
        yield
