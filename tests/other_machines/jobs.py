"""Jobs that are small enough for an emulator, and between them launch every portable kernel.

``jobs.py record FILE`` keeps their inputs and this CPU's results. ``jobs.py DEVICE FILE`` repeats them,
perhaps on another machine, and compares. Patterns after the file choose some of the jobs.
"""

import pickle
import re
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.spatial.transform import Rotation

import tiepoint as tp
from results import leaves
from tiepoint.correlation.gpu.strain import DeviceNeighbourhoods
from tiepoint.correlation.neighbourhoods import Extent, neighbourhoods_of
from tiepoint.devices.call import Call

# The others must give the same bits.
WITHIN_TOLERANCE = re.compile("float|fit|track|normxcorr|strain|poses|register|warp")


def follow(frames, device):
    tracker = tp.PointTracker(max_points=6, window=9, levels=2, device=device)
    return [tracker.step(frame) for frame in frames]


def search_poses(poses, device):
    index = tp.PoseIndex(poses, device=device)
    return index.knn(poses[:3], 2), index.radius_search(poses[:3], 2.0), index.distances(poses[:2])


def search_sorted_poses(poses, device):
    """Only large sets are sorted by themselves."""
    with mock.patch("tiepoint.poses.gpu._MANY_POSES", 1):
        return tp.PoseIndex(poses, device=device).knn(poses[:32], 2)


def fit_fundamental(a, b, device):
    """The matrix's sign is arbitrary."""
    fit = tp.find_fundamental(a, b, max_iterations=32, device=device)
    return fit.matrix * np.sign(fit.matrix[1, 2]), fit.inliers


def register_with_parallax(image, device):
    bands = [np.roll(band, 3 * depth, 1) for depth, band in enumerate(np.split(image, 3), 1)]
    options = {"features": tp.ORB(max_features=40, levels=1), "model": "fundamental", "min_inliers": 8}
    return tp.register(image, np.vstack(bands), device=device, **options).matches


def match_many(sets, device):
    return list(tp.match_many(sets, [(0, 1), (1, 0)], device=device))


def strain(tracks, device):
    """Only arrays on a CUDA card reach this kernel by themselves."""
    if device == "cpu":
        return list(vars(tp.strain(tracks, radius=16)).values())
    with Call(device).queue() as queue:
        near = DeviceNeighbourhoods(queue, neighbourhoods_of(tracks.xy, Extent(False, 16)))
        return list(near.fit(queue, tracks.xy, tracks.displacement, tracks.ok, 1, 0))


def image_jobs(a, b):
    mask, tilt = np.tri(*a.shape, 45, dtype=bool), [[1, 0.1, -2], [0, 0.9, 3], [1e-3, 0, 1]]
    small, points = a[:37, :45], tp.grid(a.shape, 16, 21)
    for dtype in ("uint8", "uint16", "float32"):
        for way in ("linear", "cubic"):
            yield (
                f"warp {dtype} {way}",
                partial(tp.warp, small.astype(dtype), tilt, (9, 35), interpolation=way),
            )
    yield "fast", partial(tp.FAST(threshold=10).extract, small * np.uint16(16))
    yield "fast spread", partial(tp.FAST(max_features=9, spread=(2, 2)).extract, a, mask)
    yield "corners", partial(tp.Corners(max_features=9).extract, small)
    yield "orb", partial(tp.ORB(max_features=9, levels=2).extract, np.tile(a, (2, 2))[:85, :91])
    yield "sift", partial(tp.SIFT(max_features=9).extract, a, mask)
    yield "sift upsampled", partial(tp.SIFT(max_features=3, upsample=True).extract, small[:21, :27])
    yield "akaze", partial(tp.AKAZE(max_features=5).extract, np.tile(a, (2, 2))[:121, :123])
    given = tp.Features([[1.5, 2], [20, 17]], size=[5, 31], angle=[30, 200])
    yield "orb describe", partial(tp.ORB(levels=1).describe, small, given)
    yield "akaze describe", partial(tp.AKAZE().describe, small, given)
    yield (
        "tilted",
        partial(tp.Tilted(tp.ORB(max_features=9, levels=1), tilts=(2,)).extract, np.tile(a, (2, 2))),
    )
    yield "flow", partial(follow, [small, b[:37, :45], small])
    yield "normxcorr", partial(tp.normxcorr, a[5:12, 7:16], small, "full")
    yield "normxcorr by FFT", partial(tp.normxcorr, a[:48, :48], np.tile(a, (3, 3))[:144, :150])
    yield "track", partial(tp.track, a, b, points, subset=15, search=3, highpass=4)
    yield "track masked", partial(tp.track, a, b, points, subset=15, search=3, mask=mask, refine="quadratic")
    orb = tp.ORB(max_features=20, levels=1)
    yield "register", partial(tp.register, a, b, features=orb, model="translation", min_inliers=4)


def search_jobs(random):
    rows = random.integers(0, 256, (70, 128), np.uint8)
    rows[60:] = rows[:10] ^ 1
    for metric, kept in (("l2", rows), ("hamming", rows[:, :61]), ("hamming2", rows[:, :32])):
        yield f"match {metric}", partial(tp.match, kept[37:], kept[:37], metric=metric)
        yield f"knn {metric}", partial(tp.knn, kept[:5], kept, 3, metric=metric)
    yield "radius l1", partial(tp.radius_search, rows[:5], rows, 10_000, metric="l1")
    yield "match floats", partial(tp.match, np.float32(rows[55:]), np.float32(rows[:37]), metric="l2")
    sets = [tp.Features(part[:, :2], descriptors=part, metric="l2") for part in (rows[:37], rows[37:])]
    yield "match many", partial(match_many, sets)
    poses = np.tile(np.eye(4), (300, 1, 1))
    poses[:, :3, 3] = random.normal(0, 3, (300, 3))
    yield "poses", partial(search_poses, poses)
    yield "poses sorted", partial(search_sorted_poses, poses)


def point_jobs(random):
    xyz, camera = random.uniform((-2, -2, 4), (2, 2, 9), (41, 3)), tp.Camera(np.diag([500, 500, 1]))
    turned = Rotation.from_rotvec([0.05, -0.1, 0.02]).apply(xyz)
    a, b = camera.project(xyz), camera.project(turned + np.array([1, 0.2, 0.1]))
    flat = a + np.array([3, 4]) + random.normal(0, 0.2, a.shape)
    b[:3], flat[:3] = a[3:6], a[3:6]
    for model in ("homography", "affine", "similarity", "rigid"):
        yield f"fit {model}", partial(getattr(tp, f"find_{model}"), a, flat, max_iterations=32)
    yield "fit fundamental", partial(fit_fundamental, a, b)
    yield "fit relative pose", partial(tp.find_relative_pose, a, b, camera, max_iterations=32)
    yield "fit absolute pose", partial(tp.find_absolute_pose, b, xyz, camera, max_iterations=32)
    xy = tp.grid((70, 80), 10)
    tracks = tp.Tracks(
        xy, np.sin(xy / 50), np.zeros((len(xy), 2, 2)), np.ones(len(xy)), np.zeros(len(xy), int)
    )
    yield "strain", partial(strain, tracks)


def all_jobs():
    from support import texture

    image, random = texture(90, 100), np.random.default_rng(0)
    return [
        *image_jobs(image[:75, :83], image[1:76, 2:85]),
        *search_jobs(random),
        *point_jobs(random),
        ("register with parallax", partial(register_with_parallax, texture(132, 120))),
    ]


def difference(name, found, expected):
    """What is wrong with a result, if anything."""
    for number, (ours, theirs) in enumerate(zip(leaves(found), leaves(expected), strict=True)):
        try:
            if WITHIN_TOLERANCE.search(name) and np.asarray(theirs).dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
            else:
                np.testing.assert_array_equal(ours, theirs)
        except AssertionError as error:
            return f"value {number} differs: {error}"
    return None


def main(device, path, *patterns):
    if device == "record":
        Path(path).write_bytes(pickle.dumps([(name, job, job(device="cpu")) for name, job in all_jobs()]))
        return 0
    if counts_kernels := device != "cpu" and not patterns:
        import sanitizing

        sanitizing.pytest_configure()
    failed = False
    for name, job, expected in pickle.loads(Path(path).read_bytes()):
        if re.search("|".join(patterns), name):
            try:
                wrong = difference(name, job(device=device), expected)
            except (tp.DeviceError, ValueError) as error:
                wrong = repr(error)
            print(f"{name}: {wrong or 'agrees'}", flush=True)
            failed |= bool(wrong)
    return int((counts_kernels and not sanitizing.all_were_launched()) or failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
