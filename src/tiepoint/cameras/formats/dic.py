"""The stereo calibrations of VIC-3D and DICe.

A lens is cx, cy, fx, fy, skew, k1, k2 and k3, with OpenCV's pixel centres and radial terms. A rotation is
three angles in degrees: about x, then about the fixed y, then about the fixed z.
"""

import re
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats.documents import Document, as_shape, numbers_in, parse_xml
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError

_OPENCV_TERMS = ("K1", "K2", "P1", "P2", "K3", "K4", "K5", "K6", "S1", "S2", "S3", "S4", "T1", "T2")
_LENS = ("CX", "CY", "FX", "FY", "FS", "K1", "K2", "K3")
# DICe labels VIC-3D's coefficients K1R1_K2R2_K3R3 when it converts them, and triangulates with even powers.
_RADIAL_MODELS = ("VIC3D", "K1R1_K2R2_K3R3", "K1R3_K2R5_K3R7")


def _camera(lens: Any, shape: tuple[int, int] | None, distortion: Any = None) -> Camera:
    cx, cy, fx, fy, skew, k1, k2, k3 = lens
    terms = [k1, k2, 0, 0, k3] if distortion is None else distortion
    return Camera([[fx, skew, cx], [0, fy, cy], [0, 0, 1]], terms, shape=shape)


def _rotation(angles: Any) -> NDArray[np.float64]:
    (cx, cy, cz), (sx, sy, sz) = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    about_x, about_y = [[1, 0, 0], [0, cx, -sx], [0, sx, cx]], [[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]]
    return np.asarray(np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]) @ about_y @ about_x)


def read_vic3d(text: str) -> Rig | None:
    """The calibration in a project's XML, or None. People cut it out by hand, so the rest is not parsed."""
    start, end = re.search(r"<calibration[\s>]", text), text.find("</calibration>")
    nodes = parse_xml(text[start.start() : end] + "</calibration>").findall("camera") if start else []
    if not nodes:
        return None
    mask = re.search(r'<polygonmask width="(\d{1,9})" height="(\d{1,9})"', text)
    shape = as_shape(int(mask[2]), int(mask[1])) if mask else None
    cameras = [_camera(numbers_in("a camera", node.text, 8), shape) for node in nodes]
    orientations = [numbers_in("an orientation", node.findtext("orientation"), 6) for node in nodes]
    return Rig(cameras, [np.c_[_rotation(one[:3]), one[3:]] for one in orientations])


def read_dice_text(numbers: NDArray[np.float64]) -> Rig:
    """Two lenses, the pose from the first camera to the second, and in newer files a height and a width."""
    if len(numbers) not in (22, 24, 28, 30):
        raise InputError(f"it has {len(numbers)} numbers, but a DICe calibration has 22, 24, 28 or 30")
    end = 22 if len(numbers) < 28 else 28
    shape = as_shape(*numbers[end:]) if len(numbers) > end else None
    rotation = _rotation(numbers[16:19]) if end == 22 else numbers[16:25].reshape(3, 3)
    cameras = [_camera(numbers[:8], shape), _camera(numbers[8:16], shape)]
    return Rig(cameras, [np.eye(3, 4), np.c_[rotation, numbers[end - 3 : end]]])


def _parameters(node: Element) -> Document:
    return Document.of({one.get("name", ""): one.get("value", one) for one in node})


def read_dice_xml(root: Element) -> Rig | None:
    """The cameras of a camera system file, or None for another of DICe's files."""
    system, cameras, poses, names = _parameters(root), [], [], list[str]()
    while isinstance(node := system.get(f"camera {len(names)}"), Element):
        entries = _parameters(node)
        cameras.append(_dice_camera(entries))
        rotation = _rotation(_or_zeros(entries, "ALPHA", "BETA", "GAMMA"))
        if isinstance(rows := entries.get("rotation3x3matrix"), Element):
            rotation = np.array([_parameters(rows).numbers(f"ROW {row}", count=3) for row in range(3)])
        poses.append(np.c_[rotation, _or_zeros(entries, "TX", "TY", "TZ")])
        names.append(entries.word("CAMERA_ID") or str(len(names)))
    if len(poses) == 2 and system.word("extrinsics_relative_camera_to_camera").lower() in ("true", "1"):
        poses[1] = poses[1] @ np.vstack([poses[0], [0, 0, 0, 1]])
    return Rig(cameras, poses, names=names) if cameras else None


def _or_zeros(entries: Document, *names: str) -> list[float]:
    return [entries.numbers(name, count=1)[0] if entries.name_of(name) else 0.0 for name in names]


def _dice_camera(entries: Document) -> Camera:
    sides = entries.name_of("IMAGE_HEIGHT_WIDTH")
    shape = as_shape(*entries.numbers(sides, count=2)) if sides else None
    lens, model = _or_zeros(entries, *_LENS), entries.word("LENS_DISTORTION_MODEL").upper()
    if model.startswith("OPENCV"):
        terms = _or_zeros(entries, *_OPENCV_TERMS)
        return _camera(lens, shape, terms if any(terms[5:]) else terms[:5])
    if model in ("", "NONE", "NO_LENS_DISTORTION") or not any(lens[5:]):
        return _camera(lens, shape, [])
    if not model.startswith(_RADIAL_MODELS):
        raise InputError(f"its lens distortion model, {model}, has no equal in OpenCV's; calibrate with that")
    return _camera(lens, shape)
