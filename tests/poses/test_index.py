import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import tiepoint as tp
from definitions import pose_distances
from pose_sets import IDENTITY, METRICS, assert_exact, at_positions, random_poses
from support import data_path
from tiepoint.primitives import lists


def matrices_of(poses):
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(poses[:, 3:]).as_matrix(), poses[:, :3]
    return matrices


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("weight", "k"), [(0, 3), (0.2, 1), (1, 10), (1, 300), (1000, 33)])
def test_random_poses(device, metric, weight, k):
    poses = random_poses(9001)
    assert_exact(tp.PoseIndex(poses, metric, weight, device=device), poses, random_poses(35, 1), k)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "name", ["tum_fr1_xyz_groundtruth.txt", "kitti_00_poses.txt", "euroc_V1_02_groundtruth.csv"]
)
def test_real_trajectories(device, metric, name):
    poses = tp.read_poses(data_path(f"poses/{name}")).poses
    assert_exact(tp.PoseIndex(poses, metric, device=device), poses, poses[::97], 10)


@given(
    sizes=st.lists(st.sampled_from([0, 1, 1, 1, 2, 15, 16, 47, 64, 255, 1100]), max_size=12),
    metric=st.sampled_from(METRICS),
    weight=st.sampled_from([0, 0.5, 30]),
    k=st.integers(1, 40),
    distinct=st.sampled_from([1, 20, 5000]),
    seed=st.integers(0, 1000),
)
def test_any_sequence_of_adds(device, sizes, metric, weight, k, distinct, seed):
    pool, random = random_poses(distinct, seed), np.random.default_rng(seed)
    index, poses = tp.PoseIndex(pool[0], metric, weight, device=device), pool[:1]
    for size in sizes:
        added = pool[random.integers(distinct, size=size)]
        index.add(added)
        poses = np.vstack([poses, added])
        assert_exact(index, poses, np.vstack([poses[-1], random_poses(2, seed + 1)]), k)


def test_a_planners_loop(device):
    poses, index = random_poses(300), tp.PoseIndex(device=device)
    truth = pose_distances(poses, poses)
    for step, pose in enumerate(poses):
        assert index.knn(pose)[0].tolist() == [truth[step, :step].argmin() if step else -1]
        index.add(pose)


@pytest.mark.parametrize(
    ("convert", "scalar_first"),
    [
        (np.ndarray.tolist, False),
        (np.float32, False),
        (np.asfortranarray, False),
        (lambda poses: poses * [1, 1, 1, -9, -9, -9, -9], False),
        (lambda poses: poses[:, [0, 1, 2, 6, 3, 4, 5]], True),
        (matrices_of, False),
        (matrices_of, True),
        (lambda poses: matrices_of(poses)[:, :3].astype(np.float32), False),
    ],
)
def test_forms_of_poses(device, convert, scalar_first):
    poses = random_poses(50)
    poses[:4, 3:] = np.eye(4)  # half turns, where the usual formula for a matrix's quaternion fails
    index = tp.PoseIndex(convert(poses), scalar_first=scalar_first, device=device)
    truth = pose_distances(poses, poses)
    np.testing.assert_allclose(index.distances(convert(poses)), truth, atol=3e-6)
    np.testing.assert_allclose(index.distances(convert(poses)[7]), truth[7], atol=3e-6, strict=True)
    assert index.knn(convert(poses)[7])[0].tolist() == [7]


def test_rigid_transforms():
    pytest.importorskip("scipy", "1.16")
    from scipy.spatial.transform import RigidTransform

    poses = random_poses(20)
    transforms = RigidTransform.from_matrix(matrices_of(poses))
    distances = tp.PoseIndex(transforms).distances(transforms[3])
    np.testing.assert_allclose(distances, pose_distances(poses, poses[3:4])[0], atol=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_a_rounded_quaternion_and_its_negative_are_at_distance_zero(device, metric):
    poses = random_poses(200).round(4)
    index = tp.PoseIndex(poses, metric, device=device)
    for sign in (1, -1):
        indices, distances = index.knn(poses * [1, 1, 1, *[sign] * 4])
        assert indices[:, 0].tolist() == list(range(200)) and not distances.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_hundredth_of_a_degree(device, dtype):
    poses, angle = random_poses(100), np.radians(0.01)
    turned = poses.copy()
    turn = Rotation.from_rotvec(np.array([0.6, 0, 0.8]) * angle)
    turned[:, 3:] = (Rotation.from_quat(poses[:, 3:]) * turn).as_quat()
    for name, expected in (("se3", angle), ("pseudo", np.sin(angle / 2) ** 2)):
        _, distances = tp.PoseIndex(poses.astype(dtype), name, device=device).knn(turned.astype(dtype))
        np.testing.assert_allclose(distances, expected, rtol=0.01)


@pytest.mark.parametrize("metric", METRICS)
def test_centimetres_at_five_million_metres(device, metric):
    poses = at_positions(0.01 * np.random.default_rng(0).permutation(5000))
    poses[:, :3] += [5e6, -4.2e6, 300]
    queries = poses[:40] + np.array([0.003, 0.001, 0, 0, 0, 0, 0])
    indices, distances = tp.PoseIndex(poses, metric, device=device).knn(queries, 5)
    truth = pose_distances(poses, queries, metric)
    np.testing.assert_array_equal(indices, truth.argsort()[:, :5])
    np.testing.assert_allclose(distances, np.sort(truth)[:, :5], rtol=1e-4)


def test_more_poses_than_a_float32_counts(device):
    count = 2**24 + 4
    poses = at_positions(np.arange(count))
    indices, distances = tp.PoseIndex(poses, device=device).knn(poses[-1], 3)
    assert (indices.tolist(), distances.tolist()) == ([count - 1, count - 2, count - 3], [0, 1, 2])


def test_nothing_to_search_or_to_search_for(device):
    empty, full = tp.PoseIndex(device=device), tp.PoseIndex(random_poses(5), device=device)
    assert [found.tolist() for found in empty.knn(IDENTITY, 2)] == [[-1, -1], [np.inf, np.inf]]
    assert [found.tolist() for found in empty.radius_search(IDENTITY, 1)] == [[0, 0], [], []]
    assert [found.tolist() for found in full.radius_search([], 1)] == [[0], [], []]
    assert [found.shape for found in full.knn([], 2)] == [(0, 2), (0, 2)]
    assert (empty.distances([IDENTITY]).shape, full.distances([]).shape) == ((1, 0), (0, 5))
    assert len(pickle.loads(pickle.dumps(empty))) == 0


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1, 2, 3, 0, 0, 0, 0], "zero quaternion"),
        ([np.nan, 2, 3, 0, 0, 0, 1], "NaN"),
        ([1, 2, 3, 0, np.inf, 0, 1], "infinite"),
        ([1e300, 2, 3, 0, 0, 0, 1], "beyond"),
        (np.diag([1.1, 1.1, 1.1, 1]), "no rotation"),
        (np.diag([1, 1, -1, 1]), "reflection"),
        (np.diag([1, np.nan, 1, 1]), "NaN"),
        (matrices_of(random_poses(1))[0].T, "transposed"),
    ],
)
def test_a_bad_pose_is_named_and_changes_nothing(device, bad, message):
    poses = random_poses(30)
    index = tp.PoseIndex(poses, device=device)
    given = random_poses(9, 1) if np.ndim(bad) == 1 else matrices_of(random_poses(9, 1))
    given[[4, 6]] = bad
    for method in (index.add, index.knn, index.distances, lambda poses: index.radius_search(poses, 1)):
        with pytest.raises(tp.InputError, match=f"row 4 .*{message}"):
            method(given)
    assert_exact(index, poses, random_poses(9, 1), 31)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tp.PoseIndex(np.zeros((5, 6))), r"shape is \(5, 6\)"),
        (lambda: tp.PoseIndex(metric="l2"), "metric"),
        (lambda: tp.PoseIndex(weight=-1), "weight"),
        (lambda: tp.PoseIndex().knn(IDENTITY, 0), "k must"),
        (lambda: tp.PoseIndex().knn(IDENTITY, 10**10), "smaller k"),
        (lambda: tp.PoseIndex().radius_search(IDENTITY, np.nan), "radius"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(tp.InputError, match=message):
        call()


def test_too_many_neighbours(device, monkeypatch):
    monkeypatch.setattr(lists, "MAX_NEIGHBOURS", 99)
    with pytest.raises(tp.InputError, match=r"100 distances.*smaller radius"):
        tp.PoseIndex(random_poses(10), device=device).radius_search(random_poses(10), 100)


def test_pickling(device):
    poses, queries = random_poses(500), random_poses(9, 1)
    index = tp.PoseIndex(poses, "pseudo", 3, scalar_first=True, device=device)
    copy = pickle.loads(pickle.dumps(index))
    for one in (index, copy):
        one.add(queries[:2])
    assert repr(copy) == repr(index)
    np.testing.assert_array_equal(copy.distances(queries), index.distances(queries))


def test_an_infinite_float16_pose_is_named_as_such():
    with pytest.raises(tp.InputError, match="infinite"):
        tp.PoseIndex(np.float16([np.inf, 0, 0, 0, 0, 0, 1]))


def test_a_later_format_is_refused():
    index = tp.PoseIndex.__new__(tp.PoseIndex)
    with pytest.raises(tp.InputError, match=r"format 2.*upgrade"):
        index.__setstate__({"version": 2})


def test_threads_add_and_search_at_once(device):
    index = tp.PoseIndex(device=device)

    def add_and_find(poses):
        index.add(poses)
        return index.knn(poses)

    with ThreadPoolExecutor(4) as pool:
        indices, distances = zip(*pool.map(add_and_find, random_poses(2000).reshape(-1, 50, 7)), strict=True)
    assert not np.any(distances) and sorted(np.ravel(indices)) == list(range(2000))


def test_host_arrays_default_to_the_cpu(monkeypatch, gpu_device):
    monkeypatch.setenv("TIEPOINT_DEVICE", gpu_device)
    assert tp.PoseIndex(IDENTITY).device.kind == "cpu"


@pytest.mark.parametrize("convert", [np.float32, np.float64, matrices_of])
def test_cupy_arrays_stay_on_the_gpu(cupy, convert):
    poses, queries = convert(random_poses(5000)), convert(random_poses(9, 1))
    index, reference = tp.PoseIndex(cupy.asarray(poses)), tp.PoseIndex(poses)
    assert index.device.kind == "cuda"
    for search in (
        lambda index, queries: index.knn(queries, 4),
        lambda index, queries: index.radius_search(queries, 1.5),
        lambda index, queries: [index.distances(queries)],
    ):
        for found, expected in zip(
            search(index, cupy.asarray(queries)), search(reference, queries), strict=True
        ):
            np.testing.assert_allclose(found.get(), expected, atol=1e-5, strict=True)
