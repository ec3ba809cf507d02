"""Fast features, exact matching and robust geometry, with the same answer on CPU, CUDA and OpenCL."""

from tiepoint.devices.device import Device
from tiepoint.devices.plans import release_memory
from tiepoint.devices.registry import available_devices
from tiepoint.errors import DeviceError, InputError, NoFitError, TiepointError
from tiepoint.features.record import Features
from tiepoint.features.sift.options import SIFT
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.homography import find_homography
from tiepoint.images.read import read_image
from tiepoint.images.warp import warp
from tiepoint.matching.record import Matches
from tiepoint.matching.search import knn, match
from tiepoint.pipelines.registration import Registration, register

__version__ = "0.1.0"

__all__ = [
    "SIFT",
    "Device",
    "DeviceError",
    "Features",
    "Fit",
    "InputError",
    "Matches",
    "NoFitError",
    "Registration",
    "TiepointError",
    "available_devices",
    "find_homography",
    "knn",
    "match",
    "read_image",
    "register",
    "release_memory",
    "warp",
]
