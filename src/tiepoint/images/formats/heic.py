"""HEIC, through pillow-heif's own interface, which registers nothing with Pillow.

The library always turns the image upright: in HEIC that is a step of decoding, which EXIF only repeats.
"""

from collections.abc import Generator, Iterable
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiepoint.images.formats.pixels import Options, Page, Pixels, check_size, finished


def open_heic(file: BinaryIO) -> Any:
    """The file's images, still to be decoded."""
    import pillow_heif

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
