"""Fast features, exact matching and robust geometry, with the same answer on CPU, CUDA and OpenCL."""

import importlib
from typing import TYPE_CHECKING, Any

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
from tiepoint.matching.many import match_many
from tiepoint.matching.record import Matches
from tiepoint.matching.search import knn, match, radius_search
from tiepoint.pipelines.registration import Registration, register

if TYPE_CHECKING:
    from tiepoint.correlation.normxcorr import normxcorr
    from tiepoint.correlation.record import Status, Tracks
    from tiepoint.correlation.series import track_series
    from tiepoint.correlation.strain import Strain, strain
    from tiepoint.correlation.subsets import grid
    from tiepoint.correlation.tracking import track
    from tiepoint.pipelines.collection.run import collect
    from tiepoint.pipelines.collection.summary import Collection
    from tiepoint.poses.index import PoseIndex
    from tiepoint.poses.trajectory import Trajectory, read_poses

__version__ = "0.1.0"

__all__ = [
    "AKAZE",
    "FAST",
    "ORB",
    "SIFT",
    "Collection",
    "Device",
    "DeviceError",
    "Features",
    "Fit",
    "InputError",
    "Matches",
    "NoFitError",
    "PoseIndex",
    "Registration",
    "Status",
    "Strain",
    "TiepointError",
    "Tracks",
    "Trajectory",
    "available_devices",
    "collect",
    "find_affine",
    "find_fundamental",
    "find_homography",
    "find_similarity",
    "fit_many",
    "grid",
    "knn",
    "match",
    "match_many",
    "normxcorr",
    "radius_search",
    "read_image",
    "read_poses",
    "register",
    "release_memory",
    "strain",
    "track",
    "track_series",
    "warp",
]

# Imported on first use, which keeps a third off the time of ``import tiepoint``.
_LAZY = {
    "normxcorr": "tiepoint.correlation.normxcorr",
    "Status": "tiepoint.correlation.record",
    "Tracks": "tiepoint.correlation.record",
    "track_series": "tiepoint.correlation.series",
    "Strain": "tiepoint.correlation.strain",
    "strain": "tiepoint.correlation.strain",
    "grid": "tiepoint.correlation.subsets",
    "track": "tiepoint.correlation.tracking",
    "collect": "tiepoint.pipelines.collection.run",
    "Collection": "tiepoint.pipelines.collection.summary",
    "PoseIndex": "tiepoint.poses.index",
    "Trajectory": "tiepoint.poses.trajectory",
    "read_poses": "tiepoint.poses.trajectory",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # a type checker would then accept any name

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'tiepoint' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_LAZY[name]), name)
        return value
