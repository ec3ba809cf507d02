"""From paths to named files, and from a file to its features."""

import hashlib
import os
import posixpath
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.device import DeviceLike
from tiepoint.errors import InputError
from tiepoint.features.extractor import Extractor
from tiepoint.features.many import outcomes
from tiepoint.features.record import Features
from tiepoint.files import FilePath, as_path
from tiepoint.images.folders import absolute, image_files, natural
from tiepoint.images.formats import Container, open_container, read_first
from tiepoint.images.formats.pillow import ORIENTATION_TAG
from tiepoint.images.formats.pixels import Options, read_errors
from tiepoint.images.formats.video import Video
from tiepoint.images.read import read_exif
from tiepoint.pipelines.collection.cameras import Lens, lens_of
from tiepoint.pipelines.collection.functions import Form, features_by, form_of
from tiepoint.pipelines.collection.gps import Place, place_of
from tiepoint.pipelines.collection.masks import read_mask
from tiepoint.pipelines.collection.settings import Settings

# Our own picture of the result may lie among the photos.
PICTURE_SUFFIX = ".connections.png"
# Marks a folder of frames that we saved, and says from what.
SOURCE_RECORD = ".tiepoint-source.json"
# For each EXIF orientation, the quarter turns to the left that set a photo upright. As in COLMAP, a mirrored
# one stays as it is.
_TURNS = {8: 1, 3: 2, 6: 3}
_LARGEST_HELD = 32 << 20  # a file up to this size is read once for its digest, its pixels and its tags


class Stamp(NamedTuple):
    """Tells whether a file has changed. The digest is consulted only if the time differs."""

    size: int
    modified: int
    digest: str


class Decoded(NamedTuple):
    """A file's pixels as they are stored, after any shrinking from `shape`. `turns` set them upright."""

    name: str
    path: Path
    stamp: Stamp
    shape: tuple[int, int]
    lens: Lens
    pixels: NDArray[Any]
    turns: int
    place: Place | None
    mask: NDArray[np.bool_] | None
    mask_digest: str


class Photo(NamedTuple):
    """A file's features, as the database holds them.

    Attributes:
        points: (N, 5) x, y, size, angle and response, in the shrunk image.
        keypoints: (N, 6) the same points as COLMAP has them.
        mask: The digest of its mask's file, or "".
    """

    name: str
    stamp: Stamp
    shape: tuple[int, int]
    shrunk: tuple[int, int]
    lens: Lens
    points: NDArray[np.float32]
    keypoints: NDArray[np.float32]
    descriptors: NDArray[Any]
    form: Form
    place: Place | None
    mask: str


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
    files = {
        path.relative_to(root).as_posix(): path for path in image_files(paths, subfolders=True, videos=True)
    }
    return root, {
        name: files[name] for name in sorted(files, key=natural) if not name.endswith(PICTURE_SUFFIX)
    }


def stamp_of(path: Path, known: Stamp | None = None) -> Stamp:
    """The file's stamp, without reading the file if its size and time are those known."""
    return _stamped(path, known)[0]


def _stamped(path: Path, known: Stamp | None = None) -> tuple[Stamp, bytes | None]:
    """The stamp, and the file's contents if they were read whole."""
    try:
        status = path.stat()
        if known and (known.size, known.modified) == (status.st_size, status.st_mtime_ns):
            return known, None
        with path.open("rb", buffering=0) as file:
            data = file.read() if status.st_size <= _LARGEST_HELD else None
            digest = hashlib.file_digest(file, "sha256") if data is None else hashlib.sha256(data)
        return Stamp(status.st_size, status.st_mtime_ns, digest.hexdigest()), data
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def open_series(name: str, path: Path) -> Container | None:
    """The file's frames if it is a video or a stack, and None if it is one photo."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InputError(f"cannot use {path}: its name is not valid Unicode; rename it") from None
    with read_errors(path):
        container = open_container(path, Options())
    return container if isinstance(container, Video) or container.count != 1 else None


def decode_photo(
    name: str, path: Path, max_size: int | None, mask_file: Path | None = None
) -> Decoded | Skipped:
    """Read a file as it is stored, which is how COLMAP's mapper sees it."""
    try:
        if open_series(name, path):
            raise InputError(
                f"cannot use {path} as a photo: it is a video or a stack; to use its frames, name a folder "
                "for them with --frames (frames=)"
            )
        stamp, data = _stamped(path)  # first, so that a change from here on shows in the next run
        with read_errors(path):
            image = read_first(path, Options(upright=False), data)
        tags, pixels = read_exif(path, data), shrink(image, max_size)
        turns, mask, digest = _TURNS.get(tags.get(ORIENTATION_TAG, 1), 0), None, ""
        if mask_file:
            digest, mask = stamp_of(mask_file).digest, read_mask(mask_file, image.shape, turns, pixels.shape)
    except InputError as error:
        return Skipped(name, str(error))
    lens = lens_of(tags, image.shape)
    if not lens.label and (path.parent / SOURCE_RECORD).exists():
        lens = Lens(f"frames in {posixpath.dirname(name)}")
    return Decoded(name, path, stamp, image.shape, lens, pixels, turns, place_of(tags), mask, digest)


def extract_photos(
    files: Iterable[Decoded | Skipped], settings: Settings, device: DeviceLike
) -> Generator[Photo | Skipped, None, None]:
    """Each file's features, in order."""
    if not settings.turn_upright:
        files = (file._replace(turns=0) if isinstance(file, Decoded) else file for file in files)
    for masked, run in groupby(files, lambda file: isinstance(file, Decoded) and file.mask is not None):
        if isinstance(settings.features, Extractor) and not masked:
            yield from _as_a_stream(run, settings.features, device)
        else:
            yield from (_alone(file, settings, device) if isinstance(file, Decoded) else file for file in run)


def _alone(file: Decoded, settings: Settings, device: DeviceLike) -> Photo | Skipped:
    image = np.rot90(file.pixels, file.turns)
    mask = None if file.mask is None else np.rot90(file.mask, file.turns)
    if not isinstance(settings.features, Extractor):
        return _photo(file, features_by(settings.features, file.name, image, mask))
    try:
        return _photo(file, settings.features.extract(image, mask, device=device))
    except InputError as error:
        return Skipped(file.name, f"cannot use {file.path}: {error}")


def _as_a_stream(
    files: Iterable[Decoded | Skipped], extractor: Extractor, device: DeviceLike
) -> Iterator[Photo | Skipped]:
    """In a stream the device's work overlaps, but the photos cannot have masks of their own."""
    waiting: deque[Decoded | Skipped] = deque()

    def images() -> Iterator[NDArray[Any]]:
        for file in files:
            waiting.append(file)
            if isinstance(file, Decoded):
                yield np.rot90(file.pixels, file.turns)

    with closing(outcomes(extractor, images(), device=device)) as results:
        for result in results:
            if isinstance(result, Exception) and not isinstance(result, InputError):
                raise result
            while isinstance(file := waiting.popleft(), Skipped):
                yield file
            if isinstance(result, InputError):  # it names the image by its number in the stream
                yield Skipped(file.name, f"cannot use {file.path}: {str(result).partition(': ')[2]}")
            else:
                yield _photo(file, result)
    yield from (file for file in waiting if isinstance(file, Skipped))


def _photo(file: Decoded, features: Features) -> Photo:
    from tiepoint.pipelines.collection.keypoints import as_stored  # which loads LLVM

    shrunk = file.pixels.shape
    points, keypoints = as_stored(features, file.turns, shrunk, enlargement(file.shape, shrunk))
    descriptors = np.ascontiguousarray(features.descriptors)
    found = points, keypoints, descriptors, form_of(features)
    return Photo(file.name, file.stamp, file.shape, shrunk, file.lens, *found, file.place, file.mask_digest)


def shrink(image: NDArray[Any], max_size: int | None) -> NDArray[Any]:
    """The image with a longer side of at most `max_size`."""
    from PIL import Image

    if max_size is None or max(image.shape) <= max_size:
        return image
    height, width = (max(1, round(side * max_size / max(image.shape))) for side in image.shape)
    picture = Image.fromarray(image if image.dtype == np.uint8 else image.astype(np.float32))
    return np.array(picture.resize((width, height), Image.Resampling.HAMMING))


def enlargement(shape: tuple[int, int], shrunk: Any) -> NDArray[np.float64]:
    """The factors for x and y from a shrunk image back to its file, about the image's outer corner."""
    return np.array([shape[1] / shrunk[1], shape[0] / shrunk[0]])
