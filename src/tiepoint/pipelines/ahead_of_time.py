"""Compiling kernels before any job needs them."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.correlation.normxcorr import normxcorr
from tiepoint.correlation.settings import SOLVED_TERMS
from tiepoint.correlation.strain import strain
from tiepoint.correlation.subsets import grid
from tiepoint.correlation.tie_points import refine_matches
from tiepoint.correlation.tracking import track
from tiepoint.devices import cache
from tiepoint.devices.cpu import precompile, store
from tiepoint.devices.cpu.compilers import compile_missing
from tiepoint.devices.cpu.levels import LEVEL
from tiepoint.devices.device import Device
from tiepoint.errors import DeviceError
from tiepoint.features.akaze.options import AKAZE
from tiepoint.features.corners.options import Corners
from tiepoint.features.fast.options import FAST
from tiepoint.features.orb.options import ORB
from tiepoint.features.sift.options import SIFT
from tiepoint.flow.pair import optical_flow
from tiepoint.flow.tracker import PointTracker
from tiepoint.geometry.find import MODELS
from tiepoint.geometry.pose.find import find_absolute_pose
from tiepoint.images.warp import warp
from tiepoint.matching.search import knn, match
from tiepoint.pipelines.registration import register
from tiepoint.pipelines.stacks.patches import SUBSETS
from tiepoint.pipelines.stacks.series import register_many
from tiepoint.poses.index import PoseIndex


def compile_for(device: Device) -> str:
    """Fill the cache for a device, and say what was done."""
    if device.kind != "cpu":
        _run_every_job(device)
        return f"{device.name}: ready for every job with its default options"
    variants = precompile.all_variants()
    missing = compile_missing(variants)
    if not all(map(store.find_on_disk, variants)):
        raise DeviceError(
            f"cannot keep kernels in {cache.user_folder()}; set TIEPOINT_CACHE to another folder"
        )
    return f"level {LEVEL.name}: compiled {missing} of {len(variants)} kernels"


def _blocks(dtype: type) -> NDArray[np.generic]:
    """An image with corners and blobs, and large enough for every stage of a pyramid."""
    return np.random.default_rng(0).integers(0, 256, (60, 80)).repeat(8, 0).repeat(8, 1).astype(dtype)


def _run_every_job(device: Device) -> None:
    """A GPU's programs are made for their options, so the sure way to build the right ones is to use them."""
    for dtype in (np.uint8, np.uint16, np.float32):
        image = _blocks(dtype)
        FAST().extract(image, device=device)
        optical_flow(image, image, Corners().extract(image, device=device).xy, device=device)
        PointTracker(device=device).step(image)
        for extractor in (SIFT(), SIFT(upsample=True, ranking="contrast"), ORB(), AKAZE()):
            found = register(image, image[8:], features=extractor, device=device)
            match(found.features_a, found.features_b, guide=found.fit, device=device)
        refine_matches(image, image[8:], found.features_a, found.features_b, found.matches, device=device)
        warp(image, found.fit.matrix, image.shape, device=device)
        for refine in SOLVED_TERMS:
            strain(track(image, image, grid(image.shape, 64), refine=refine, device=device))
    for model in MODELS:
        register(image, image[8:], model=model, device=device)
    xyz = np.random.default_rng(0).uniform(1, 2, (9, 3))
    register(image, image, camera_a=[[500, 0, 320], [0, 500, 240], [0, 0, 1]], device=device)
    find_absolute_pose(500 * xyz[:, :2] / xyz[:, 2:], xyz, np.diag([500, 500, 1]), device=device)
    register(image[:99, :99], image[8:99, :99], effort="thorough", device=device)
    for subset in SUBSETS:
        side = 12 * subset  # of an image that gets such patches
        frame = np.pad(image, ((0, side), (0, side)), "reflect")[:side, :side]
        list(register_many(frame, [frame], device=device))
    for side in (9, 48):  # summed directly, and by FFT
        normxcorr(image[:side, :side], image[:199, :199], device=device)
    rows = np.random.default_rng(0).random((99, 128))
    knn(rows, rows, metric="l2", device=device)
    index = PoseIndex(rows[:, :7], device=device)
    index.knn(rows[:9, :7])
    index.radius_search(rows[:9, :7], 1)
