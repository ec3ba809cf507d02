"""`read_calibration`, which tells the formats apart by their content. Each has a file here."""

from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats import colmap, dic, kitti, opencv, ros
from tiepoint.cameras.formats.documents import Document, parse_xml, parse_yaml
from tiepoint.cameras.rig import Rig
from tiepoint.checks import flag
from tiepoint.errors import InputError, naming_input
from tiepoint.files import FilePath, as_path
from tiepoint.tables import read_table, split_rows

_LARGEST_FILE = 1 << 26
_UNKNOWN = "it is no calibration of OpenCV, ROS, Kalibr, KITTI, COLMAP, VIC-3D or DICe, and no 3 × 3 matrix"


def read_calibration(path: FilePath | list[FilePath], *, rectified: bool | None = None) -> Rig:
    """Read the cameras of an OpenCV, ROS, Kalibr, KITTI, COLMAP, VIC-3D or DICe calibration.

    Args:
        path: A file, or the folder of a COLMAP model. A list joins the files of one rig, such as ROS's
            left.yaml and right.yaml, or OpenCV's intrinsics.yml and extrinsics.yml.
        rectified: For a file that describes both the raw and the rectified images, which of them you have.
            By default KITTI's are taken to be rectified, and all others to be raw.

    Returns:
        A `Rig`, in the file's order, world frame and units. Pixels follow tiepoint's convention. A camera
        that the file gives no pose stands at the origin.
    """
    rectified = None if rectified is None else flag("rectified", rectified)
    paths = [as_path("path", one) for one in (path if isinstance(path, list | tuple) and path else [path])]
    rigs, parts = [], Document()
    for one in paths:
        try:
            found = _read(one, rectified)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or one}: {error.strerror or error}") from error
        if isinstance(found, Rig):
            rigs.append(found)
        elif len(paths) > 1 and not opencv.is_part_of_a_pair(found):
            with naming_input(one):
                rigs.append(opencv.read(found, rectified))
        else:
            parts.update(found)
    if parts:
        with naming_input(" with ".join(map(str, paths))):
            rigs.append(opencv.read(parts, rectified))
    if len(rigs) == 1:
        return rigs[0]
    names = [name for rig in rigs for name in rig.names]
    cameras, poses = [one for rig in rigs for one in rig.cameras], [one for rig in rigs for one in rig.poses]
    return Rig(cameras, poses, names=names if len(set(names)) == len(names) else ())


def _read(path: Path, rectified: bool | None) -> Rig | Document:
    """A file's rig, or if it is OpenCV's its entries, since those of one rig may be in two files."""
    if colmap.is_model(path):
        return _as_it_is(path, colmap.read(path), rectified)
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    found: Rig | Document | None
    with naming_input(path):
        if len(data) > _LARGEST_FILE or b"\0" in data:
            raise InputError(f"{_UNKNOWN}; a text file must be saved in UTF-8")
        text = "\n".join(data.decode("utf-8-sig", "replace").splitlines())
        if is_xml := text.lstrip().startswith("<"):
            found = dic.read_vic3d(text) or _from_xml(parse_xml(text))
        elif opencv.is_yaml(text):
            document = parse_yaml(text)
            return ros.read(document, rectified) or document
    if not is_xml:
        rows = split_rows(path)
        if kitti.is_labelled(rows):
            with naming_input(path):
                return kitti.read_labelled(rows, rectified)
        if not colmap.lists_cameras(rows):
            return _from_numbers(path, rectified, any(row.numeric == row.width for row in rows))
        found = colmap.read_cameras(path)
    if found is None:
        raise InputError(f"cannot use {path}: {_UNKNOWN}")
    return found if isinstance(found, Document) else _as_it_is(path, found, rectified)


def _from_xml(root: Any) -> Rig | Document | None:
    if root.tag == "opencv_storage":
        return opencv.entries_of(root)
    return dic.read_dice_xml(root) if root.tag == "ParameterList" else None


def _from_numbers(path: Path, rectified: bool | None, any_numbers: bool) -> Rig:
    """Bare numbers are told apart by how many there are to a line."""
    if not any_numbers:
        raise InputError(f"cannot use {path}: {_UNKNOWN}")
    table = read_table(path)
    numbers = table.numbers(range(len(table.rows[0])))
    with naming_input(path):
        if numbers.shape[1] == 12 or numbers.shape == (3, 4):
            return kitti.from_projections(numbers.reshape(-1, 3, 4), rectified)
        if numbers.shape == (3, 3):
            return Rig([Camera(numbers)], np.eye(4))
        if numbers.shape[1] != 1:
            raise InputError(f"{_UNKNOWN}: it has {len(numbers)} rows of {numbers.shape[1]} numbers")
        rig = dic.read_dice_text(numbers[:, 0])
    return _as_it_is(path, rig, rectified)


def _as_it_is(path: Path, rig: Rig, rectified: bool | None) -> Rig:
    if rectified:
        raise InputError(f"{path} describes no rectified images; leave out rectified=True")
    return rig
