"""Finding the image files among paths and in folders."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tiepoint.errors import InputError
from tiepoint.files import FilePath
from tiepoint.images.formats import COMMON_SUFFIXES, RARE_SUFFIXES, RAW_SUFFIXES, VIDEO_SUFFIXES

_SUFFIXES = COMMON_SUFFIXES + RARE_SUFFIXES + RAW_SUFFIXES


def image_files(paths: Iterable[Path], *, subfolders: bool = False, videos: bool = False) -> list[Path]:
    """The given files and the images in the given folders, each once, in natural order.

    Photos that cannot be read, such as a camera's raw files, are among them, so that reading says why.
    """
    found: list[Path] = []
    for path in paths:
        try:
            if not path.exists():
                raise InputError(f"there is no file or folder {path}")
            images = list(_images_in(path, subfolders, videos)) if path.is_dir() else [path]
        except OSError as error:
            raise InputError(f"cannot list {error.filename}: {error.strerror}") from error
        if not images:
            where = "in" if subfolders else "directly in"
            raise InputError(f"there is no image {where} {path}; name the files, or the folder that has them")
        found += images
    return sorted({absolute(path): path for path in found}.values(), key=natural)


def absolute(path: Path) -> Path:
    """The path from the root. A link to a file keeps its own name."""
    return path.parent.resolve() / path.name


def has_image_suffix(name: str) -> bool:
    """Whether the name ends as those of images do, raw files included, in any case."""
    return name.lower().endswith(_SUFFIXES)


def natural(path: FilePath) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10, whatever their case."""
    pieces = re.split(r"(\d+)", os.fspath(path).casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], os.fspath(path)


def _images_in(folder: Path, subfolders: bool, videos: bool) -> Iterator[Path]:
    """Hidden files and folders are left out, and so are links to folders, which may form a loop.

    So is a photo that is there in a handier form too, such as IMG_1.CR2 or IMG_1.HEIC beside IMG_1.JPG.
    """
    files = []
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            files.append(path)
        elif subfolders and not path.is_symlink():
            yield from _images_in(path, subfolders, videos)
    taken: set[str] = set()
    for suffixes in (COMMON_SUFFIXES, RARE_SUFFIXES, RAW_SUFFIXES, VIDEO_SUFFIXES if videos else ()):
        images = [path for path in files if path.suffix.lower() in suffixes and path.stem not in taken]
        taken.update(path.stem for path in images)
        yield from images
