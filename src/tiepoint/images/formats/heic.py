"""HEIC, through pillow-heif's own interface, which registers nothing with Pillow.

The library always turns the image upright: in HEIC that is a step of decoding, which EXIF only repeats.
"""

import os
import struct
from collections.abc import Generator, Iterable
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiepoint.images.formats.pixels import ZERO_FILLED, Options, Page, Pixels, check_size, finished

# Coded pixels never end in so many zeros, and EXIF tags are not padded with as many.
_FILLER = bytes(4096)


def check_last_box(file: BinaryIO) -> None:
    """Refuse a HEIC or AVIF file whose pixels end in zeros, which would decode without an error."""
    end = file.seek(0, os.SEEK_END)
    file.seek(max(0, end - len(_FILLER)))
    if file.read() != _FILLER:
        return
    start = 0
    while start + 16 <= end:
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16))
        start += (long_size if size == 1 else size) or end
        if kind == b"mdat" and start >= end:
            raise ValueError(ZERO_FILLED)


def open_heic(file: BinaryIO) -> Any:
    """The file's images, still to be decoded."""
    import pillow_heif

    check_last_box(file)
    try:
        return pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    except (ValueError, EOFError, SyntaxError, RuntimeError) as error:
        raise ValueError(f"it is a damaged HEIC file ({' '.join(str(error).split())})") from error


def read(file: BinaryIO, options: Options) -> Pixels:
    """The file's main image."""
    images = open_heic(file)
    return _decoded(images[images.primary_index], options)


class Burst:
    """The images of a HEIC file, which mostly has one."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options = path, options
        with path.open("rb") as file:
            self.count = len(open_heic(file))

    def pages(self, numbers: Iterable[int]) -> Generator[Page, None, None]:
        """The images with these numbers."""
        for number in takewhile(lambda number: number < self.count, numbers):
            yield f"frame {number}", partial(self._read, number)

    def _read(self, number: int) -> Pixels:
        with self._path.open("rb") as file:  # anew, since an open file keeps what it has decoded
            return _decoded(open_heic(file)[number], self._options)


def _decoded(image: Any, options: Options) -> Pixels:
    check_size(*image.size)
    return finished(np.array(image), options)
