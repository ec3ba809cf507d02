"""What OpenCV's FileStorage writes. It fixes no names, so these are those of its samples and tutorials."""

import re
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.formats import kitti
from tiepoint.cameras.formats.documents import Document
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError

_MATRIX = ("camera_matrix", "K", "M", "mtx", "intrinsic_matrix", "intrinsics")
_DISTORTION = (
    "distortion_coefficients",
    "dist_coeffs",
    "dist_coeff",
    "dist_coefs",
    "distortion",
    "dist",
    "D",
)
# How the names of a pair's two cameras end. K1 and K2 come before K0 and K1.
_SIDES = (("1", "2"), ("0", "1"), ("_left", "_right"), ("L", "R"))
_ROTATION, _TRANSLATION = ("R", "rotation", "rotation_matrix"), ("T", "translation", "translation_vector")
_MODELS = {"plumb_bob": "pinhole", "rational_polynomial": "pinhole", "radtan": "pinhole", "none": "pinhole"}
_MODELS |= {"radial-tangential": "pinhole", "pinhole": "pinhole", "": "pinhole"}
_MODELS |= {"equidistant": "fisheye", "fisheye": "fisheye"}


def is_yaml(text: str) -> bool:
    """Whether it is JSON, or has a list or a matrix under a name, which no table of numbers has."""
    return bool(re.search(r'\A%YAML|\A\s*\{\s*"|^[ \t{]*"?\w+"?:[ \t]*(\[|\{|!!|\s+- )', text, re.MULTILINE))


def entries_of(root: Element) -> Document:
    """An XML file's entries, as its YAML twin would give them."""
    return Document.of({node.tag: node.findtext("data", node.text or "") for node in root})


def is_part_of_a_pair(document: Document) -> bool:
    """Whether it has no camera of its own, as the two files of the stereo sample do not."""
    return document.name_of(*_MATRIX) is None


def read(document: Document, rectified: bool | None) -> Rig:
    """One camera, or two of which the first is the world's frame."""
    if rectified:
        projections = np.array([document.numbers(name, count=12).reshape(3, 4) for name in ("P1", "P2")])
        return kitti.from_projections(projections, True, [document.shape()] * 2)
    for sides in _SIDES:
        if all(document.name_of(*_ending(_MATRIX, side)) for side in sides):
            if not (document.name_of(*_ROTATION) and document.name_of(*_TRANSLATION)):
                raise InputError("it has two cameras but no R and T; give a list of both their files")
            pose = np.c_[_rotation(document), document.numbers(*_TRANSLATION, count=3)]
            return Rig([camera_in(document, side) for side in sides], [np.eye(3, 4), pose])
    if is_part_of_a_pair(document):
        raise InputError("it is no calibration: it has no camera_matrix or K, nor M1 and M2 of a stereo pair")
    return Rig([camera_in(document)], [np.eye(3, 4)])


def camera_in(document: Document, side: str = "") -> Camera:
    """The camera whose entries' names end in `side`."""
    matrix = document.numbers(*_ending(_MATRIX, side), count=9).reshape(3, 3)
    name = document.name_of(*_ending(_DISTORTION, side))
    # Distortion that is left out for its name would be a silent error.
    for other in (key for key in document if not name and re.match("dist(?!ortionmodel|ance)|coeff", key)):
        raise InputError(f"cannot tell what {other} is; name the distortion {_DISTORTION[0]}{side}")
    return Camera(
        matrix, document.numbers(name) if name else None, model_in(document), shape=document.shape()
    )


def model_in(document: Document) -> str:
    """Four coefficients may be either model's, so only the file's word makes a fisheye."""
    if document.word("fisheye_model", "fisheye").lower() in ("1", "true"):
        return "fisheye"
    if (word := document.word("distortion_model").lower()) not in _MODELS:
        raise InputError(f"its distortion model, {word}, is not one of {', '.join(filter(None, _MODELS))}")
    return _MODELS[word]


def _ending(names: tuple[str, ...], side: str) -> list[str]:
    """With the side at the end, or as in left_camera_matrix at the start."""
    return [name + side for name in names] + [side[1:] + name for name in names if side.startswith("_")]


def _rotation(document: Document) -> Any:
    if len(vector := document.numbers(*_ROTATION)) == 3:
        from scipy.spatial.transform import Rotation

        return Rotation.from_rotvec(vector).as_matrix()
    return document.numbers(*_ROTATION, count=9).reshape(3, 3)
