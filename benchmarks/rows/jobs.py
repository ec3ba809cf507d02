"""Whole jobs on a GPU, from NumPy arrays to results on the host."""

from functools import cache

import numpy as np

import tiepoint as tp
from benchmarks.extraction import extraction
from benchmarks.harness import Case, GpuRow, Place, data_path
from benchmarks.homographies import corners, distances

_COUNT = 8192


def _frames() -> list[np.ndarray]:
    return [tp.read_image(data_path(f"frames/{name}_1080p.png")) for name in "ab"]


@cache
def _on_cpu() -> tp.Registration:
    """What every device must give."""
    return tp.register(*_frames(), device="cpu")


def _extract(device: str, place: Place) -> Case:
    return extraction(tp.SIFT(), [_COUNT], device, place)


def _match(device: str, place: Place) -> Case:
    a, b = (tp.SIFT().extract(place(frame), device=device) for frame in _frames())
    return Case(
        lambda: tp.match(a, b, device=device),
        lambda matches: np.testing.assert_array_equal(matches.pairs, _on_cpu().matches.pairs),
    )


def _register(device: str, place: Place) -> Case:
    a, b = map(place, _frames())

    def check(found: tp.Registration) -> None:
        np.testing.assert_array_equal(found.features_b.descriptors, _on_cpu().features_b.descriptors)
        np.testing.assert_array_equal(found.matches.pairs, _on_cpu().matches.pairs)
        assert distances(found.fit.matrix, _on_cpu().fit.matrix, corners((1080, 1920))).max() < 0.1

    return Case(lambda: tp.register(a, b, device=device), check)


ROWS = [
    GpuRow("J1", "SIFT at 1080p, 8,192 features", 0.55, [], _extract, on_card=False),
    GpuRow("J2", "match of two such Features", 0.40, [], _match, tensor_cores=True, on_card=False),
    GpuRow("J3", "register of the two 1080p frames", 1.6, [], _register, tensor_cores=True, on_card=False),
]
