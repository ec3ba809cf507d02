"""Exact search among descriptors."""

import os
from functools import partial
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__ as CPU

import tiepoint as tp
from benchmarks.harness import Case, CpuRow, GpuRow, Place
from tiepoint.devices.call import to_host

_CHECKED_ROWS = 256


def _descriptors(count: int, seed: int) -> Any:
    """Bytes spread like SIFT's. The time of an exhaustive search does not depend on them."""
    return np.random.default_rng(seed).exponential(32, (count, 128)).clip(0, 255).astype(np.uint8)


def _check(query: Any, train: Any, found: tuple[Any, Any]) -> None:
    """A sample of the rows against brute force, in float64, which holds these integers exactly."""
    sample = np.linspace(0, len(query) - 1, _CHECKED_ROWS).astype(int)
    query, train = query[sample].astype(float), train.astype(float)
    squares = (query**2).sum(1)[:, None] + (train**2).sum(1) - 2 * query @ train.T
    indices, distances = (to_host(array)[sample] for array in found)
    for rank in range(2):
        nearest = squares.argmin(1)
        np.testing.assert_array_equal(indices[:, rank], nearest)
        np.testing.assert_array_equal(distances[:, rank], np.sqrt(squares.min(1).astype(np.float32)))
        squares[np.arange(len(sample)), nearest] = np.inf


def _on_gpu(count: int, device: str, place: Place) -> Case:
    query, train = _descriptors(count, 0), _descriptors(count, 1)
    run = partial(tp.knn, place(query), place(train), 2, metric="l2", device=device)
    return Case(run, partial(_check, query, train))


def _against_faiss() -> Case:
    # faiss's OpenBLAS falls back to a generic kernel, four times slower, on CPUs newer than itself.
    if CPU.get("AVX2"):
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if CPU.get("AVX512_SKX") else "Haswell")
    import faiss

    query, train = _descriptors(8192, 0), _descriptors(8192, 1)
    run = partial(tp.knn, query, train, 2, metric="l2", device="cpu")
    peer = partial(faiss.knn, query.astype(np.float32), train.astype(np.float32), 2)
    return Case(run, partial(_check, query, train), peer)


ROWS = [
    GpuRow(
        "G6",
        "top-2 L2, uint8, 8,192² × 128",
        0.10,
        "torch fp16 matmul + topk 0.70; CudaSift 1.20",
        partial(_on_gpu, 8192),
    ),
    GpuRow("G7", "top-2 L2, uint8, 65,536² × 128", 2.0, "torch 39; CudaSift 55", partial(_on_gpu, 65536)),
    CpuRow(
        "C5", "top-2 L2, uint8, 8,192² × 128", 4 if CPU.get("AVX512VNNI") else 1.8, "faiss", _against_faiss
    ),
]
