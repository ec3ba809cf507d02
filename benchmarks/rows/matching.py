"""Exact search among descriptors."""

import importlib
import itertools
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__ as CPU

import tiepoint as tp
from benchmarks import gpu_peers
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, data_path, median_ms
from benchmarks.memory import host_peak
from tiepoint.devices.call import to_host
from tiepoint.devices.cpu.levels import HAS_VECTOR_POPCOUNT, HAS_VNNI
from tiepoint.devices.registry import choose_device

Maker = Callable[[int, int], Any]

_CHECKED_ROWS = 256
_IMAGES = 200
_PAIRS_FROM_HOST = 1990  # a tenth, since slow devices run these too


def _bytes(count: int, seed: int) -> Any:
    """Bytes spread like SIFT's. The time of an exhaustive search of integers does not depend on them."""
    return np.random.default_rng(seed).exponential(32, (count, 128)).clip(0, 255).astype(np.uint8)


def _bits(count: int, seed: int) -> Any:
    return np.random.default_rng(seed).integers(0, 256, (count, 32), np.uint8)


def _floats(count: int, seed: int) -> Any:
    """Rows of length 1 without true matches, which leave more neighbours in doubt than real ones do."""
    rows = np.sqrt(np.random.default_rng(seed).exponential(size=(count, 128)))
    return np.float32(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _squares(query: Any, train: Any) -> Any:
    """Squared distances in float64, which holds those of bytes exactly."""
    query, train = query.astype(float), train.astype(float)
    return (query**2).sum(1)[:, None] + (train**2).sum(1) - 2 * query @ train.T


def _check(query: Any, train: Any, metric: str, found: tuple[Any, Any]) -> None:
    """A sample of the rows against brute force."""
    sample = np.linspace(0, len(query) - 1, _CHECKED_ROWS).astype(int)
    if metric == "hamming":
        truth = _squares(np.unpackbits(query[sample], axis=1), np.unpackbits(train, axis=1))
    else:
        truth = np.sqrt(_squares(query[sample], train))
    indices, distances = (to_host(array)[sample] for array in found)
    for rank in range(2):
        ours = np.arange(len(sample)), indices[:, rank]
        if query.dtype == np.uint8:  # floats may swap rows that float32 cannot tell apart
            np.testing.assert_array_equal(indices[:, rank], truth.argmin(1))
        np.testing.assert_allclose([truth[ours], distances[:, rank]], [truth.min(1)] * 2, rtol=1e-6)
        truth[ours] = np.inf


def _top_two(make: Maker, metric: str, count: int, device: str, place: Place = np.asarray) -> Case:
    query, train = make(count, 0), make(count, 1)
    run = partial(tp.knn, place(query), place(train), 2, metric=metric, device=device)
    return Case(run, partial(_check, query, train, metric))


def _against_faiss(make: Maker, metric: str) -> Case:
    # faiss's OpenBLAS falls back to a generic kernel, four times slower, on CPUs newer than itself.
    if CPU.get("AVX2"):
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if CPU.get("AVX512_SKX") else "Haswell")
    import faiss

    search, dtype = (faiss.knn_hamming, np.uint8) if metric == "hamming" else (faiss.knn, np.float32)
    ours = _top_two(make, metric, 8192, "cpu")
    return Case(
        ours.run, ours.check, partial(search, *(make(8192, seed).astype(dtype) for seed in (0, 1)), 2)
    )


@cache
def _collection(device: str) -> list[tp.Features]:
    """SIFT of the two frames in turn, shuffled anew for each image, so that every pair has many matches."""
    sift, random = tp.SIFT(upsample=True), np.random.default_rng(0)
    frames = [
        sift.extract(tp.read_image(data_path(f"frames/{name}_1080p.png")), device=device) for name in "ab"
    ]
    assert all(len(frame) == 8192 for frame in frames)
    return [frames[image % 2][random.permutation(8192)] for image in range(_IMAGES)]


@cache
def _true_matches(a: tp.Features, b: tp.Features) -> Any:
    squares = _squares(a.descriptors, b.descriptors)
    best, second = np.sqrt(np.partition(squares, 1)[:, :2].T.astype(np.float32))
    nearest = squares.argmin(1)
    keep = (best / second < 0.8) & (squares.argmin(0)[nearest] == np.arange(len(best)))
    return np.c_[np.flatnonzero(keep), nearest[keep]]


def _many(device: str, place: Place) -> Case:
    images = _collection(device)
    placed = [
        tp.Features(place(image.xy), descriptors=place(image.descriptors), metric="l2") for image in images
    ]
    pairs = list(itertools.combinations(range(_IMAGES), 2))
    if isinstance(placed[0].xy, np.ndarray):
        pairs = pairs[:_PAIRS_FROM_HOST]

    def run() -> list[tp.Matches]:
        return list(itertools.islice(tp.match_many(placed, pairs, device=device), 0, None, len(pairs) - 1))

    def check(first_and_last: list[tp.Matches]) -> None:
        for (i, j), matches in zip((pairs[0], pairs[-1]), first_and_last, strict=True):
            np.testing.assert_array_equal(to_host(matches.pairs), _true_matches(images[i], images[j]))

    return Case(run, check, units=len(pairs))


def _peak_bytes(device: str, run: Callable[[], Any]) -> int | None:
    """The memory that a cold call takes on its device. OpenCL has no means to ask."""
    kind = choose_device(device).kind
    tp.release_memory()
    if kind == "cuda":
        import cupy

        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            run()
        return int(pool.total_bytes())
    return host_peak(run) if kind == "cpu" else None


def _scaling(device: str) -> Iterator[str]:
    largest = 100_000 if device.startswith("cuda") or os.environ.get("TIEPOINT_TEST_LARGE") else 10_000
    place = importlib.import_module("cupy" if device.startswith("cuda") else "numpy").asarray
    for name, make, metric in [
        ("uint8 l2", _bytes, "l2"),
        ("hamming", _bits, "hamming"),
        ("float32 l2", _floats, "l2"),
    ]:
        times, parts = [], []
        for count in (round(largest / 10**0.5), largest):
            case = _top_two(make, metric, count, device, place)
            case.check(case.run())
            times += median_ms(case.run, seconds=0.1)
            peak = _peak_bytes(device, case.run)
            parts.append(
                f"{count:,}² {times[-1]:.2f} ms" + ("" if peak is None else f" in {peak / 1e6:.0f} MB")
            )
        yield f"{name}: {', '.join(parts)}: {times[1] / times[0]:.1f} times as long"


def _top_two_row(
    name: str, work: str, target_ms: float, sets: tuple[Maker, str, int], **quoted: float
) -> GpuRow:
    make, metric, count = sets

    def on_sets(peer: Callable[..., gpu_peers.Call], *others: str) -> Callable[[], gpu_peers.Call]:
        return lambda: peer(make(count, 0), make(count, 1), *others)

    peers = [
        Peer("OpenCV with UMat", quoted.get("opencv"), on_sets(gpu_peers.opencv_top_two, metric), "opencl")
    ]
    if metric == "l2":
        way, peer = (
            ("cdist", gpu_peers.torch_cdist) if make is _floats else ("fp16 matmul", gpu_peers.torch_matmul)
        )
        peers += (
            Peer(f"torch {way} + topk", quoted["torch"], on_sets(peer)),
            Peer("CudaSift", quoted["cudasift"]),
        )
    return GpuRow(name, work, target_ms, peers, partial(_top_two, *sets), tensor_cores=True)


ROWS = [
    _top_two_row(
        "G6", "top-2 L2, uint8, 8,192² × 128", 0.08, (_bytes, "l2", 8192), torch=0.70, cudasift=1.20
    ),
    _top_two_row("G7", "top-2 L2, uint8, 65,536² × 128", 0.95, (_bytes, "l2", 65536), torch=39, cudasift=55),
    _top_two_row(
        "G8",
        "top-2 L2, float32, 8,192² × 128",
        0.18,
        (_floats, "l2", 8192),
        torch=2.0,
        cudasift=1.20,
        opencv=7.1,
    ),
    _top_two_row("G9", "top-2 Hamming, 8,192² × 256 bits", 0.08, (_bits, "hamming", 8192), opencv=67),
    GpuRow(
        "G15",
        f"match_many, 8,192 SIFT, each pair of {_IMAGES} images (from NumPy: the first {_PAIRS_FROM_HOST:,})",
        0.04,
        [Peer("CudaSift, one direction,", 1.20)],
        _many,
        tensor_cores=True,
    ),
    CpuRow(
        "C5",
        "top-2 L2, uint8, 8,192² × 128",
        4 if HAS_VNNI else 1.8,
        "faiss",
        partial(_against_faiss, _bytes, "l2"),
    ),
    CpuRow(
        "C6",
        "top-2 Hamming, 8,192² × 256 bits",
        5 if HAS_VECTOR_POPCOUNT else 1.8,
        "faiss",
        partial(_against_faiss, _bits, "hamming"),
    ),
    Report("match-scaling", "top-2 at ten times the pairs: time and working memory", _scaling),
]
