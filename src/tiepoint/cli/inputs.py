"""From the paths on a command line to image files, and from those to features."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tiepoint.devices.device import Array, Device
from tiepoint.errors import InputError
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features
from tiepoint.images.read import FORMATS

_SUFFIXES = {suffix for suffixes in FORMATS.values() for suffix in suffixes}


def image_files(paths: Iterable[Path]) -> list[Path]:
    """The given files and the images directly in the given folders, each once, in natural order."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        found += _images_in(path) if path.is_dir() else [path]
    return sorted({absolute(path): path for path in found}.values(), key=_natural)


def absolute(path: Path) -> Path:
    """The path from the root. A link to a file keeps its own name."""
    return path.parent.resolve() / path.name


def _images_in(folder: Path) -> list[Path]:
    images = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    if not images:
        raise InputError(
            f"there is no image directly in {folder}; name the files, or the folder that has them"
        )
    return images


def _natural(path: Path) -> tuple[list[str | int], Path]:
    """Sorts frame2 before frame10, whatever their case."""
    pieces = re.split(r"(\d+)", os.fspath(path).casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path


def features_of(path: Path, image: Array, extractor: Extractor, device: Device) -> Features:
    """The features of a file's image. If its pixels are unusable, the error names the file."""
    try:
        return extractor.extract(image, device=device)
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from error
