"""JPEG, PNG, BMP, WebP, JPEG 2000 and AVIF. Pillow reads every header, and the pixels that it does not cut
to eight bits or rescale; imagecodecs reads the others.

Each format's class is called directly. ``Image.open`` would apply Pillow's limit on pixels, which is global
and below what aerial cameras give.
"""

import importlib
import os
import struct
from collections.abc import Generator, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tiepoint.images.formats.heic import check_last_box
from tiepoint.images.formats.pixels import (
    ZERO_FILLED,
    Options,
    Page,
    Pixels,
    check_size,
    finished,
    quietly,
    read_errors,
    too_short,
)

_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "BMP": "Bmp",
    "PBM": "Ppm",
    "TIFF": "Tiff",
    "TIFF with a swapped mark": "Tiff",
    "WebP": "WebP",
    "JPEG 2000": "Jpeg2K",
    "AVIF": "Avif",
}
# These decoders invent the pixels that a file lacks. At best, Huffman coding spends a bit on 8 × 8 pixels,
# and deflate a byte on 1,032 bytes of one-bit pixels.
_MOST_PIXELS_PER_BYTE = {"JPEG": 8 * 64, "PNG": 8 * 1032}
# JPEG 2000 has no such bound, and takes seconds to invent them. A file as sparse as this must be blank.
_SPARSEST_JPEG_2000, _QUICK_PIXELS = 8 * 1032, 1 << 24
_END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"\0\0\0\0IEND"}
# A JPEG 2000 codestream starts so, and has the first component's depth, less one, so many bytes on.
_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
ORIENTATION_TAG = 274
# Bytes. Between Pillow's own blocks of 64 kB, threads that decode side by side queue for the GIL.
_DECODED_AT_ONCE = 1 << 20


def open_image(file: BinaryIO, kind: str) -> Any:
    """A Pillow image whose size has been checked, and whose pixels are still to be decoded."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    plugin = importlib.import_module(f"PIL.{_PLUGINS[kind]}ImagePlugin")
    try:
        image = getattr(plugin, f"{_PLUGINS[kind]}ImageFile")(file)
    except (SyntaxError, struct.error) as error:
        raise ValueError(f"it is damaged, or a form of {kind} that is not supported ({error})") from error
    check_size(*image.size)
    pixels, density = image.width * image.height, _MOST_PIXELS_PER_BYTE.get(kind)
    if kind == "JPEG 2000" and pixels > _QUICK_PIXELS:
        density = _SPARSEST_JPEG_2000
    if density and pixels > density * size:
        raise too_short(*image.size)
    return image


def read(file: BinaryIO, kind: str, options: Options) -> Pixels:
    """The file's first image."""
    image = open_image(file, kind)
    if kind in _END_MARKERS:
        _check_end(file, kind)
    elif kind == "AVIF":
        check_last_box(file)
    return finished(*_decoded(image, file, options))


def samples_of(image: Any, options: Options) -> Pixels:
    """What Pillow decodes, as grey or RGB."""
    mode = "L" if options.grey or image.mode in ("1", "L", "LA") else "RGB"
    image.draft(mode, None)  # for grey, a JPEG then skips its colour planes
    animated = getattr(image, "is_animated", False)
    if image.format in ("JPEG", "PNG") and image.mode in ("L", "I;16") and not animated:
        return _decoded_in_place(image)
    if image.mode.startswith("I;16") or image.mode in ("I", "F"):
        return np.array(image)
    if not animated:
        image.info.pop("transparency", None)
    elif image.mode == "P":  # the frames to come need their transparency
        image = image.convert("RGBA")
    converted = image if image.mode == mode else image.convert(mode)
    if mode == "RGB":
        return np.array(converted)
    converted.load()  # which may turn a TIFF, and so change its size
    samples, view = _shared_memory(converted)
    view.paste(converted)
    return samples


def _shared_memory(like: Any) -> tuple[Pixels, Any]:
    """An array, and a Pillow image that writes into it. Pillow's own way to an array takes three copies."""
    from PIL import Image

    samples = np.zeros((like.height, like.width), "u1" if like.mode == "L" else "<u2")
    view = Image.frombuffer(like.mode, like.size, samples, "raw", like.mode, 0, 1)
    view.readonly = 0
    return samples, view


def _decoded_in_place(image: Any) -> Pixels:
    samples, view = _shared_memory(image)
    image.im, image.decodermaxblock = view.im, _DECODED_AT_ONCE
    image.load()
    return samples if image.im is view.im else np.array(image)


class Animation:
    """The frames of a PNG, WebP or AVIF file, which mostly has one."""

    def __init__(self, path: Path, kind: str, options: Options) -> None:
        self._path, self._kind, self._options = path, kind, options
        with path.open("rb") as file:
            self.count: int = open_image(file, kind).n_frames

    def pages(self, numbers: Iterable[int]) -> Generator[Page, None, None]:
        """Each frame is drawn over the one before, so they are decoded here, in turn."""
        with self._path.open("rb") as file:
            image = open_image(file, self._kind)
            for number in numbers:
                if number >= self.count:
                    return
                with read_errors(self._path, place := f"frame {number}"):
                    image.seek(number)
                    yield place, partial(finished, *_decoded(image, file, self._options))


def _decoded(image: Any, file: BinaryIO, options: Options) -> tuple[Pixels, Options, Any]:
    """The arguments of `finished`."""
    deep = _deep_samples(image, file)
    samples = samples_of(image, options) if deep is None else deep
    return samples, options, _orientation(image, file, deep is None) if options.upright else None


def _deep_samples(image: Any, file: BinaryIO) -> Pixels | None:
    """The samples, if Pillow would not keep their bits."""
    if image.format == "PNG":
        if not (image.tile and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")):
            return None
        if image.tell():
            raise ValueError("an animated PNG of 16-bit colour is not supported; save it as a TIFF stack")
    elif image.format not in ("JPEG2000", "AVIF") or image.mode == "CMYK":
        return None
    file.seek(0)
    data = file.read()
    if image.format == "JPEG2000":
        start = 0 if data.startswith(_CODESTREAM) else data.find(_CODESTREAM, data.find(b"jp2c"))
        if start < 0 or data[start + _DEPTH_OFFSET] & 127 < 8:
            return None
        right, bottom, left, top = struct.unpack_from(">4I", data, start + 8)
        if (right - left, bottom - top) != image.size:
            raise ValueError("it is damaged: its header and its data disagree on its size")
    # The second flag in the third byte of AV1's configuration says "more than eight bits".
    if image.format == "AVIF" and not data[data.find(b"av1C") + 6] & 0x40:
        return None
    import imagecodecs

    if image.format == "AVIF":
        return np.asarray(imagecodecs.avif_decode(data, index=image.tell()))
    decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.jpeg2k_decode
    with quietly("imagecodecs"):
        return np.asarray(decode(data))


def _orientation(image: Any, file: BinaryIO, loaded: bool) -> Any:
    from PIL import Image

    # A PNG's own method decodes the pixels, in case the tags come after them.
    if not loaded:
        file.seek(0)
    getexif = type(image).getexif if loaded or b"eXIf" in file.read() else Image.Image.getexif
    try:
        return getexif(image).get(ORIENTATION_TAG)
    except SyntaxError:  # damaged EXIF data, beside sound pixels
        return None


def _check_end(file: BinaryIO, kind: str) -> None:
    """An interrupted copy leaves zeros, which decode as pixels. Zeros after the end marker are padding."""
    pixels = file.tell()  # past the header, whose thumbnail has an end marker of its own
    file.seek(-2, os.SEEK_END)
    if file.read() == b"\0\0":
        file.seek(pixels)
        if _END_MARKERS[kind] not in file.read():
            raise ValueError(ZERO_FILLED)
