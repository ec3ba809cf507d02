"""Reading an image file as grey values."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.errors import InputError
from tiepoint.files import FilePath, as_path
from tiepoint.images.frame import MAX_PIXELS

# Pillow's name for each format that we read, and its usual suffixes.
FORMATS = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "PPM": (".pgm", ".ppm", ".pnm", ".pbm", ".pfm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2",),
}
# These decoders invent the pixels that a file lacks. At best, Huffman coding spends a bit on 8 × 8 pixels,
# and deflate a byte on 1,032 bytes of one-bit pixels.
_MOST_PIXELS_PER_BYTE = {"JPEG": 8 * 64, "PNG": 8 * 1032}
# JPEG 2000 has no such bound, and takes seconds to invent them. A file as sparse as this must be blank.
_SPARSEST_JPEG_2000, _QUICK_PIXELS = 8 * 1032, 1 << 24
_ORIENTATION_TAG = 274
_SAMPLE_FORMAT_TAG = 339
_CAMERA_TAGS = 34665
# For each EXIF orientation: whether to transpose, and then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_guard_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit it from a thread that is decoding ahead
    os.register_at_fork(
        before=_guard_lock.acquire, after_in_parent=_guard_lock.release, after_in_child=_guard_lock.release
    )


def read_image(path: FilePath, *, upright: bool = True) -> NDArray[Any]:
    """Read a JPEG, PNG, TIFF, BMP, PNM, WebP or JPEG 2000 file of up to 2²⁸ pixels as grey values.

    Colour becomes 0.299 R + 0.587 G + 0.114 B, at 8 bits even if the file has 16. Alpha is ignored. Of
    several pages or frames, the first is read.

    Args:
        path: The file. Its contents decide the format, not its name.
        upright: Apply the EXIF orientation, as viewers do. If False, rows and columns are as stored.

    Returns:
        An (H, W) array: uint8, or for deeper grey files uint16, int32, uint32 or float32, not rescaled.

    Raises:
        InputError: The file is missing, damaged, too large or not an image.

    Example:
        >>> from matplotlib.cbook import get_sample_data
        >>> read_image(get_sample_data("grace_hopper.jpg", asfileobj=False)).shape
        (600, 512)
    """
    upright = checks.flag("upright", upright)
    path = as_path("path", path)
    with _blamed_on(path), path.open("rb") as file, _open(file) as image:
        return _decode(image, upright)


def count_pages(path: FilePath) -> int:
    """How many images a TIFF holds, up to and including the first that is damaged. Other files hold one."""
    pages = 1
    try:
        with Path(path).open("rb") as file, _open(file) as image:
            while image.format == "TIFF" and image.tag_v2.next:
                pages += 1
                image.seek(pages - 1)
    except Exception:  # reading that page will say why
        pass
    return pages


def read_pages(path: FilePath, count: int) -> Iterator[NDArray[Any]]:
    """The first `count` images of a TIFF, one at a time, each as `read_image` gives the first."""
    with ExitStack() as stack:
        with _blamed_on(path):
            image = stack.enter_context(_open(stack.enter_context(Path(path).open("rb"))))
        size = image.size
        for page in range(count):
            with _blamed_on(f"{path}, page {page + 1}"):
                image.seek(page)
                if image.size != size:
                    raise ValueError("its size is not that of the first page")
                grey = _decode(image, upright=True)
            yield grey


@contextmanager
def _blamed_on(name: FilePath) -> Iterator[None]:
    from PIL import UnidentifiedImageError

    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError(
            f"cannot read {name}: it is damaged, or not an image of a kind that tiepoint reads "
            f"({', '.join(FORMATS)})"
        ) from error
    except Exception as error:  # a decoder that meets a damaged file may raise anything
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"cannot read {name}: {reason}") from error


def read_exif(path: FilePath) -> dict[int, Any]:
    """The EXIF tags by their numbers, from the header alone. There are none if it is damaged."""
    from PIL import Image

    try:
        with Path(path).open("rb") as file, _open(file) as image:
            tags = Image.Image.getexif(image)  # a PNG's own method would decode the pixels
            return {**tags, **tags.get_ifd(_CAMERA_TAGS)}
    except Exception:
        return {}


@contextmanager
def _pillow_guard_lifted() -> Iterator[None]:
    """Pillow's limit is global and below what aerial cameras give, so it is lifted, but for headers only."""
    from PIL import Image

    with _guard_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _open(file: BinaryIO) -> Any:
    """A Pillow image whose size has been checked, and whose pixels are still to be decoded."""
    from PIL import Image

    with _pillow_guard_lifted():
        image: Any = Image.open(file, formats=tuple(FORMATS))
        pixels, size = image.width * image.height, f"{image.width:,} × {image.height:,} pixels"
        if pixels > MAX_PIXELS:
            raise ValueError(f"it has {size}, and the limit is {MAX_PIXELS:,}; crop or shrink it")
        density = _MOST_PIXELS_PER_BYTE.get(image.format)
        if image.format == "JPEG2000" and pixels > _QUICK_PIXELS:
            density = _SPARSEST_JPEG_2000
        if density and Path(file.name).is_file() and pixels > density * os.fstat(file.fileno()).st_size:
            raise ValueError(f"it is damaged or truncated: too short to hold the {size} that it claims")
        if image.format == "TIFF":
            image.load_prepare()  # consults the limit again
    return image


def _decode(image: Any, upright: bool) -> NDArray[Any]:
    if image.format == "TIFF":
        # Pillow leaves black what no strip covers.
        covered = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (tile.extents for tile in image.tile))
        if covered < image.width * image.height:
            raise ValueError("it is damaged: its strips are too short to hold the pixels that it claims")
        # Pillow turns a TIFF as it decodes it, asked or not. Only the quarter turns do not undo themselves.
        orientation = _orientation(image)
        grey = _grey(image)
        return grey if upright else _turned(grey, {6: 8, 8: 6}.get(orientation, orientation))
    grey = _grey(image)
    return _turned(grey, _orientation(image)) if upright else grey


def _grey(image: Any) -> NDArray[Any]:
    if image.format == "PNG" and image.tile[0].args == "LA;16B":
        # Pillow would drop the low bytes. Read as RGBA, the four bytes of a pixel stay as they are.
        image.tile = [image.tile[0]._replace(args="RGBA")]
        return np.asarray(image).view(">u2")[..., 0].astype(np.uint16)
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return np.asarray(image).astype(np.uint16)
    if (image.mode, image.format) == ("I", "TIFF") and image.tag_v2.get(_SAMPLE_FORMAT_TAG, (1,))[0] == 1:
        return np.array(image).view(np.uint32)
    if image.mode in ("I", "F"):
        return np.array(image)
    if image.mode == "LAB":
        return np.array(image.getchannel("L"))
    image.draft("L", None)  # a JPEG then skips its colour planes
    image.info.pop("transparency", None)
    return np.array(image if image.mode == "L" else image.convert("L"))


def _orientation(image: Any) -> Any:
    try:
        return image.getexif().get(_ORIENTATION_TAG)
    except SyntaxError:  # damaged EXIF data, beside sound pixels
        return None


def _turned(grey: NDArray[Any], orientation: Any) -> NDArray[Any]:
    if orientation not in _TURNS:
        return grey
    transpose, row_step, column_step = _TURNS[orientation]
    return (grey.T if transpose else grey)[::row_step, ::column_step].copy()
