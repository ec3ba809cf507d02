"""The user's masks: a PNG file for each photo, black where it is to have no features."""

import posixpath
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.images.folders import image_files
from tiepoint.images.read import read_image


def without_masks(files: dict[str, Path], folder: Path | None) -> dict[str, Path]:
    """The files, less those in a folder of masks that lies among them."""
    if folder is None:
        return files
    inner = folder.resolve()
    if not (photos := {name: path for name, path in files.items() if not path.is_relative_to(inner)}):
        raise InputError(f"the photos lie in {folder}; keep the masks in a folder of their own")
    return photos


def find_masks(folder: Path | None, names: Collection[str]) -> dict[str, Path]:
    """The mask of each photo that has one. That of a.jpg is a.jpg.png, as in COLMAP, or else a.png."""
    if folder is None:
        return {}
    paths = [path for path in image_files([folder], subfolders=True) if path.suffix.lower() == ".png"]
    by_stem = {posixpath.splitext(path.relative_to(folder).as_posix())[0]: path.absolute() for path in paths}
    masks = {
        name: path
        for name in names
        if (path := by_stem.get(name) or by_stem.get(posixpath.splitext(name)[0]))
    }
    if bare := [name for name in names if name not in masks]:
        example = f"that of {bare[0]} would be {folder / bare[0]}.png"
        if not masks:
            raise InputError(f"{folder} has no mask for any of the photos; {example}")
        warnings.warn(
            f"{len(bare):,} of the photos have no mask, and are used whole; {example}", stacklevel=3
        )
    return masks


def read_mask(path: Path, shape: tuple[int, int], turns: int, shrunk: Any) -> NDArray[np.bool_]:
    """The mask of a photo that is stored with this shape, which `turns` set upright, at its shrunk size."""
    mask = read_image(path, upright=False)
    if mask.shape != shape and turns % 2:  # an editor has shown the photo upright
        mask = np.rot90(mask, -turns)
    if mask.shape != shape:
        raise InputError(f"the mask {path} must have the size of its photo, {shape[1]} × {shape[0]}")
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(shape, shrunk, strict=True)
    )
    return np.asarray(mask[rows][:, columns] != 0)
