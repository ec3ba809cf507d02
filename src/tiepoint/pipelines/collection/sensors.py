"""COLMAP's list of cameras' sensors, which only pycolmap has."""

import tempfile
from functools import cache
from pathlib import Path

from tiepoint.pipelines.collection.settings import require
from tiepoint.signals import handlers_kept

MAKE, MODEL, FOCAL_MM = 271, 272, 37386  # EXIF's tags

_CAMERA_TAGS = 34665


@cache
def listed_width(make: str, model: str) -> float:
    """The longer side of a camera's sensor in millimetres, or 0 if it is not listed."""
    from PIL import Image
    from PIL.TiffImagePlugin import IFDRational

    with handlers_kept():  # its logger takes SIGTERM, among others
        pycolmap = require("pycolmap", "colmap")
    # The list is consulted only for a file that says nothing else. Here it has one pixel, and a 1 mm lens.
    tags = Image.Exif()
    tags.update({MAKE: make, MODEL: model, _CAMERA_TAGS: {FOCAL_MM: IFDRational(1)}})
    with tempfile.TemporaryDirectory() as folder:
        Image.new("L", (1, 1)).save(path := Path(folder, "photo.jpg"), exif=tags)
        focal = pycolmap.Bitmap.read(path, False).exif_focal_length()
    return 1 / focal if focal else 0
