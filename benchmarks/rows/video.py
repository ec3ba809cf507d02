"""`extract_many` beside a loop over `extract`, from NumPy to NumPy."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice

import numpy as np

import tiepoint as tp
from benchmarks.extraction import frame
from benchmarks.harness import Report
from tiepoint.features.extractor import Extractor

# Each shape with the frames of one timed stream on a GPU. The CPU takes an eighth as many.
_SIZES = {"640 × 480": ((480, 640), 400), "1080p": ((1080, 1920), 160), "24 megapixels": ((4000, 6000), 32)}
_DISTINCT, _TURNS = 4, 3

Stream = Callable[[Iterable[np.ndarray]], Iterable[tp.Features]]


def _views(shape: tuple[int, int]) -> list[np.ndarray]:
    """Frames of a pan across the photo, which is mirrored to fill a larger shape."""
    scene = np.pad(frame(), [(0, side) for side in shape], mode="symmetric")
    return [scene[50 * n :, 50 * n :][: shape[0], : shape[1]].copy() for n in range(_DISTINCT)]


def _seconds(stream: Stream, views: list[np.ndarray], count: int) -> float:
    start = time.perf_counter()
    assert sum(1 for _ in stream(islice(cycle(views), count))) == count
    return time.perf_counter() - start


def _rates(extractor: Extractor, views: list[np.ndarray], count: int, device: str) -> str:
    def many(images: Iterable[np.ndarray]) -> Iterable[tp.Features]:
        return extractor.extract_many(images, device=device)

    def loop(images: Iterable[np.ndarray]) -> Iterable[tp.Features]:
        return (extractor.extract(image, device=device) for image in images)

    expected = list(loop(views))
    for found, wanted in zip(many(islice(cycle(views), count)), cycle(expected), strict=False):
        assert np.array_equal(found.xy, wanted.xy) and np.array_equal(found.descriptors, wanted.descriptors)
    ours, plain = (
        count / np.median([_seconds(stream, views, count) for _ in range(_TURNS)]) for stream in (many, loop)
    )
    features = np.mean([len(one) for one in expected])
    return f"{features:5,.0f} features: {ours:7,.1f}, a loop {plain:7,.1f}: {ours / plain:.2f}x"


def _video(device: str) -> Iterator[str]:
    for size, (shape, count) in _SIZES.items():
        views = _views(shape)
        for extractor in (tp.SIFT(), tp.ORB()):
            rates = _rates(extractor, views, count // 8 if device == "cpu" else count, device)
            yield f"{size:13} {type(extractor).__name__:4} {rates}"


ROWS = [Report("video", "frames a second through extract_many, from NumPy to NumPy", _video)]
