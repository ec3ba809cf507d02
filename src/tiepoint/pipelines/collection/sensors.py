"""COLMAP's list of cameras' sensors, which only pycolmap has."""

import ctypes
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tiepoint.pipelines.collection.settings import require

MAKE, MODEL, FOCAL_MM = 271, 272, 37386  # EXIF's tags

_CAMERA_TAGS = 34665
_SIGACTION_BYTES = 512  # more than any system's `struct sigaction`, which we only hand back


@cache
def listed_width(make: str, model: str) -> float:
    """The longer side of a camera's sensor in millimetres, or 0 if it is not listed."""
    from PIL import Image
    from PIL.TiffImagePlugin import IFDRational

    with _signal_handlers_kept():
        pycolmap = require("pycolmap", "colmap")
    # The list is consulted only for a file that says nothing else. Here it has one pixel, and a 1 mm lens.
    tags = Image.Exif()
    tags.update({MAKE: make, MODEL: model, _CAMERA_TAGS: {FOCAL_MM: IFDRational(1)}})
    with tempfile.TemporaryDirectory() as folder:
        Image.new("L", (1, 1)).save(path := Path(folder, "photo.jpg"), exif=tags)
        focal = pycolmap.Bitmap.read(path, False).exif_focal_length()
    return 1 / focal if focal else 0


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Importing pycolmap gives SIGTERM and the signals of crashes to its logger.

    Python's `signal` can neither see a handler that C code has set, nor set one outside the main thread.
    """
    if os.name != "posix" or "pycolmap" in sys.modules:
        yield
        return
    sigaction = ctypes.CDLL(None).sigaction
    numbers = signal.SIGTERM, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV
    handlers = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in numbers}
    for number, handler in handlers.items():
        sigaction(number, None, handler)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            sigaction(number, handler, None)
