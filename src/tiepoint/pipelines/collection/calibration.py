"""The cameras that the user has calibrated, and which photos each took."""

import hashlib
import json
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tiepoint.cameras.camera import Camera, as_camera
from tiepoint.cameras.formats import read_calibration
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError
from tiepoint.images.folders import natural
from tiepoint.images.read import read_image


def as_rig(calibration: Any) -> Rig | None:
    """A caller's file or files, rig or camera."""
    if calibration is None or isinstance(calibration, Rig):
        return calibration
    first = calibration[0] if isinstance(calibration, list | tuple) and calibration else calibration
    if isinstance(first, str) or hasattr(first, "__fspath__"):
        return read_calibration(calibration)
    return Rig([as_camera("calibration", calibration)], np.eye(4))


def _numbers(camera: Camera) -> str:
    return json.dumps([camera.model, camera.matrix.tolist(), camera.distortion.tolist(), camera.shape])


def digest_of(rig: Rig | None) -> str | None:
    """What a database knows a calibration by. Poses do not count."""
    if rig is None:
        return None
    lenses = list(map(_numbers, rig.cameras))
    text = json.dumps(lenses[:1] if len(set(lenses)) == 1 else [lenses, rig.names])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def cameras_of_photos(rig: Rig | None, files: Mapping[str, Path]) -> dict[str, tuple[int, Camera]]:
    """For each calibrated photo, its camera and a number that equal cameras share."""
    if rig is None:
        return {}
    distinct: dict[str, tuple[int, Camera]] = {}
    cameras = [distinct.setdefault(_numbers(one), (len(distinct), one)) for one in rig.cameras]
    found = dict.fromkeys(files, cameras[0]) if len(distinct) == 1 else _shared_out(rig, cameras, files)
    # The usual mistake should show before a database records this calibration.
    for name in list(found)[:1]:
        try:
            shape = read_image(files[name], upright=False).shape
        except InputError:  # which extraction reports
            break
        found[name][1].check_shape(shape, name)
    return found


def _shared_out(rig: Rig, cameras: list[Any], files: Mapping[str, Path]) -> dict[str, Any]:
    """By the name of the photo or of a folder above it, or else a camera to each folder in order."""
    named, found = dict(zip(rig.names, cameras, strict=True)), {}
    for name in files:
        if known := next((part for part in (name, *name.split("/")[-2::-1]) if part in named), None):
            found[name] = named[known]
    folders = sorted({posixpath.dirname(name) for name in files}, key=natural)
    if not found and len(folders) != len(cameras):
        raise InputError(
            f"cannot tell which of the calibration's {len(cameras)} cameras took which photos; put each "
            f"camera's in a folder of its name, such as {rig.names[0]}, or give a calibration of one camera"
        )
    by_folder = dict(zip(folders, cameras, strict=False))
    return found or {name: by_folder[posixpath.dirname(name)] for name in files}
