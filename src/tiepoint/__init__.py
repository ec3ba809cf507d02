"""Fast features, exact matching and robust geometry, with the same answer on CPU, CUDA and OpenCL."""

# Nothing is imported until it is used, not even `typing`, so that a job loads only its own parts and the
# command starts at once. A public name stands three times: for type checkers, in `__all__`, and in `_NAMES`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tiepoint.cameras.camera import Camera
    from tiepoint.cameras.formats import read_calibration
    from tiepoint.cameras.rig import Rig, invert_poses
    from tiepoint.cameras.triangulation import Triangulation, triangulate
    from tiepoint.correlation.archive import read_tracks
    from tiepoint.correlation.normxcorr import normxcorr
    from tiepoint.correlation.record import Status, Tracks
    from tiepoint.correlation.series import track_series
    from tiepoint.correlation.stereo.record import StereoTracks
    from tiepoint.correlation.stereo.series import track_stereo
    from tiepoint.correlation.strain import Strain, strain
    from tiepoint.correlation.subsets import grid
    from tiepoint.correlation.tie_points import refine_matches
    from tiepoint.correlation.tracking import track
    from tiepoint.devices.device import Device
    from tiepoint.devices.plans import release_memory
    from tiepoint.devices.registry import available_devices
    from tiepoint.errors import DeviceError, InputError, NoFitError, TiepointError
    from tiepoint.features.akaze.options import AKAZE
    from tiepoint.features.corners.options import Corners
    from tiepoint.features.fast.options import FAST
    from tiepoint.features.orb.options import ORB
    from tiepoint.features.record import Features
    from tiepoint.features.sift.options import SIFT
    from tiepoint.features.tilted.options import Tilted
    from tiepoint.flow.pair import optical_flow
    from tiepoint.flow.record import TrackedPoints
    from tiepoint.flow.tracker import PointTracker
    from tiepoint.geometry.find import (
        find_affine,
        find_fundamental,
        find_homography,
        find_rigid,
        find_similarity,
        find_translation,
    )
    from tiepoint.geometry.fit import Fit
    from tiepoint.geometry.many import fit_many
    from tiepoint.geometry.pose.find import find_absolute_pose, find_relative_pose
    from tiepoint.geometry.pose.fit import PoseFit
    from tiepoint.images.read import read_image
    from tiepoint.images.series import read_frames
    from tiepoint.images.warp import warp
    from tiepoint.matching.many import match_many
    from tiepoint.matching.record import Matches
    from tiepoint.matching.search import knn, match, radius_search
    from tiepoint.pipelines.collection.run import collect
    from tiepoint.pipelines.collection.summary import Collection
    from tiepoint.pipelines.registration import Registration, register
    from tiepoint.pipelines.stacks.series import register_many
    from tiepoint.poses.index import PoseIndex
    from tiepoint.poses.trajectory import Trajectory, read_poses

__version__ = "0.1.0"

__all__ = [
    "AKAZE",
    "FAST",
    "ORB",
    "SIFT",
    "Camera",
    "Collection",
    "Corners",
    "Device",
    "DeviceError",
    "Features",
    "Fit",
    "InputError",
    "Matches",
    "NoFitError",
    "PointTracker",
    "PoseFit",
    "PoseIndex",
    "Registration",
    "Rig",
    "Status",
    "StereoTracks",
    "Strain",
    "TiepointError",
    "Tilted",
    "TrackedPoints",
    "Tracks",
    "Trajectory",
    "Triangulation",
    "available_devices",
    "collect",
    "find_absolute_pose",
    "find_affine",
    "find_fundamental",
    "find_homography",
    "find_relative_pose",
    "find_rigid",
    "find_similarity",
    "find_translation",
    "fit_many",
    "grid",
    "invert_poses",
    "knn",
    "match",
    "match_many",
    "normxcorr",
    "optical_flow",
    "radius_search",
    "read_calibration",
    "read_frames",
    "read_image",
    "read_poses",
    "read_tracks",
    "refine_matches",
    "register",
    "register_many",
    "release_memory",
    "strain",
    "track",
    "track_series",
    "track_stereo",
    "triangulate",
    "warp",
]

_NAMES = {
    "cameras.formats": ["read_calibration"],
    "cameras.triangulation": ["Triangulation", "triangulate"],
    "cameras.camera": ["Camera"],
    "cameras.rig": ["Rig", "invert_poses"],
    "correlation.archive": ["read_tracks"],
    "correlation.normxcorr": ["normxcorr"],
    "correlation.record": ["Status", "Tracks"],
    "correlation.series": ["track_series"],
    "correlation.stereo.record": ["StereoTracks"],
    "correlation.stereo.series": ["track_stereo"],
    "correlation.strain": ["Strain", "strain"],
    "correlation.subsets": ["grid"],
    "correlation.tie_points": ["refine_matches"],
    "correlation.tracking": ["track"],
    "devices.device": ["Device"],
    "devices.plans": ["release_memory"],
    "devices.registry": ["available_devices"],
    "errors": ["DeviceError", "InputError", "NoFitError", "TiepointError"],
    "features.akaze.options": ["AKAZE"],
    "features.corners.options": ["Corners"],
    "features.fast.options": ["FAST"],
    "features.orb.options": ["ORB"],
    "features.record": ["Features"],
    "features.sift.options": ["SIFT"],
    "features.tilted.options": ["Tilted"],
    "flow.pair": ["optical_flow"],
    "flow.record": ["TrackedPoints"],
    "flow.tracker": ["PointTracker"],
    "geometry.find": [
        "find_affine",
        "find_fundamental",
        "find_homography",
        "find_rigid",
        "find_similarity",
        "find_translation",
    ],
    "geometry.fit": ["Fit"],
    "geometry.many": ["fit_many"],
    "geometry.pose.find": ["find_absolute_pose", "find_relative_pose"],
    "geometry.pose.fit": ["PoseFit"],
    "images.read": ["read_image"],
    "images.series": ["read_frames"],
    "images.warp": ["warp"],
    "matching.many": ["match_many"],
    "matching.record": ["Matches"],
    "matching.search": ["knn", "match", "radius_search"],
    "pipelines.collection.run": ["collect"],
    "pipelines.collection.summary": ["Collection"],
    "pipelines.registration": ["Registration", "register"],
    "pipelines.stacks.series": ["register_many"],
    "poses.index": ["PoseIndex"],
    "poses.trajectory": ["Trajectory", "read_poses"],
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # a type checker would then accept any name

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _NAMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"tiepoint.{module}"), name)
                return value
        raise AttributeError(f"module 'tiepoint' has no attribute {name!r}")


def _watch_forks() -> None:
    """A child would hang in an OpenCL driver that its parent started. The registry refuses it, if loaded."""
    import os
    import sys

    def load_registry() -> None:
        if "pyopencl" in sys.modules:
            import tiepoint.devices.registry  # noqa: F401

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=load_registry)


_watch_forks()
