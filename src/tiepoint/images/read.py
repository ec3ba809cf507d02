"""Reading an image file, and its EXIF tags."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.files import FilePath, as_path
from tiepoint.images.formats import heic, opened, pillow, read_first
from tiepoint.images.formats.pixels import Options, read_errors

_CAMERA_TAGS, GPS_TAGS = 34665, 34853


def read_image(path: FilePath, *, upright: bool = True, color: bool = False) -> NDArray[Any]:
    """Read a JPEG, PNG, TIFF, BMP, PNM, WebP, JPEG 2000, AVIF or HEIC file of up to 2²⁸ pixels.

    Values keep the file's depth, and are not rescaled. Alpha is ignored. Of several pages or channels, the
    first is read; `read_frames` gives the others. HEIC needs the ``heic`` extra.

    Args:
        path: The file. Its contents decide the format, not its name.
        upright: Apply the EXIF orientation, as viewers do. If False, rows and columns are as stored.
        color: Give RGB, in which a grey file has three equal channels. If False, colour becomes
            0.299 R + 0.587 G + 0.114 B.

    Returns:
        An (H, W) array, or (H, W, 3) with `color`: uint8, uint16 for 9 to 16 bits, or a wider integer or
        float type if the file has one.

    Raises:
        InputError: The file is missing, damaged, too large, not an image, or a camera's raw file.

    Example:
        >>> from matplotlib.cbook import get_sample_data
        >>> read_image(get_sample_data("grace_hopper.jpg", asfileobj=False)).shape
        (600, 512)
    """
    options = Options(checks.flag("upright", upright), checks.flag("color", color))
    path = as_path("path", path)
    with read_errors(path):
        return read_first(path, options)


def read_exif(path: FilePath, data: bytes | None = None) -> dict[int, Any]:
    """The EXIF tags by their numbers, from the header alone. There are none if it is damaged.

    Those of GPS have numbers of their own, and are a dictionary under `GPS_TAGS`. `data` are the file's
    contents, if the caller has read them already.
    """
    from PIL import Image

    try:
        with opened(Path(path), data) as (file, kind):
            if kind == "HEIC":
                tags = Image.Exif()
                tags.load(heic.open_heic(file).info["exif"])
            else:  # a PNG's own method would decode the pixels
                tags = Image.Image.getexif(pillow.open_image(file, kind))
            return {**tags, **tags.get_ifd(_CAMERA_TAGS), GPS_TAGS: tags.get_ifd(GPS_TAGS)}
    except Exception:
        return {}
