"""`knn` and `match` against their definitions in NumPy."""

import dataclasses
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import tiepoint as tp
from benchmarks.memory import gpu_requests, host_peak
from brute_force import assert_nearest, features, nearest, related_sets, rows, true_distances
from results import assert_same
from support import skip_unless_large
from tiepoint.devices.call import to_host
from tiepoint.devices.cpu import levels
from tiepoint.devices.registry import choose_device, open_gpu
from tiepoint.matching.gpu import nearest_two


def true_knn(query, train, k=2):
    """To the bit: the squares of bytes are exact, and their roots are taken in float32."""
    indices, squares = nearest(cdist(query, train, "sqeuclidean"), k)
    return indices, np.sqrt(squares.astype(np.float32))


def assert_exact(query, train, device, k=2):
    found = tp.knn(query, train, k, metric="l2", device=device)
    for ours, truth in zip(found, true_knn(query, train, k), strict=True):
        assert_array_equal(ours, truth, strict=True)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize(
    ("queries", "trains"), [(0, 5), (5, 0), (0, 0), (3, 1), (1, 2), (17, 9), (256, 128), (257, 1031)]
)
def test_knn_is_exact_at_any_count(device, queries, trains, k):
    assert_exact(rows(queries), rows(trains, seed=1), device, k)


@pytest.mark.parametrize("width", [1, 3, 32, 61, 128, 129, 256, 333, 4096])
def test_knn_is_exact_at_any_width(device, width):
    assert_exact(rows(70, width), rows(301, width), device)


@pytest.mark.parametrize(("width", "trains"), [(128, 17_000), (333, 4500), (4096, 700)])
def test_one_work_group_can_take_all_train_rows(monkeypatch, gpu_device, width, trains):
    """As it does when there are queries enough to fill the device."""
    monkeypatch.setattr(nearest_two, "span_count", lambda *_: 1)
    assert_exact(rows(70, width), np.tile(rows(trains // 2, width), (2, 1)), gpu_device)
    assert_exact(rows(70, width), rows(trains, width), gpu_device)


@pytest.mark.parametrize("width", [1, 61, 128, 129, 256, 4096])
@pytest.mark.parametrize("train_values", [[0], [255], [0, 255, 0, 255], [255] * 40 + [0]])
def test_the_largest_distances_do_not_overflow(device, width, train_values):
    def flat(values):
        return np.repeat(np.uint8(values)[:, None], width, axis=1)

    assert_exact(flat([0, 255, 128]), flat(train_values), device)


def test_ties_go_to_the_lower_index(device):
    assert_exact(rows(90, 9, values=[0, 1]), rows(1100, 9, values=[0, 1]), device)
    assert_exact(rows(90), np.tile(rows(37), (30, 1)), device)


def test_300_000_train_rows(device):
    train = rows(300_000, 16)
    assert_exact(np.concatenate([rows(5, 16), train[[0, 8191, 8192, 65_536, -1]]]), train, device)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_100_000_by_100_000_in_linear_memory(device, dtype):
    skip_unless_large(device)
    a, order = rows(100_000), np.random.default_rng(0).permutation(100_000)
    matches = tp.match(a[order].astype(dtype), (a ^ 1).astype(dtype), metric="l2", device=device)
    assert_array_equal(matches.pairs, np.stack([np.arange(len(a)), order], axis=1))
    distances = true_knn(a[order[::5000]], a ^ 1)[1]
    assert_array_equal(matches.ratio[::5000], distances[:, 0] / distances[:, 1])


@pytest.mark.parametrize("metric", ["l2", "hamming", "cosine"])
def test_memory_is_linear_on_the_cpu(metric):
    a = rows(10_000, 16)
    tp.match(a[:9], a[:9], metric=metric, device="cpu")
    tp.release_memory()
    assert host_peak(lambda: tp.match(a, a, metric=metric, device="cpu")) < 1000 * len(a)


@pytest.mark.parametrize("metric", ["l2", "hamming", "cosine"])
def test_no_buffer_on_a_gpu_has_a_byte_for_each_pair(gpu_device, metric):
    a = rows(10_000, 16)
    with gpu_requests(gpu_device) as asked:
        tp.knn(a, a, metric=metric, device=gpu_device)
    assert max(asked) < len(a) ** 2


def test_any_strides_and_read_only_arrays(device):
    query, train = np.asfortranarray(rows(40)), rows(90, 256)[::-1, ::2]
    train.flags.writeable = False
    assert_exact(query, train, device)


@pytest.mark.parametrize("threads", ["1", "3", "16"])
def test_threads_do_not_change_the_answer(monkeypatch, threads):
    monkeypatch.setenv("TIEPOINT_THREADS", threads)
    assert_exact(rows(1001), rows(900), "cpu")


def test_calls_from_many_threads(device):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda count: assert_exact(rows(count), rows(count + 1), device), range(50, 450, 25)))


@pytest.mark.parametrize("level", [name for name in levels.LEVELS if name != levels.LEVEL.name])
@pytest.mark.parametrize("metric", ["l2", "hamming"])
def test_other_cpus_are_exact(level, metric, tmp_path):
    if levels.LEVELS[level] not in levels.RUNNABLE:
        pytest.skip(f"this CPU cannot run {level}")
    query, train = rows(70, 61), rows(301, 61)
    np.savez(tmp_path / "sets.npz", query=query, train=train)
    script = (
        f"import numpy as n, tiepoint as t; n.savez('out', *t.knn(**n.load('sets.npz'), metric={metric!r}))"
    )
    settings = {"TIEPOINT_CPU_LEVEL": level, "TIEPOINT_THREADS": "1", "TIEPOINT_DEVICE": "cpu"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True)
    with np.load(tmp_path / "out.npz") as found:
        assert_nearest(found.values(), true_distances(query, train, metric), query, metric)


@pytest.mark.parametrize("ratio", [None, 0.8, 1])
@pytest.mark.parametrize("mutual", [False, True])
@pytest.mark.parametrize("max_distance", [None, 0, 300])
def test_match_follows_its_definition(device, ratio, mutual, max_distance):
    a, b = map(features, related_sets())
    indices, distances = true_knn(a.descriptors, b.descriptors)
    partners, (best, second) = indices[:, 0], distances.T
    keep = np.ones(len(a), bool)
    if ratio is not None:
        keep &= best < ratio * second.astype(float)
    if mutual:
        keep &= true_knn(b.descriptors, a.descriptors)[0][partners, 0] == np.arange(len(a))
    if max_distance is not None:
        keep &= best <= max_distance
    with np.errstate(invalid="ignore"):
        ratios = np.nan_to_num(best / second, nan=1)
    pairs = np.stack([np.arange(len(a)), partners], axis=1)
    truth = tp.Matches(pairs[keep], best[keep], ratios[keep], a.xy[keep], b.xy[partners[keep]])
    assert len(truth) > 20
    assert_same(tp.match(a, b, ratio=ratio, mutual=mutual, max_distance=max_distance, device=device), truth)


def test_match_agrees_with_opencv(device):
    a, b = related_sets()
    neighbours = cv2.BFMatcher(cv2.NORM_L2).knnMatch(np.float32(a), np.float32(b), 2)
    theirs = [[m.queryIdx, m.trainIdx] for m, n in neighbours if m.distance < 0.8 * n.distance]
    assert tp.match(a, b, mutual=False, metric="l2", device=device).pairs.tolist() == theirs


def test_the_ratio_test_is_strict_and_the_distance_test_is_not(device):
    def count(**options):
        return len(tp.match(np.uint8([[0]]), np.uint8([[5], [4]]), metric="l2", device=device, **options))

    assert [count(ratio=0.8), count(ratio=0.81)] == [0, 1]
    assert [count(ratio=None, max_distance=limit) for limit in (3.99, 4, 1e300)] == [0, 1, 1]


def test_matches_stay_in_order_across_many_work_groups(device):
    a, b = rows(70_000, 2), rows(9, 2)
    indices, distances = true_knn(a, b)
    near = np.flatnonzero(distances[:, 0] <= 40)
    matches = tp.match(a, b, ratio=None, mutual=False, max_distance=40, metric="l2", device=device)
    assert_array_equal(matches.pairs.T, [near, indices[near, 0]])


@pytest.mark.parametrize(("count_a", "count_b"), [(0, 5), (5, 0), (0, 0), (5, 1)])
def test_nothing_passes_a_ratio_test_without_two_train_rows(device, count_a, count_b):
    none = np.empty((0, 2), np.float32)
    matches = tp.match(features(rows(count_a)), features(rows(count_b)), ratio=1, device=device)
    assert_same(matches, tp.Matches(none.astype(np.int64), none[:, 0], none[:, 0], none, none))


def test_one_train_row_matches_without_a_ratio_test(device):
    matches = tp.match(rows(5), rows(5)[3:4], ratio=None, metric="l2", device=device)
    assert (matches.pairs.tolist(), matches.ratio.tolist()) == ([[3, 0]], [1])


def test_only_features_have_positions(device):
    a, b = related_sets()
    matches = tp.match(a, features(b), device=device)
    assert matches.xy_a is None
    assert_array_equal(matches.xy_b, features(b).xy[matches.pairs[:, 1]])


def test_matches_are_frozen_picklable_and_own_their_memory(device):
    a, b = map(features, related_sets())
    matches = tp.match(a, b, device=device)
    copy = pickle.loads(pickle.dumps(matches))
    tp.match(b, a, device=device)
    assert_same(matches, copy)
    with pytest.raises(dataclasses.FrozenInstanceError):
        matches.pairs = None


@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("count_b", [0, 1, 530])
def test_gpu_arrays_are_answered_in_kind(cupy, device, library, count_b):
    place = cupy.asarray if library == "cupy" else partial(pytest.importorskip("torch").tensor, device="cuda")
    a, b = related_sets(count_b=count_b)
    matches = tp.match(features(place(a)), features(place(b)), device=device)
    assert_same(matches, tp.match(features(a), features(b), device="cpu"))
    found = tp.knn(place(a)[1:, 3:64], place(b)[:, 3:64], metric="l2", device=device)
    assert_array_equal([to_host(array) for array in found], true_knn(a[1:, 3:64], b[:, 3:64]))
    for array in (*found, *vars(matches).values()):
        assert (type(array), array.device) == (type(place(a)), place(a).device)


@pytest.mark.parametrize("tensor_cores", ["", "mma"])
def test_the_kernels_for_older_cards_run_on_a_newer_one(cupy, monkeypatch, tensor_cores):
    gpu = open_gpu(choose_device("cuda"))
    monkeypatch.setattr(gpu, "tensor_cores", gpu.tensor_cores and tensor_cores)
    assert_exact(rows(257), rows(1031), "cuda")


@pytest.mark.parametrize("function", [tp.knn, tp.match, partial(tp.radius_search, radius=1)])
@pytest.mark.parametrize(
    ("a", "b", "metric", "message"),
    [
        (features(rows(3)), features(rows(3, 32), "orb", "hamming"), None, "sift descriptors.*orb"),
        (features(rows(3)), features(rows(3), "rootsift"), None, "sift descriptors.*rootsift"),
        (features(rows(3)), features(rows(3), metric="l1"), None, "l2 and l1"),
        (features(rows(3)), tp.Features([[1, 2]]), None, "no descriptors"),
        (rows(3), rows(3), None, "name the metric"),
        (rows(3), rows(3), "euclid", "metric must be"),
        (rows(3), rows(0, 64), "l2", "128 wide.*64"),
        (rows(3), np.zeros((3, 128)), "l2", "are uint8 and those of .* float"),
        (np.zeros((3, 8)), np.zeros((3, 8)), "hamming", "bits packed in uint8"),
        ([[1, 2]], [[1, 2]], "l2", "must be uint8 or float"),
        (rows(3)[0], rows(3), "l2", r"\(N, D\)"),
        (rows(3, 0), rows(3, 0), "l2", "1 to 4,096 wide"),
        (rows(3, 4097), rows(3, 4097), "l2", "1 to 4,096 wide"),
        (None, rows(3), "l2", "array of real numbers"),
    ],
)
def test_bad_descriptors_are_refused(device, function, a, b, metric, message):
    with pytest.raises(tp.InputError, match=message):
        function(a, b, metric=metric, device=device)


@pytest.mark.parametrize(
    ("function", "name", "values"),
    [
        (tp.knn, "k", [0, 1025, 1.0, None]),
        (tp.radius_search, "radius", [-1, np.nan, None]),
        (tp.knn, "allowed", [np.ones(3), np.ones((3, 4)), "all"]),
        (tp.match, "ratio", [0, 1.1, np.nan, "0.8"]),
        (tp.match, "max_distance", [-1, np.nan]),
        (tp.match, "mutual", [None, "yes"]),
    ],
)
def test_bad_options_are_refused(function, name, values):
    for value in values:
        with pytest.raises(tp.InputError, match=f"{name} must"):
            function(rows(3), rows(3), metric="l2", **{name: value})
