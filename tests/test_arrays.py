"""Every public call takes torch and CuPy arrays, answers in kind, and keeps to the caller's stream."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import tiepoint as tp
from results import leaves
from support import texture
from tiepoint.compat import matlab
from tiepoint.devices.call import to_host

# All inputs are whole numbers up to 256, which every float type holds exactly.
RANDOM = np.random.default_rng(0)
A, B = (texture(140, 150)[shift:, shift:][:128, :136] for shift in (0, 3))
MASK = np.indices(A.shape)[0] > 9
XY = RANDOM.integers(30, 90, (40, 2))
GRID = tp.grid(A.shape, 20)[7:]
ROWS = RANDOM.integers(0, 256, (2, 50, 32))
ALLOWED = RANDOM.random((50, 50)) < 0.7
SEEN = RANDOM.integers(20, 220, (60, 2))
DISPARITY = RANDOM.integers(0, 30, (60, 1)) * [1, 0]
POSES = RANDOM.integers(1, 50, (2, 30, 7))
SHIFT = np.array([[1, 0, -3], [0, 1, -3], [0, 0, 1]])
SIFT = tp.SIFT(max_features=200)
SPIN_CYCLES = 20_000_000
SPIN = 'extern "C" __global__ void spin(long long n) { for (n += clock64(); clock64() < n;); }'


def search_poses(put, device):
    index = tp.PoseIndex(put(POSES[0]), device=device)
    index.add(put(POSES[1, 5:]))
    index.add(put(np.eye(4)))
    queries = POSES[1, :5]
    return index.knn(put(queries), 3), index.radius_search(put(queries), 20), index.distances(put(queries[0]))


def track_and_strain(put, device):
    tracks = tp.track(put(A), put(B), put(GRID), guess=put(SHIFT), mask=put(MASK), device=device)
    return tracks, tp.strain(tracks, radius=50)


def match_tilted(put, device):
    a, b = (tp.Tilted(SIFT, tilts=(2,)).extract(put(image), device=device) for image in (A, B))
    return a, tp.match(a, b, device=device)[::2]


def refine_matches(put, device):
    a, b = tp.Features(put(XY)), tp.Features(put(XY - 2))
    matches = tp.match(put(ROWS[0, :40]), put(ROWS[0, :40]), metric="l2", device=device)
    return tp.refine_matches(put(A), put(B), a, b, matches, device=device)


def follow_points(put, device):
    tracker = tp.PointTracker(max_points=60, device=device)
    return [tracker.step(put(frame), put(MASK)) for frame in (A, B, A)]


LENS = tp.Camera(np.diag([90, 90, 1]))


def track_stereo(put, device):
    left, right = ([put(np.roll(image, shift, 1)) for image in (A, B)] for shift in (0, 6))
    rig = tp.Rig([LENS] * 2, [np.eye(4), np.c_[np.eye(3), [1, 0, 0]]])
    (tracks,) = tp.track_stereo(left, right, put(GRID), rig, mask=put(MASK), device=device)
    return tracks, tp.strain(tracks, radius=50)


def finder(find, moved):
    return lambda put, device: find(put(SEEN), put(moved), quality=put(SEEN[:, 0]), device=device)


# `put` turns a NumPy array into the kind under test.
CALLS = {
    "sift": lambda put, device: SIFT.extract(put(A), put(MASK), device=device),
    "orb": lambda put, device: tp.ORB().extract(put(A), device=device),
    "akaze": lambda put, device: tp.AKAZE().extract(put(A), device=device),
    "fast": lambda put, device: tp.FAST().extract(put(A), device=device),
    "tilted": match_tilted,
    "extract_many": lambda put, device: list(SIFT.extract_many(map(put, [A, B] * 3), device=device)),
    "describe": lambda put, device: SIFT.describe(put(A), tp.Features(put(XY), size=4), device=device),
    "features": lambda put, device: tp.Features(put(XY), angle=put(XY[:, 0]))[put(XY[:, 0]) > 50],
    "warp": lambda put, device: tp.warp(put(A), put(SHIFT), B.shape, device=device),
    "knn": lambda put, device: tp.knn(*map(put, ROWS), metric="l2", allowed=put(ALLOWED), device=device),
    "radius_search": lambda put, device: tp.radius_search(*map(put, ROWS), 500, metric="l2", device=device),
    "match": lambda put, device: tp.match(*map(put, ROWS), ratio=None, metric="l2", device=device),
    "match_many": lambda put, device: list(
        tp.match_many([*map(put, ROWS)], [(0, 1), (1, 0)], ratio=None, metric="l2", device=device)
    ),
    "find_homography": finder(tp.find_homography, SEEN + 5),
    "find_affine": finder(tp.find_affine, SEEN + 5),
    "find_similarity": finder(tp.find_similarity, SEEN + 5),
    "find_rigid": finder(tp.find_rigid, SEEN + 5),
    "find_translation": finder(tp.find_translation, SEEN + 5),
    "find_fundamental": finder(tp.find_fundamental, SEEN + DISPARITY),
    "find_relative_pose": finder(partial(tp.find_relative_pose, camera_a=LENS), SEEN + DISPARITY),
    "find_absolute_pose": finder(
        partial(tp.find_absolute_pose, camera=LENS), np.c_[SEEN, np.full(len(SEEN), 90)]
    ),
    "fit_many": lambda put, device: list(tp.fit_many([(put(SEEN), put(SEEN + DISPARITY))], device=device)),
    "rays": lambda put, device: tp.Camera(put(SHIFT)).rays(put(SEEN)),
    "triangulate": lambda put, device: tp.triangulate(
        [put(SEEN), put(SEEN + 9)], SHIFT, [np.eye(4), np.c_[np.eye(3), [1, 1, 0]]]
    ),
    "project": lambda put, device: tp.Camera(put(SHIFT)).project(put(POSES[0, :, :3])),
    "register": lambda put, device: tp.register(put(A), put(B), features=SIFT, device=device),
    "register_many": lambda put, device: list(
        tp.register_many(put(A), [put(B)], features=SIFT, device=device)
    ),
    "normxcorr": lambda put, device: tp.normxcorr(put(B[20:30, 20:30]), put(A), device=device),
    "normxcorr_by_fft": lambda put, device: tp.normxcorr(put(B[20:80, 20:80]), put(A), device=device),
    "refine_matches": refine_matches,
    "track": track_and_strain,
    "track_series": lambda put, device: list(tp.track_series(map(put, [A, B, B]), put(GRID), device=device)),
    "track_stereo": track_stereo,
    "optical_flow": lambda put, device: tp.optical_flow(
        put(A), put(B), put(XY), guess=put(SHIFT[:2, 2]), device=device
    ),
    "point_tracker": follow_points,
    "cpcorr": lambda put, device: matlab.cpcorr(put(XY - 2), put(XY), put(B), put(A), device=device),
    "poses": search_poses,
}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


def floats(array):
    return np.array(array, np.float32, order="C")


def arrays_in(result):
    if isinstance(result, tp.PoseFit):
        result = result.matrix, replace(result, cameras=())  # the caller's own
    return [leaf for leaf in leaves(result) if hasattr(leaf, "ndim")]


def assert_answers(result, expected, kind):
    """`kind` is an array of the type, and on the device, that every result must have."""
    assert arrays_in(expected)
    for ours, wanted in zip(arrays_in(result), arrays_in(expected), strict=True):
        assert type(ours) is type(kind) and ours.device == kind.device
        assert not getattr(ours, "requires_grad", False)
        assert ours.shape == wanted.shape
        np.testing.assert_allclose(to_host(ours), wanted, rtol=1e-5, atol=1e-5)


def tensor_forms(torch, where):
    def plain(array):
        return torch.from_numpy(floats(array)).to(where)

    return [
        plain,
        lambda array: plain(array).requires_grad_() * 1,
        lambda array: plain(np.stack([array.T, array.T])).permute(*range(array.ndim, -1, -1))[..., 1],
        lambda array: plain(array).half(),
        lambda array: plain(np.repeat(array, 2, -1)).bfloat16()[..., 1::2],
    ]


def test_host_tensors_in_every_form(torch, call, device):
    expected = call(floats, device)
    for put in tensor_forms(torch, "cpu"):
        assert_answers(call(put, device), expected, torch.empty(0))


def test_cuda_tensors_in_every_form(cupy, torch, call):
    expected = call(floats, "cuda")
    for put in tensor_forms(torch, "cuda"):
        assert_answers(call(put, "auto"), expected, torch.empty(0, device="cuda"))


def test_cupy_arrays_in_every_form(cupy, call):
    expected = call(floats, "cuda")
    for put in (
        lambda array: cupy.asarray(array, np.float16),
        lambda array: cupy.asarray(floats(array[::-1]))[::-1],
    ):
        assert_answers(call(put, "auto"), expected, cupy.empty(0))


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_inputs_that_a_cuda_stream_has_yet_to_write(cupy, call, library):
    """Each input is 0 until the stream has spun for 10 ms, so work on any other stream would misread it."""
    if library == "cupy":
        xp, stream = cupy, cupy.cuda.Stream(non_blocking=True)
        spin, place = lambda cycles: cupy.RawKernel(SPIN, "spin")((1,), (1,), (cycles,)), cupy.asarray
    else:
        xp = pytest.importorskip("torch")
        stream, spin, place = xp.cuda.stream(xp.cuda.Stream()), xp.cuda._sleep, lambda a: xp.tensor(a).cuda()

    def late(array):
        ready = place(floats(array))
        target = xp.zeros_like(ready)
        cupy.cuda.Device().synchronize()
        spin(SPIN_CYCLES)
        target += ready
        return target

    expected = call(floats, "cuda")
    with stream:
        for _ in range(2):  # the first time, compiling and allocating could outlast the spin
            assert_answers(call(late, "auto"), expected, place(floats(XY)))


def test_a_dropped_result_stays_valid_for_torchs_cuda_stream(cupy, torch):
    image, other = torch.tensor(A).cuda(), floats(B)[:64, :68].copy()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            warped = tp.warp(image, np.eye(3), A.shape)
            torch.cuda._sleep(SPIN_CYCLES)
            kept = warped + 0
            del warped
            tp.warp(other, np.eye(3), other.shape, device="cuda")  # takes memory of that size
            np.testing.assert_array_equal(kept.cpu(), A)


def test_threads_on_their_own_cuda_streams(cupy, torch):
    def work(image):
        with torch.cuda.stream(torch.cuda.Stream()):
            return [SIFT.extract(tensor := torch.tensor(image).cuda()), *SIFT.extract_many([tensor] * 20)]

    with ThreadPoolExecutor(4) as pool:
        for image, results in zip([A, B] * 4, pool.map(work, [A, B] * 4), strict=True):
            assert_answers(results, [SIFT.extract(image, device="cuda")] * 21, torch.empty(0, device="cuda"))


def test_threads_with_host_tensors(torch, device):
    def work(image):
        return list(SIFT.extract_many([torch.tensor(image)] * 6, device=device))

    with ThreadPoolExecutor(3) as pool:
        for image, results in zip([A, B] * 2, pool.map(work, [A, B] * 2), strict=True):
            assert_answers(results, [SIFT.extract(image, device=device)] * 6, torch.empty(0))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_in_a_data_loaders_worker(torch, method, monkeypatch):
    monkeypatch.delenv("TIEPOINT_DEVICE", raising=False)
    expected = [tp.FAST().extract(image) for image in (A, B)]  # starts the parent's driver, if there is one
    loader = torch.utils.data.DataLoader(
        [torch.tensor(A), torch.tensor(B)],
        batch_size=None,
        collate_fn=tp.FAST().extract,
        num_workers=1,
        multiprocessing_context=method,
        timeout=300,
    )
    assert_answers(list(loader), expected, torch.empty(0))


def test_a_mask_for_a_grid_and_a_pickled_result(torch):
    np.testing.assert_array_equal(
        tp.grid(A.shape, 9, mask=torch.tensor(MASK)), tp.grid(A.shape, 9, mask=MASK)
    )
    features = SIFT.extract(torch.tensor(A))
    assert_answers(pickle.loads(pickle.dumps(features)), SIFT.extract(A), torch.empty(0))


def test_tensors_without_plain_numbers_are_refused(torch):
    image = torch.tensor(floats(A))
    for bad in (image.to_sparse(), image.to("meta"), image.to(torch.float8_e5m2), image * 1j):
        with pytest.raises(tp.InputError, match="image must be"):
            SIFT.extract(bad)
