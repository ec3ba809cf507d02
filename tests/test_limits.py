"""Past a stated limit comes a refusal, before any memory is taken; below one, large input works."""

import numpy as np
import pytest

import tiepoint as tp
from benchmarks.memory import host_peak
from support import texture

ROW, POSE = np.zeros((1, 8), np.uint8), np.array([0, 0, 0, 0, 0, 0, 1.0])
IMAGE = texture(40, 40)
DENSE = np.mgrid[:300, :300].reshape(2, -1).T.astype(float)
TRACKS = tp.Tracks(DENSE, DENSE, None, None, np.zeros(len(DENSE), np.uint8))


def huge(value, *shape):
    """An array that takes no memory."""
    return np.broadcast_to(value, shape)


TOO_MUCH = {
    "pixels to detect in": (lambda: tp.ORB().extract(huge(0.0, 2**14, 2**14 + 1)), "268,435,456"),
    "pixels to track in": (lambda: tp.track(IMAGE, huge(0.0, 2**15, 2**14), [[9, 9]]), "268,435,456"),
    "pixels to correlate": (lambda: tp.normxcorr(IMAGE, huge(0.0, 2**15, 2**14, 3)), "268,435,456"),
    "pixels to warp to": (lambda: tp.warp(IMAGE, np.eye(3), (2**15, 2**14)), "268,435,456"),
    "a side to warp to": (lambda: tp.warp(IMAGE, np.eye(3), (1, 2**23 + 1)), "8,388,608"),
    "descriptors": (lambda: tp.match(ROW, huge(ROW, 2**29 + 1, 8), metric="l2"), "536,870,912"),
    "width": (lambda: tp.match(huge(0.0, 1, 4097), huge(0.0, 1, 4097), metric="l2"), "4,096"),
    "k": (lambda: tp.knn(ROW, ROW, 1025, metric="l2"), "1,024"),
    "neighbours": (lambda: tp.knn(huge(ROW, 10**5, 8), ROW, 1001, metric="l2"), "100,000,000"),
    "matches": (lambda: tp.find_affine(*huge(0.0, 2, 2**24 + 1, 2)), "16,777,216"),
    "iterations": (lambda: tp.find_affine(DENSE, DENSE, max_iterations=2**30 + 1), "1,073,741,824"),
    "grid points": (lambda: tp.grid((2**14, 2**14), 1), "67,108,864"),
    "search": (lambda: tp.track(IMAGE, IMAGE, [[9, 9]], search=1001), "1,000"),
    "strain's window": (lambda: tp.strain(TRACKS, window=101), "268,435,456"),
    "strain's radius": (lambda: tp.strain(TRACKS, radius=1e9), "268,435,456"),
    "poses": (lambda: tp.PoseIndex(huge(POSE, 2**30 + 1, 7)), "1,073,741,824"),
    "pose neighbours": (lambda: tp.PoseIndex().knn(huge(POSE, 10**5, 7), 1001), "100,000,000"),
    "pose distances": (lambda: tp.PoseIndex([POSE] * 101).distances(huge(POSE, 10**6, 7)), "100,000,000"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_past_a_limit(name):
    call, limit = TOO_MUCH[name]

    def refused():
        with pytest.raises(tp.InputError, match=limit):
            call()

    refused()  # once before, so that imports do not count
    assert host_peak(refused) < 30e6


def test_a_hundred_megapixels(device):
    image = np.zeros((10_000, 10_000), np.uint8)
    image[9990, 9980] = 200
    assert tp.FAST().extract(image, device=device).xy.tolist() == [[9980, 9990]]
    tp.release_memory()


def test_the_strongest_of_millions_of_candidates(device):
    noise = np.random.default_rng(0).integers(0, 256, (2400, 2400), np.uint8)
    options = {"threshold": 1, "nonmax": False}
    everything = tp.FAST(**options).extract(noise, device="cpu")
    strongest = tp.FAST(**options, max_features=1000).extract(noise, device=device)
    tp.release_memory()
    order = np.lexsort((*everything.xy.T, -everything.response))
    assert len(everything) > 2_000_000
    np.testing.assert_array_equal(strongest.xy, everything.xy[order[:1000]])
