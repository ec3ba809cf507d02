"""Relative and absolute pose. The synthetic set has as many right and wrong matches as that of G10."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp
from benchmarks import camera_poses as poses
from benchmarks.harness import Case, CpuRow, GpuRow, Place, Report, data_path
from benchmarks.rows.geometry import CORNERS, FOUNTAIN, MATCHES, RIGHT, SAMPLES
from tiepoint.devices.call import to_host

CAMERA = tp.Camera([[1400, 0, 960], [0, 1400, 540], [0, 0, 1]])
TRUTH = Rotation.from_rotvec([0.03, -0.15, 0.02]).as_matrix(), np.array([1.0, 0.15, 0.2])


def every_sample(device: str, place: Place) -> Case:
    random = np.random.default_rng(0)
    a, b = random.uniform(0, CORNERS[2], (2, MATCHES, 2))
    right = random.permutation(MATCHES)[:RIGHT]
    xyz = CAMERA.rays(a[right]) * random.uniform(4, 10, (RIGHT, 1))
    b[right] = CAMERA.project(xyz @ TRUTH[0].T + TRUTH[1]) + random.normal(0, 0.5, (RIGHT, 2))
    a, b = place(a.astype(np.float32)), place(b.astype(np.float32))

    def check(fit: tp.PoseFit) -> None:
        assert poses.pose_error((to_host(fit.rotation), to_host(fit.translation)), TRUTH) < 0.15
        assert 0.97 * RIGHT < to_host(fit.inliers).sum() < 1.03 * RIGHT
        assert fit.iterations == SAMPLES

    options: dict[str, Any] = {"confidence": 1, "max_iterations": SAMPLES, "device": device}
    return Case(lambda: tp.find_relative_pose(a, b, CAMERA, **options), check)


def fountain_pairs() -> Case:
    pairs, camera = poses.all_pairs(data_path(FOUNTAIN)), poses.fountain_camera(data_path(FOUNTAIN))

    def check(found: list[poses.Pose | None]) -> None:
        assert (
            np.median([poses.pose_error(pose, pair[2]) for pose, pair in zip(found, pairs, strict=True)])
            < 0.083
        )

    return Case(
        lambda: [poses.ours(tp.find_relative_pose, a, b, camera, "cpu") for a, b, _ in pairs],
        check,
        lambda: [poses.opencv_relative(a, b, camera) for a, b, _ in pairs],
        len(pairs),
    )


def _estimates(sets: list[Any], *estimators: Callable[..., Any]) -> Iterator[tuple[str, list[Any], float]]:
    """Each estimator's name, its poses beside the true ones, and its ms a set."""
    camera = poses.fountain_camera(data_path(FOUNTAIN))
    for name, estimate in zip(("ours", "OpenCV", "PoseLib"), estimators, strict=True):
        estimate(*sets[0][:2], camera)
        start = time.perf_counter()
        found = [(estimate(first, second, camera), truth) for first, second, truth in sets]
        yield name, found, 1e3 * (time.perf_counter() - start) / len(sets)


def relative_accuracy(device: str) -> Iterator[str]:
    estimators = partial(poses.ours, tp.find_relative_pose, device=device), poses.opencv_relative
    for name, found, ms in _estimates(
        poses.all_pairs(data_path(FOUNTAIN)), *estimators, poses.poselib_relative
    ):
        errors = np.array([poses.pose_error(*both) for both in found])
        refused = np.isinf(errors).sum()
        counts = f"{(errors < 1).sum()} under 1°, {(errors > 20).sum() - refused} over 20°, {refused} refused"
        yield f"{name}: median {np.median(errors):.4f}°, {counts}; {ms:.2f} ms a pair"


def absolute_accuracy(device: str) -> Iterator[str]:
    estimators = partial(poses.ours, tp.find_absolute_pose, device=device), poses.opencv_absolute
    for name, found, ms in _estimates(
        poses.all_queries(data_path(FOUNTAIN)), *estimators, poses.poselib_absolute
    ):
        turn = np.median([poses.turn_error(*both) for both in found])
        gaps = 1e3 * np.array([poses.position_error(*both) for both in found])
        errors = f"median {turn:.4f}° and {np.median(gaps):.2f} mm, at worst {gaps.max():.1f} mm"
        yield f"{name}: {len(found)} views, {errors}; {ms:.2f} ms a view"


ROWS = [
    GpuRow(
        "G16", "relative pose, 2,000 matches, 25% inliers, 10,000 hypotheses, refined", 0.6, [], every_sample
    ),
    CpuRow(
        "C11", "relative pose, a pair of the fountain's 55", 2, "USAC_MAGSAC, recoverPose", fountain_pairs
    ),
    Report(
        "relative-pose", "all 55 pairs of fountain-P11: the error in rotation or direction", relative_accuracy
    ),
    Report("absolute-pose", "fountain-P11 views against the points of two others", absolute_accuracy),
]
