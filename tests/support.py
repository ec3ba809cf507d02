"""What tests share: the devices under test, the public data sets, and synthetic images."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp

DATA = Path(os.environ.get("TIEPOINT_DATA") or Path(__file__).parents[2] / "shared" / "data")


def _devices():
    """Those in TIEPOINT_TEST_DEVICES, which then must work, or else the first of each kind that does."""
    if named := os.environ.get("TIEPOINT_TEST_DEVICES"):
        return named.split(",")
    return list(dict.fromkeys(device.kind for device in tp.available_devices()))


DEVICES = _devices()
GPUS = [device for device in DEVICES if device != "cpu"]


def data_path(relative):
    """A file or folder of the public data sets; the test is skipped without it."""
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"needs {relative} in the folder that TIEPOINT_DATA names")
    return path


@cache
def texture(height, width, seed=0):
    """A read-only uint8 image with detail at every scale, like a photo of rock."""
    random = np.random.default_rng(seed)
    image = sum(
        sigma * ndimage.gaussian_filter(random.normal(size=(height, width)), sigma) for sigma in (1, 2, 4, 8)
    )
    image = np.clip(128 + 45 * image / image.std(), 0, 255).astype(np.uint8)
    image.flags.writeable = False
    return image
