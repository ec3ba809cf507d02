"""ROS's camera_info, as a file or a printed message, and Kalibr's chain of cameras."""

from itertools import count, takewhile

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats import kitti, opencv
from tiepoint.cameras.formats.documents import Document
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError

_PROJECTION, _RECTIFICATION = ("projection_matrix", "P"), ("rectification_matrix", "R")


def read(document: Document, rectified: bool | None) -> Rig | None:
    """The rig, or None if the document is of neither kind."""
    if "cam0" in document and not rectified:
        return _chain(document)
    if not all(document.name_of(*names) for names in (_PROJECTION, _RECTIFICATION, ("camera_matrix", "K"))):
        return None
    camera, names = opencv.camera_in(document), [document.word("camera_name") or "0"]
    projection = document.numbers(*_PROJECTION, count=12).reshape(1, 3, 4)
    rotation = document.numbers(*_RECTIFICATION, count=9).reshape(3, 3)
    if not rectified and not (projection.any() and rotation.any()):  # some drivers leave them empty
        return Rig([camera], [np.eye(3, 4)], names=names)
    # The world is the first camera's rectified frame. R takes this camera's raw frame to its rectified one.
    ideal = kitti.from_projections(projection, True, [camera.shape], names)
    return ideal if rectified else Rig([camera], rotation.T @ ideal.poses, names=names)


def _chain(document: Document) -> Rig:
    """Each camera's T_cn_cnm1 takes the previous camera's frame to its own."""
    names = list(takewhile(document.__contains__, (f"cam{index}" for index in count())))
    cameras, poses = [], [np.eye(4)]
    for name in names:
        entries = Document.of(document[name])
        if (model := entries.word("camera_model")) != "pinhole":
            raise InputError(f"the camera_model of {name} is {model!r}, but only 'pinhole' can be read")
        fx, fy, cx, cy = entries.numbers("intrinsics", count=4)
        lens = entries.numbers("distortion_coeffs"), opencv.model_in(entries)
        cameras.append(Camera([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], *lens, shape=entries.shape()))
        if name != names[0]:
            poses.append(entries.numbers("T_cn_cnm1", count=16).reshape(4, 4) @ poses[-1])
    return Rig(cameras, poses, names=names)
