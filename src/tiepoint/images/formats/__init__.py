"""Telling a file's format by its first bytes, and handing it to that format's reader.

Each reader imports its library only when a file needs it.
"""

import io
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Protocol

from tiepoint.images.formats import heic, pillow, pnm, tiff_stack, video
from tiepoint.images.formats.pixels import RAW, Options, Page, Pixels

# The suffixes by which files are picked from a folder. Every program reads the first kind.
COMMON_SUFFIXES: tuple[str, ...] = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
COMMON_SUFFIXES += (".jp2", ".pgm", ".ppm", ".pnm", ".pbm", ".pfm")
RARE_SUFFIXES = (".heic", ".heif", ".hif", ".avif", ".jfif", ".j2k", ".btf", ".tf8", ".stk", ".lsm", ".jxl")
RAW_SUFFIXES: tuple[str, ...] = (".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng")
RAW_SUFFIXES += (".erf", ".fff", ".gpr", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf")
RAW_SUFFIXES += (".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f")
VIDEO_SUFFIXES: tuple[str, ...] = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg")
VIDEO_SUFFIXES += (".mts", ".m2ts", ".ts", ".mxf", ".h264", ".h265", ".hevc", ".mjpg", ".mjpeg")
VIDEO_SUFFIXES += (".cine", ".y4m", ".gif")

# The first that matches holds.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "raw": rb"II\*\0.{4}CR\x02|II(RO|RS|U\0)|MMOR|FUJIFILMCCD|.{4}ftypcrx ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "TIFF with a swapped mark": rb"II\0\*|MM\*\0",
    "BMP": rb"BM",
    "PBM": rb"P[14]\s",
    "PNM": rb"P[2356fF][\s#]",
    "WebP": rb"RIFF.{4}WEBP",
    "JPEG 2000": rb"\xff\x4f\xff\x51|.{4}jP  ",
    "AVIF": rb".{4}ftyp(.{4}){0,6}avi[fs]",
    "HEIC": rb".{4}ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "video": rb".{4}(ftyp|moov|mdat|wide)|RIFF.{4}AVI |\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|FLV\x01|OggS|GIF8",
}
_SIGNATURE_BYTES = 40
_REFUSALS = {
    "raw": RAW,
    "video": "it is a video or an animation; read it with read_frames, or save a frame as PNG",
    "": "it is damaged, or not an image of a kind that tiepoint reads (JPEG, PNG, TIFF, BMP, PNM, WebP, "
    "JPEG 2000, HEIC, AVIF); if it is sound, convert it to PNG or TIFF",
}


class Container(Protocol):
    """A file as a series of frames."""

    @property
    def count(self) -> int | None:
        """How many frames it has. A video may know that only once `pages` has come to its end."""

    def pages(self, numbers: Iterable[int]) -> Generator[Page, None, None]:
        """The frames with these rising numbers, as far as it has them."""


@contextmanager
def opened(path: Path, data: bytes | None = None) -> Iterator[tuple[BinaryIO, str]]:
    """A file at its start, and its kind: a key of the signatures, or "" if it has none of them.

    `data` are its contents, if the caller has read them already.
    """
    with path.open("rb") if data is None else io.BytesIO(data) as stream:
        file = stream if stream.seekable() else io.BytesIO(stream.read())
        start, suffix = file.read(_SIGNATURE_BYTES), path.suffix.lower()
        file.seek(0)
        kind = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)), "")
        # Most raw files pass for a TIFF, some videos have no signature, and Motion JPEG has a JPEG's.
        if kind in ("", "TIFF") and suffix in RAW_SUFFIXES:
            kind = "raw"
        elif (not kind and suffix in VIDEO_SUFFIXES) or (kind == "JPEG" and suffix in (".mjpg", ".mjpeg")):
            kind = "video"
        yield file, kind


def read_first(path: Path, options: Options, data: bytes | None = None) -> Pixels:
    """A file's only or first image. `data` are as for `opened`."""
    with opened(path, data) as (file, kind):
        if kind in _REFUSALS:
            raise ValueError(_REFUSALS[kind])
        if reader := {"TIFF": tiff_stack, "PNM": pnm, "HEIC": heic}.get(kind):
            image: Pixels = reader.read(file, options)
            return image
        return pillow.read(file, kind, options)


def open_container(path: Path, options: Options) -> Container:
    """A file's frames, of which none is decoded yet."""
    if path.is_file():  # a pipe can be opened only once
        with opened(path) as (_, kind):
            pass
        if kind == "TIFF":
            return tiff_stack.Stack(path, options)
        if kind == "video":
            return video.Video(path, options)
        if kind in ("PNG", "WebP", "AVIF", "HEIC"):
            several = heic.Burst(path, options) if kind == "HEIC" else pillow.Animation(path, kind, options)
            if several.count > 1:
                return several
    return _Single(path, options)


class _Single:
    count = 1

    def __init__(self, path: Path, options: Options) -> None:
        self._read = partial(read_first, path, options)

    def pages(self, numbers: Iterable[int]) -> Generator[Page, None, None]:
        if 0 in islice(numbers, 1):
            yield "", self._read
