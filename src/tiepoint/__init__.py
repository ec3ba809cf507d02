"""Fast features, exact matching and robust geometry, with the same answer on CPU, CUDA and OpenCL."""

from tiepoint.devices.device import Device
from tiepoint.devices.plans import release_memory
from tiepoint.devices.registry import available_devices
from tiepoint.errors import DeviceError, InputError, NoFitError, TiepointError
from tiepoint.features.akaze.options import AKAZE
from tiepoint.features.fast.options import FAST
from tiepoint.features.orb.options import ORB
from tiepoint.features.record import Features
from tiepoint.features.sift.options import SIFT
from tiepoint.geometry.find import find_affine, find_fundamental, find_homography, find_similarity
from tiepoint.geometry.fit import Fit
from tiepoint.geometry.many import fit_many
from tiepoint.images.read import read_image
from tiepoint.images.warp import warp
from tiepoint.matching.record import Matches
from tiepoint.matching.search import knn, match
from tiepoint.pipelines.registration import Registration, register

__version__ = "0.1.0"

__all__ = [
    "AKAZE",
    "FAST",
    "ORB",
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
    "find_affine",
    "find_fundamental",
    "find_homography",
    "find_similarity",
    "fit_many",
    "knn",
    "match",
    "read_image",
    "register",
    "release_memory",
    "warp",
]
