"""From a command's image files to their features."""

from pathlib import Path

from tiepoint.devices.device import Array, Device
from tiepoint.errors import InputError
from tiepoint.features.extractor import Extractor
from tiepoint.features.record import Features


def features_of(path: Path, image: Array, extractor: Extractor, device: Device) -> Features:
    """The features of a file's image. If its pixels are unusable, the error names the file."""
    try:
        return extractor.extract(image, device=device)
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from error
