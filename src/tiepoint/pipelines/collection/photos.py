"""From paths to named files, and from a file to its features."""

import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.device import DeviceLike
from tiepoint.errors import InputError, with_input_name
from tiepoint.features.record import Features
from tiepoint.files import FilePath, as_path
from tiepoint.images.folders import absolute, image_files, natural
from tiepoint.images.read import read_exif, read_image
from tiepoint.pipelines.collection.cameras import Lens, lens_of
from tiepoint.pipelines.collection.settings import Settings

# Our own picture of the result may lie among the photos.
PICTURE_SUFFIX = ".connections.png"

# Files are decoded side by side, but one extraction fills the device, and a second would double its buffers.
_device_turn = threading.Lock()


class Stamp(NamedTuple):
    """Tells whether a file has changed. The digest is consulted only if the time differs."""

    size: int
    modified: int
    digest: str


class Photo(NamedTuple):
    """A file's features. They are those of the image as stored, after any shrinking from `shape`."""

    name: str
    stamp: Stamp
    shape: tuple[int, int]
    lens: Lens
    features: Features


class Skipped(NamedTuple):
    """A file that cannot be used."""

    name: str
    reason: str


def named_files(images: FilePath | Iterable[FilePath]) -> tuple[Path, dict[str, Path]]:
    """The folder that the paths share, and the files in natural order of their names below it."""
    several = checks.is_iterable(images) and not isinstance(images, str)
    given: list[Any] = list(images) if several else [images]  # type: ignore[arg-type]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("images must be a folder, or a list of one or more folders and image files")
    paths = [as_path("each of images", path) for path in given]
    try:
        paths = [path.resolve() if path.is_dir() else absolute(path) for path in paths]
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    files = {path.relative_to(root).as_posix(): path for path in image_files(paths, subfolders=True)}
    return root, {
        name: files[name] for name in sorted(files, key=natural) if not name.endswith(PICTURE_SUFFIX)
    }


def stamp_of(path: Path, known: Stamp | None = None) -> Stamp:
    """The file's stamp, without reading the file if its size and time are those known."""
    try:
        status = path.stat()
        if known and (known.size, known.modified) == (status.st_size, status.st_mtime_ns):
            return known
        with path.open("rb") as file:
            return Stamp(status.st_size, status.st_mtime_ns, hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def extract_photo(name: str, path: Path, settings: Settings, device: DeviceLike) -> Photo | Skipped:
    """Read a file as COLMAP does, ignoring its EXIF orientation, and extract its features."""
    try:
        name.encode()
    except UnicodeEncodeError:
        return Skipped(name, f"cannot use {path}: its name is not valid Unicode; rename it")
    try:
        stamp = stamp_of(path)  # first, so that a change from here on shows in the next run
        image = read_image(path, upright=False)
        shape, image = image.shape, _shrunk(image, settings.max_size)
        with _device_turn:
            features = settings.features.extract(image, device=device)
    except InputError as error:
        return Skipped(name, str(error if str(path) in str(error) else with_input_name(path, error)))
    return Photo(name, stamp, shape, lens_of(read_exif(path), shape), features)


def _shrunk(image: NDArray[Any], max_size: int | None) -> NDArray[Any]:
    from PIL import Image

    if max_size is None or max(image.shape) <= max_size:
        return image
    height, width = (max(1, round(side * max_size / max(image.shape))) for side in image.shape)
    picture = Image.fromarray(image if image.dtype == np.uint8 else image.astype(np.float32))
    return np.array(picture.resize((width, height), Image.Resampling.HAMMING))


def enlargement(shape: tuple[int, int], shrunk: Any) -> NDArray[np.float64]:
    """The factors for x and y from a shrunk image back to its file, about the image's outer corner."""
    return np.array([shape[1] / shrunk[1], shape[0] / shrunk[0]])
