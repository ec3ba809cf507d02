"""Exact search among poses that fill a cube of side 10, at every rotation."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

import tiepoint as tp
from benchmarks import gpu_peers
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, median_ms, verdict
from tiepoint.devices.call import to_host
from tiepoint.devices.threads import thread_count

_MILLION, _BATCH, _K = 1_000_000, 1024, 10
_CHECKED_QUERIES = 4
_STEPS, _SAMPLED_STEPS, _LOOP_TARGET = 100_000, 200, 15
_MOST_BYTES = 150
_RUN = 100_000


def random_poses(count: int, seed: int = 0, side: float = 10) -> Any:
    random = np.random.default_rng(seed)
    quaternions = random.standard_normal((count, 4))
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    return np.hstack([side * random.random((count, 3)), quaternions])


def _brute_force(poses: Any, query: Any) -> Any:
    shifts, cosines = poses[:, :3] - query[:3], np.minimum(abs(poses[:, 3:] @ query[3:]), 1)
    return np.sqrt(np.einsum("ij,ij->i", shifts, shifts)) + 2 * np.arccos(cosines)


def _check(poses: Any, queries: Any, found: tuple[Any, Any]) -> None:
    indices, distances = map(to_host, found)
    for at in set(np.linspace(0, len(queries) - 1, _CHECKED_QUERIES).astype(int)):
        truth = _brute_force(poses, queries[at])
        nearest = np.argpartition(truth, range(_K))[:_K]
        np.testing.assert_array_equal(indices[at], nearest)
        np.testing.assert_allclose(distances[at], truth[nearest], atol=1e-5)


def _on_gpu(count: int, device: str, place: Place) -> Case:
    poses, queries = random_poses(_MILLION, 0), random_poses(count, 1)
    index = tp.PoseIndex(place(poses), device=device)
    return Case(partial(index.knn, place(queries), _K), partial(_check, poses, queries))


def _torch(count: int) -> gpu_peers.Call:
    return gpu_peers.torch_poses(random_poses(_MILLION, 0), random_poses(count, 1), _K)


def _against_scipy() -> Case:
    poses, queries = random_poses(_MILLION, 0), random_poses(_BATCH, 1)
    stretch = np.array([1, 1, 1, 2, 2, 2, 2])
    tree = cKDTree(np.vstack([poses * stretch, poses * stretch * [1, 1, 1, -1, -1, -1, -1]]))
    return Case(
        partial(tp.PoseIndex(poses).knn, queries, _K),
        partial(_check, poses, queries),
        lambda: tree.query(queries * stretch, _K, workers=thread_count()),
    )


def _planner_loop(device: str) -> Iterator[str]:
    """The two take turns, so that a change in the machine's load hits both."""
    if device != "cpu":
        return
    poses, queries = random_poses(_STEPS, 0), random_poses(_STEPS, 1)
    tp.PoseIndex(poses[:_BATCH]).knn(queries[0])
    index, ours, theirs = tp.PoseIndex(), 0.0, 0.0
    for steps in np.arange(_STEPS).reshape(_SAMPLED_STEPS, -1).tolist():
        start = time.perf_counter()
        for step in steps:
            index.add(poses[step])
            found, _ = index.knn(queries[step])
        middle = time.perf_counter()
        nearest = _brute_force(poses[: step + 1], queries[step]).argmin()
        ours, theirs = ours + middle - start, theirs + (time.perf_counter() - middle) * len(steps)
        assert found[0] == nearest
    yield (
        f"{1e6 * ours / _STEPS:.1f} µs a step, NumPy brute force {1e6 * theirs / _STEPS:.0f} µs: "
        f"{theirs / ours:.1f}x, target {_LOOP_TARGET}x {verdict(theirs >= _LOOP_TARGET * ours)}"
    )


def _scaling(device: str) -> Iterator[str]:
    queries = random_poses(_BATCH, 1)
    tp.PoseIndex(queries, device=device)
    for count in (_MILLION, 10 * _MILLION):
        poses, start = random_poses(count, 0), time.perf_counter()
        index = tp.PoseIndex(poses, device=device)
        built, each = time.perf_counter() - start, index.nbytes / count
        _check(poses, queries, index.knn(queries, _K))
        batch, single = median_ms(partial(index.knn, queries, _K), partial(index.knn, queries[0], _K))
        index.add(queries[0])
        most = index.nbytes / count
        yield (
            f"{count:,} poses: build {built:.3f} s; {_BATCH:,} queries {batch:.2f} ms, one {single:.3f} ms; "
            f"{each:.0f} bytes a pose, {most:.0f} just after growing, "
            f"target {_MOST_BYTES} {verdict(most <= _MOST_BYTES)}"
        )


def _ties(device: str) -> Iterator[str]:
    """Each run is asked about its own poses and about others, in turns with a run that keeps moving."""
    moving, others = random_poses(_RUN, 0), random_poses(_BATCH // 2, 1)
    noise = np.random.default_rng(2).random((_RUN, 7))
    runs = {
        "parked": moving[np.zeros(_RUN, int)],
        "parked halfway": moving[np.minimum(np.arange(_RUN), _RUN // 2)],
        "at three poses in turn": moving[np.arange(_RUN) % 3],
        "parked with noise of 1e-6": moving[0] + 1e-6 * noise,
    }

    def search(poses: Any) -> Callable[[], Any]:
        queries = np.vstack([poses[:: _RUN // len(others)][: len(others)], others])
        return partial(tp.PoseIndex(poses, device=device).knn, queries, _K)

    for name, poses in runs.items():
        index, tied = tp.PoseIndex(poses, device=device), search(poses)
        expected = index.distances(others[-_CHECKED_QUERIES:]).argsort(kind="stable")[:, :_K]
        np.testing.assert_array_equal(tied()[0][-_CHECKED_QUERIES:], expected)
        ours, usual = median_ms(tied, search(moving))
        yield f"{name}: {ours:.2f} ms, {ours / usual:.2f} times the {usual:.2f} ms of distinct poses"


_WORK = "10 nearest of 1,000,000 poses"
ROWS = [
    GpuRow(
        "G13",
        f"{_WORK}, 1,024 queries",
        0.40,
        [Peer("torch", 40, partial(_torch, _BATCH))],
        partial(_on_gpu, _BATCH),
    ),
    GpuRow(
        "G14", f"{_WORK}, one query", 0.09, [Peer("torch", 0.43, partial(_torch, 1))], partial(_on_gpu, 1)
    ),
    CpuRow("C10", f"{_WORK}, 1,024 queries", 1.5, "SciPy cKDTree (inexact)", _against_scipy),
    Report("pose-loop", "100,000 steps of one add and one knn", _planner_loop),
    Report("pose-ties", "10 nearest of 100,000 poses, many of them equal, 1,024 queries", _ties),
    Report("pose-scale", "building a pose index from NumPy, and finding the 10 nearest", _scaling),
]
