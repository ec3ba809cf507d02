"""Which cameras of a calibration took the two images of ``tiepoint match``."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from tiepoint.cameras.camera import Camera
from tiepoint.cameras.rig import Rig
from tiepoint.errors import InputError

_MOST_LISTED = 8


def chosen_cameras(rig: Rig, names: Sequence[str], images: Sequence[Path]) -> list[int]:
    """Their places in the rig: those that are named, or else the only ones that make sense."""
    listed = ", ".join([*rig.names[:_MOST_LISTED], *["..."][: len(rig) > _MOST_LISTED]])
    if len(names) > 2:
        raise InputError("give --camera once for both images, or twice: for a and then for b")
    for name in names:
        if name not in rig.names:
            raise InputError(f"--camera {name} is not in the calibration, which has {listed}")
    if names:
        return [rig.names.index(name) for name in (names[0], names[-1])]
    files = [PurePosixPath(name).name for name in rig.names]
    if all(files.count(image.name) == 1 for image in images):  # the views of a COLMAP model
        return [files.index(image.name) for image in images]
    if all(_is_same(camera, rig.cameras[0]) for camera in rig.cameras):
        return [0, 0]
    if len(rig) == 2:
        return [0, 1]
    raise InputError(f"the calibration has the cameras {listed}; say which took the images with --camera")


def _is_same(one: Camera, other: Camera) -> bool:
    alike = np.array_equal(one.matrix, other.matrix) and np.array_equal(one.distortion, other.distortion)
    return alike and (one.model, one.shape) == (other.model, other.shape)
