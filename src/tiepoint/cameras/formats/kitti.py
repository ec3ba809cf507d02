"""KITTI's calib.txt and calib_cam_to_cam.txt: a line for each matrix, row by row."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats.documents import Document, as_shape
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError
from tiepoint.tables import Row

_PROJECTION = re.compile(r"(?i)p(_?rect)?_?(\d+)\b")


def is_labelled(rows: list[Row]) -> bool:
    """Whether a line is a projection with its name, such as P0 or P_rect_02."""
    return any(_PROJECTION.match(row.cells[0]) and row.numeric for row in rows if not row.comment)


def read_labelled(rows: list[Row], rectified: bool | None) -> Rig:
    """The cameras in the order of their numbers. The world is the frame of camera 0."""
    lines = (" ".join(row.cells).replace(":", " ").split() for row in rows if not row.comment)
    entries = Document.of({words[0]: words[1:] for words in lines if words})
    found = sorted(filter(None, map(_PROJECTION.fullmatch, entries)), key=lambda name: int(name[2]))
    numbers = [name[2] for name in found]

    def shape(name: str) -> tuple[int, int] | None:
        return as_shape(*entries.numbers(name, count=2)[::-1]) if entries.name_of(name) else None

    def matrix(name: str, columns: int) -> NDArray[np.float64]:
        return entries.numbers(name, count=3 * columns).reshape(3, columns)

    if rectified is False and found and entries.name_of(f"K_{numbers[0]}"):
        cameras = [
            Camera(matrix(f"K_{n}", 3), entries.numbers(f"D_{n}"), shape=shape(f"S_{n}")) for n in numbers
        ]
        return Rig(cameras, [np.c_[matrix(f"R_{n}", 3), matrix(f"T_{n}", 1)] for n in numbers], names=numbers)
    projections = np.array([matrix(name[0].upper(), 4) for name in found])
    return from_projections(projections, rectified, [shape(f"S_rect_{n}") for n in numbers], numbers)


def from_projections(
    projections: NDArray[Any], rectified: bool | None, shapes: Sequence[Any] = (), names: Sequence[str] = ()
) -> Rig:
    """Rectified cameras all look the same way, so that each (3, 4) projection is K [I | t]."""
    if rectified is False:
        raise InputError("it describes only rectified images; leave out rectified=False")
    cameras, poses = [], []
    for index, projection in enumerate(projections):
        # A file of KITTI's poses has as many numbers to a line.
        if np.tril(projection, -1).any() or np.allclose(projection[:, :3], np.eye(3), atol=0.01):
            raise InputError(f"matrix {index} is no rectified camera's projection, K [I | t]; is it a pose?")
        cameras.append(Camera(projection[:, :3], shape=shapes[index] if shapes else None))
        poses.append(np.c_[np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3])])
    return Rig(cameras, poses, names=names)
