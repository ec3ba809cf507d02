"""A small, valid call of everything public, for the properties to vary."""

import inspect
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import tiepoint as tp
from support import texture
from tiepoint import plot
from tiepoint.compat import cv2, matlab

A, B = texture(90, 100)[:80, :88].copy(), texture(90, 100)[2:82, 3:91].copy()
MASK = np.pad(np.ones((76, 84), np.uint8), 2)
SHIFT = np.array([[1.0, 0, -3], [0, 1, -2], [0, 0, 1]])
POINTS = np.array([(x, y) for y in (30.0, 40, 50) for x in (30, 40, 50)])
XY_A = np.random.default_rng(0).integers(5, 70, (30, 2)).astype(float)
XY_B = XY_A + np.random.default_rng(1).integers(1, 9, (30, 1)) * (1, 0)
ROWS = np.random.default_rng(2).integers(0, 256, (30, 32), np.uint8)
POSES = np.random.default_rng(3).integers(1, 9, (20, 7)).astype(float)
FEATURES_A, FEATURES_B = (tp.Features(xy, descriptors=ROWS, metric="l2") for xy in (XY_A, XY_B))
MATCHES = tp.Matches(np.arange(30).repeat(2).reshape(30, 2), *np.ones((2, 30), np.float32), XY_A, XY_B)
SIDEWAYS = tp.Fit("fundamental", np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0.0]]), np.ones(30, bool), 0, 1, 1)
TRACKS = tp.Tracks(POINTS, POINTS / 100, np.zeros((9, 2, 2)), np.ones(9), np.zeros(9, np.uint8))
CAMERA = tp.Camera([[90, 0, 44], [0, 90, 40], [0, 0, 1]], [-0.1, 0, 0, 0], shape=A.shape)
STEREO = np.array([np.eye(3, 4), np.c_[np.eye(3), [1, 0, 0]]])
COLLECTION = tp.Collection(
    *(Path("scene.db"), Path("photos"), ("a.png", "b.png"), np.array([30, 30]), np.array([[0, 1]])),
    *(np.array([20]), np.array([True]), np.array([0, 0]), {}, (), 2, 1, "cpu"),
)

_IMAGE = {"image": A, "mask": MASK, "value_range": (0, 255)}
_SEARCH = {"query": ROWS[:9], "train": ROWS, "metric": "l2", "allowed": ROWS[:9, :30] % 2}
_MATCHED = {"xy_a": XY_A, "xy_b": XY_A + 5, "quality": np.arange(30.0), "max_iterations": 64}
_TRACKING = {"points": POINTS, "subset": 15, "search": 4, "guess": np.array([-3.0, -2]), "mask": MASK}
_EXTRACTORS = tp.SIFT, tp.ORB, tp.AKAZE, tp.FAST, tp.Corners


def _then(make, use):
    """`make`, followed by a use of what it made, where a bad argument might first show."""

    def call(**arguments):
        return use(make(**arguments))

    call.__signature__ = inspect.signature(make)
    return call


def _method(name):
    """A method of a fresh index, with all that the index then holds."""

    def call(**arguments):
        index = tp.PoseIndex(POSES)
        return getattr(index, name)(**arguments), index.distances(POSES[0])

    call.__signature__ = inspect.signature(getattr(tp.PoseIndex, name).__get__(SimpleNamespace()))
    return call


def _second_step(frame, mask, device):
    tracker = tp.PointTracker(device=device)
    tracker.step(A)
    return tracker.step(frame, mask)


COMPUTING = {
    "Features": (tp.Features, {"xy": XY_A, "size": XY_A[:, 0], "level": XY_A[:, 1], "descriptors": ROWS}),
    "Features.__getitem__": (FEATURES_A.__getitem__, {"rows": np.array([3, 1])}),
    **{one.__name__: (_then(one, lambda made: made.extract(A, device="cpu")), {}) for one in _EXTRACTORS},
    **{f"{one.__name__}.extract": (one().extract, _IMAGE) for one in _EXTRACTORS},
    **{
        f"{one.__name__}.describe": (one().describe, _IMAGE | {"features": FEATURES_A[:4]})
        for one in _EXTRACTORS[:3]
    },
    "Tilted": (
        _then(tp.Tilted, lambda made: made.extract(A[:40, :40], device="cpu")),
        {"extractor": tp.SIFT(), "tilts": (2,)},
    ),
    "FAST.extract_many": (tp.FAST().extract_many, {"images": np.stack([A, B]), "mask": MASK}),
    "warp": (tp.warp, {"image": A, "matrix": SHIFT, "shape": (20, 30)}),
    "knn": (tp.knn, _SEARCH),
    "radius_search": (tp.radius_search, _SEARCH | {"radius": 550}),
    "match": (tp.match, {"a": ROWS[:9], "b": ROWS, "metric": "l2", "allowed": _SEARCH["allowed"]}),
    "match guided": (tp.match, {"a": FEATURES_A, "b": FEATURES_B, "guide": SIDEWAYS}),
    "match near": (tp.match, {"a": FEATURES_A, "b": FEATURES_B, "near": XY_A, "radius": 9}),
    "Matches.__getitem__": (MATCHES.__getitem__, {"rows": np.array([3, 1])}),
    "match_many": (
        tp.match_many,
        {"features": np.stack([ROWS, ROWS[::-1]]), "pairs": np.array([[0, 1]]), "metric": "l2"},
    ),
    "find_homography": (tp.find_homography, _MATCHED),
    "find_affine": (tp.find_affine, _MATCHED),
    "find_similarity": (tp.find_similarity, _MATCHED),
    "find_rigid": (tp.find_rigid, _MATCHED),
    "find_translation": (tp.find_translation, _MATCHED),
    "find_fundamental": (tp.find_fundamental, _MATCHED | {"xy_b": XY_B}),
    "find_relative_pose": (tp.find_relative_pose, _MATCHED | {"xy_b": XY_B, "camera_a": CAMERA}),
    "find_absolute_pose": (
        tp.find_absolute_pose,
        {"xy": XY_A, "xyz": CAMERA.rays(XY_A) * XY_B[:, :1], "camera": CAMERA, "max_iterations": 64},
    ),
    "fit_many": (tp.fit_many, {"point_pairs": [(XY_A, XY_B)], "max_iterations": 64}),
    "Camera": (
        _then(tp.Camera, lambda made: made.rays(XY_A)),
        {"matrix": CAMERA.matrix, "distortion": np.zeros(5), "shape": A.shape},
    ),
    "Camera.project": (CAMERA.project, {"xyz": POSES[:, :3]}),
    "Camera.rays": (CAMERA.rays, {"xy": XY_A}),
    "Camera.resized": (CAMERA.resized, {"shape": (40, 44)}),
    "Camera.check_shape": (CAMERA.check_shape, {"shape": A.shape}),
    "Rig": (tp.Rig, {"cameras": [CAMERA, CAMERA], "poses": STEREO}),
    "Rig.relative_pose": (tp.Rig([CAMERA, CAMERA], STEREO).relative_pose, {}),
    "triangulate": (tp.triangulate, {"xy": np.stack([XY_A, XY_B]), "cameras": CAMERA, "poses": STEREO}),
    "invert_poses": (tp.invert_poses, {"poses": STEREO}),
    "register": (tp.register, {"image_a": A, "image_b": B}),
    "refine_matches": (
        tp.refine_matches,
        {"image_a": A, "image_b": B, "features_a": FEATURES_A, "features_b": FEATURES_B, "matches": MATCHES},
    ),
    "register_many": (
        tp.register_many,
        {"reference": A, "frames": B[None], "mask": MASK, "frame_mask": MASK},
    ),
    "normxcorr": (tp.normxcorr, {"template": A[9:14, 20:27], "image": A}),
    "grid": (tp.grid, {"shape": A.shape, "step": 9, "mask": MASK}),
    "track": (tp.track, {"reference": A, "deformed": B, **_TRACKING}),
    "track_series": (tp.track_series, {"frames": np.stack([A, B]), **_TRACKING}),
    "optical_flow": (tp.optical_flow, {"a": A, "b": B, "points": POINTS, "guess": -POINTS / 20}),
    "PointTracker": (_then(tp.PointTracker, lambda made: [made.step(A), made.step(B)]), {}),
    "PointTracker.step": (_second_step, {"frame": B, "mask": MASK}),
    "track_stereo": (
        tp.track_stereo,
        {
            "left": np.stack([A, A]),
            "right": np.stack([np.roll(A, 5, 1)] * 2),
            "rig": tp.Rig([CAMERA] * 2, STEREO),
            "points": POINTS,
            "subset": 15,
            "mask": MASK,
            "max_epipolar_error": 9,
        },
    ),
    "strain": (tp.strain, {"tracks": TRACKS, "mask": MASK}),
    "PoseIndex": (_then(tp.PoseIndex, lambda index: index.knn(POSES, 3)), {"poses": POSES}),
    "PoseIndex.add": (_method("add"), {"poses": POSES[:2]}),
    "PoseIndex.knn": (_method("knn"), {"queries": POSES[:2]}),
    "PoseIndex.radius_search": (_method("radius_search"), {"queries": POSES[:2], "radius": 5}),
    "PoseIndex.distances": (_method("distances"), {"queries": np.eye(4)}),
    "normxcorr2": (matlab.normxcorr2, {"template": A[9:14, 20:27], "image": A}),
    "cpcorr": (matlab.cpcorr, {"moving_points": POINTS, "fixed_points": POINTS, "moving": B, "fixed": A}),
}

_KEYPOINTS = [cv2.KeyPoint(40, 40, 8), cv2.KeyPoint(45.5, 38, 31, 90)]
_MATCHING = {"queryDescriptors": ROWS[:9], "trainDescriptors": ROWS, "mask": _SEARCH["allowed"]}
_CALIBRATED = {"points1": XY_A, "points2": XY_B, "cameraMatrix": CAMERA.matrix}
_ROBUST = {"method": cv2.RANSAC, "maxIters": 64}


OPENCV = {
    "cv2.detect": (cv2.FastFeatureDetector_create().detect, {"image": A, "mask": MASK}),
    "cv2.detectAndCompute": (cv2.SIFT_create().detectAndCompute, {"image": np.dstack([A] * 3), "mask": MASK}),
    "cv2.compute": (cv2.ORB_create().compute, {"image": A, "keypoints": _KEYPOINTS}),
    "cv2.match": (cv2.BFMatcher().match, _MATCHING),
    "cv2.knnMatch": (cv2.BFMatcher().knnMatch, _MATCHING | {"k": 2}),
    "cv2.radiusMatch": (cv2.BFMatcher().radiusMatch, _MATCHING | {"maxDistance": 550}),
    "cv2.findHomography": (cv2.findHomography, {"srcPoints": XY_A, "dstPoints": XY_B, **_ROBUST}),
    "cv2.findHomography plain": (cv2.findHomography, {"srcPoints": XY_A, "dstPoints": XY_B}),
    "cv2.findFundamentalMat": (cv2.findFundamentalMat, {"points1": XY_A, "points2": XY_B, "maxIters": 64}),
    "cv2.estimateAffine2D": (cv2.estimateAffine2D, {"from_": XY_A, "to": XY_B, **_ROBUST}),
    "cv2.estimateAffinePartial2D": (cv2.estimateAffinePartial2D, {"from_": XY_A, "to": XY_B, **_ROBUST}),
    "cv2.goodFeaturesToTrack": (
        cv2.goodFeaturesToTrack,
        {"image": A, "maxCorners": 9, "qualityLevel": 0.1, "minDistance": 3, "mask": MASK},
    ),
    "cv2.calcOpticalFlowPyrLK": (
        cv2.calcOpticalFlowPyrLK,
        {"prevImg": A, "nextImg": B, "prevPts": POINTS, "nextPts": None},
    ),
    "cv2.triangulatePoints": (
        cv2.triangulatePoints,
        {"projMatr1": STEREO[0], "projMatr2": STEREO[1], "projPoints1": XY_A.T, "projPoints2": XY_B.T},
    ),
    "cv2.findEssentialMat": (cv2.findEssentialMat, _CALIBRATED | {"maxIters": 64}),
    "cv2.recoverPose": (cv2.recoverPose, _CALIBRATED | {"E": SIDEWAYS.matrix}),
    "cv2.solvePnPRansac": (
        cv2.solvePnPRansac,
        {
            "objectPoints": CAMERA.rays(XY_A) * XY_B[:, :1],
            "imagePoints": XY_A,
            "cameraMatrix": CAMERA.matrix,
            "distCoeffs": CAMERA.distortion,
        },
    ),
    "cv2.matchTemplate": (
        cv2.matchTemplate,
        {"image": A, "templ": A[9:14, 20:27], "method": cv2.TM_CCOEFF_NORMED},
    ),
}

DRAWING = {
    "keypoints": (plot.keypoints, {"image": A, "features": FEATURES_A}),
    "matches": (plot.matches, {"image_a": A, "image_b": B, "matches": MATCHES, "inliers": SIDEWAYS.inliers}),
    "epipolar": (plot.epipolar, {"image_a": A, "image_b": B, "matches": MATCHES, "fit": SIDEWAYS}),
    "overlay": (plot.overlay, {"image_a": A, "image_b": B, "matrix": SHIFT}),
    "field": (plot.field, {"image": A, "points": POINTS, "values": POINTS[:, 0]}),
    "trails": (
        plot.trails,
        {"image": A, "steps": [tp.TrackedPoints(np.arange(30), XY_A, XY_B, np.ones(30))]},
    ),
    "trajectory": (plot.trajectory, {"poses": POSES, "links": np.array([[0, 3]]), "other": POSES}),
    "connections": (plot.connections, {"collection": COLLECTION}),
}

# These expect `lay_out_files` in the working folder.
FILING = {
    "read_image": (tp.read_image, {"path": "photos/a.png"}),
    "read_frames": (tp.read_frames, {"source": "photos"}),
    "read_calibration": (tp.read_calibration, {"path": "camera.txt"}),
    "read_tracks": (tp.read_tracks, {"path": Path(__file__).parents[1] / "stored/tracks_1.npz"}),
    "read_poses": (tp.read_poses, {"path": "poses.txt"}),
    "Features.load": (tp.Features.load, {"path": "features.npz"}),
    "Features.save": (FEATURES_A.save, {"path": "saved.npz"}),
    "collect": (tp.collect, {"images": "photos", "hloc": "hloc", "overwrite": True}),
}
CALLS = COMPUTING | OPENCV | DRAWING | FILING


def lay_out_files(folder):
    (folder / "photos").mkdir()
    for name, pixels in {"a.png": A, "b.png": B}.items():
        Image.fromarray(pixels).save(folder / "photos" / name)
    np.savetxt(folder / "poses.txt", [[time, time % 3, 0, 0, 0, 0, 0, 1] for time in range(30)])
    np.savetxt(folder / "camera.txt", CAMERA.matrix)
    FEATURES_A.save(folder / "features.npz")


@cache
def parameters(name):
    return tuple(inspect.signature(CALLS[name][0]).parameters)


@cache
def _axes():
    return Figure().subplots()


def call(name, on, /, **changes):
    """The result of a call with some arguments changed. An iterator is run to its end."""
    function, arguments = CALLS[name]
    if "device" in parameters(name):
        function = partial(function, device=on)
    if "ax" in parameters(name):
        function = partial(function, ax=_axes())
    result = function(**arguments | changes)
    return list(result) if isinstance(result, Iterator) else result
