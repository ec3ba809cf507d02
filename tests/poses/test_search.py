"""The hard cases of the searches: ties, batches, overflowing lists and replays."""

from functools import partial

import numpy as np
import pytest

import tiepoint as tp
from definitions import pose_distances
from pose_sets import IDENTITY, METRICS, assert_exact, at_positions, random_poses
from tiepoint.devices.registry import open_gpu
from tiepoint.poses import gpu, gpu_nearest


def parked(kind, count):
    """Poses of which most are equally far from any query."""
    poses, random = random_poses(count), np.random.default_rng(2)
    if kind == "throughout":
        poses[:] = poses[0]
    elif kind == "for a while":
        poses[count // 5 : -count // 5] = poses[0]
        poses[::3, 3:] *= -1
    elif kind == "at three stations":
        poses = poses[random.integers(3, size=count)]
    elif kind == "turning":
        poses[:, :3] = poses[0, :3]
    else:
        poses = poses[0] + float(kind) * random.integers(-2, 3, (count, 7))
    return poses


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "kind", ["throughout", "for a while", "at three stations", "turning", "2e-16", "1e-7"]
)
def test_ties_go_to_the_lower_index(device, metric, kind):
    poses = parked(kind, 5000)
    index = tp.PoseIndex(poses[:3000], metric, 0 if kind == "turning" else 1, device=device)
    for part in np.array_split(poses[3000:], 3):
        index.add(part)
    queries = np.vstack([random_poses(20, 1), poses[::250], poses[0] + 0.01 * random_poses(30, 3)])
    for k in (1, 40):
        assert_exact(index, poses, queries, k)


def test_many_queries_and_poses(device, monkeypatch):
    monkeypatch.setattr(gpu_nearest, "_MOST_KEYS", 130 * 4096)
    poses, queries = random_poses(100_000), random_poses(300, 1)
    index = tp.PoseIndex(poses, device=device)
    indices, _ = index.knn(queries, 10)
    sample = [0, 127, 128, 129, 130, 299]
    np.testing.assert_array_equal(indices[sample], pose_distances(poses, queries[sample]).argsort()[:, :10])
    queries[200, 3:] = 0
    with pytest.raises(tp.InputError, match="row 200"):
        index.knn(queries)


def test_repeated_searches_follow_their_queries_and_their_index(gpu_device):
    poses, queries = random_poses(3000), random_poses(24, 1).reshape(12, 2, 7)
    first, second = (tp.PoseIndex(part, device=gpu_device) for part in (poses[:1000], poses[2000:]))

    def check(index, held):
        found = [index.knn(pair, 3)[0] for pair in queries]
        np.testing.assert_array_equal(
            np.vstack(found), pose_distances(held, np.vstack(queries)).argsort()[:, :3]
        )

    check(first, poses[:1000])
    check(second, poses[2000:])
    check(first, poses[:1000])
    with pytest.raises(tp.InputError, match="row 1999"):
        first.add(np.vstack([poses[1001:], np.zeros(7)]))  # which moves the poses all the same
    check(first, poses[:1000])
    first.add(poses[1000:1200])
    check(first, poses[:1200])
    with pytest.raises(tp.InputError, match="row 1 has a zero"):
        first.knn([IDENTITY, np.zeros(7)], 3)


@pytest.mark.parametrize("resident", [False, True])
def test_a_warm_search_is_one_launch_and_one_wait(gpu_device, monkeypatch, resident):
    """OpenCL keeps no results on the device, so there another queue reads them."""
    poses, queries = random_poses(3000), random_poses(12, 1)
    index, steps = tp.PoseIndex(poses, device=gpu_device), []
    gpu = open_gpu(index.device)
    queue, reader = gpu.queue(), gpu.queue()
    queue.resident = resident
    monkeypatch.setattr(gpu, "queue", lambda _: queue)
    if index.device.kind == "opencl":
        monkeypatch.setattr(queue, "export", reader.read)
    for query in queries:
        index.knn(query, 3)

    def note(name, method, *arguments):
        place, result = len(steps), method(*arguments)
        steps[place:] = [name]  # without the steps that it took itself
        return result

    for name in ("allocate", "write", "upload", "download", "copy", "launch", "replay", "wait"):
        monkeypatch.setattr(queue, name, partial(note, name, getattr(queue, name)))
    indices, distances = index.knn(queries[0], 3)
    # Leaving the queue's block waits again, for nothing.
    assert steps == ["replay", "wait", "wait"]
    index.knn(queries[1], 3)
    truth = pose_distances(poses, queries[:1])[0]
    assert indices.tolist() == truth.argsort()[:3].tolist()
    np.testing.assert_allclose(distances.tolist(), np.sort(truth)[:3], atol=1e-5)


@pytest.mark.parametrize("planned", [0, 100])
def test_poses_that_every_sample_misses(device, monkeypatch, planned):
    monkeypatch.setattr(gpu_nearest, "_MOST_PLANNED_RESULTS", planned)
    count = 60_000 + planned
    _, (stride, _) = gpu_nearest._schedule(count, 1, 5)
    poses = at_positions(np.where(np.arange(count) % stride, np.arange(count, 0, -1), 10 * count))
    assert_exact(tp.PoseIndex(poses, device=device), poses, IDENTITY[None], 5)


@pytest.mark.parametrize(("metric", "searches"), [("se3", 260), ("pseudo", 33)])
def test_poses_that_are_sorted_by_place_keep_their_indices(gpu_device, monkeypatch, metric, searches):
    monkeypatch.setattr(gpu, "_MANY_POSES", 1000)
    poses, queries = random_poses(4500, side=40), random_poses(searches, 1, side=40)
    poses[1000:2500] = queries[0] = poses[7]  # a parked robot
    poses[9, :3] = 1e9
    index = tp.PoseIndex(poses[:3000], metric, device=gpu_device)
    for count, in_order in (3000, 3000), (3100, 3000), (4500, 4500):
        index.add(poses[len(index) : count])
        assert_exact(index, poses[:count], queries, 7)
        assert index._store._sorted == in_order
    np.testing.assert_array_equal(index.__getstate__()["poses"], poses)
