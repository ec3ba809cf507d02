"""`read_tracks`: opening the tracks.npz of ``tiepoint track``."""

import dataclasses
import zipfile
from typing import Any

import numpy as np

from tiepoint.correlation.record import Tracks
from tiepoint.correlation.stereo.record import StereoTracks
from tiepoint.errors import InputError
from tiepoint.files import FilePath, as_path

FORMATS: dict[Any, str] = {Tracks: "tiepoint.tracks", StereoTracks: "tiepoint.stereo_tracks"}
VERSION = 1
FIXED = ("xy", "xy_right", "xyz")
"""The fields that are stored once, and not for each frame."""


def read_tracks(path: FilePath) -> list[Any]:
    """Read the motion that ``tiepoint track`` has measured, in this version or an earlier one.

    Args:
        path: Its tracks.npz, or the folder that holds it.

    Returns:
        `Tracks` in pixels, or from two cameras `StereoTracks`, for each frame after the reference. The
        strains and the frames' names are in the file too, for `np.load`.
    """
    file = as_path("path", path)
    try:
        file = file / "tracks.npz" if file.is_dir() else file
        with file.open("rb") as opened, np.lib.npyio.NpzFile(opened) as archive:
            kind = next((one for one, name in FORMATS.items() if name == str(archive.get("format"))), None)
            if kind is None:
                raise ValueError("it has other contents")
            later = int(archive["version"]) > VERSION
            names = [] if later else [field.name for field in dataclasses.fields(kind)]
            arrays = {name: archive[name] for name in names if name in archive}
        if not later:
            return _frames(kind, arrays)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from error
    except Exception as error:  # zipfile and NumPy have many kinds for a damaged file
        cause = "it is damaged, or no archive" if isinstance(error, zipfile.BadZipFile) else error
        raise InputError(f"{file} is not a whole tracks.npz from tiepoint track: {cause}") from error
    raise InputError(f"{file} was written by a later version of tiepoint; upgrade to read it")


def _frames(kind: Any, arrays: dict[str, Any]) -> list[Any]:
    fixed = {name: arrays.pop(name) for name in FIXED if name in arrays}
    if any(array.shape[:2] != (len(arrays["status"]), len(fixed["xy"])) for array in arrays.values()):
        raise ValueError("its arrays differ in length")
    rows = zip(*arrays.values(), strict=True)
    return [kind(**fixed, **dict(zip(arrays, row, strict=True))) for row in rows]
