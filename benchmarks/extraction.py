"""Extraction from the photo, and its comparison with OpenCV's."""

from collections.abc import Callable, Container
from functools import cache, partial
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, Place, data_path
from tiepoint.devices.call import to_host
from tiepoint.features.extractor import Extractor


def frame(view: str = "a") -> np.ndarray:
    """The 1080p photo, or with "b" the next view of its scene."""
    return tp.read_image(data_path(f"frames/{view}_1080p.png"))


@cache
def _on_cpu(extractor: Extractor, view: str) -> tp.Features:
    """The photo's features, which every device must give."""
    return extractor.extract(frame(view), device="cpu")


def extraction(
    extractor: Extractor, counts: Container[int], device: str, place: Place, view: str = "a"
) -> Case:
    """Extraction from the photo, which must give one of `counts` features, equal to the CPU's."""
    image, expected = place(frame(view)), _on_cpu(extractor, view)

    def check(features: tp.Features) -> None:
        assert len(features) in counts
        assert np.array_equal(to_host(features.xy), expected.xy)
        assert np.array_equal(to_host(features.descriptors), expected.descriptors)

    return Case(lambda: extractor.extract(image, device=device), check)


def against_opencv(extractor: Extractor, peer: Any, check: Callable[..., None]) -> Case:
    """Extraction from the photo on the CPU, by both. `check` takes the features `ours` and `theirs`."""
    image = frame()
    return Case(
        lambda: extractor.extract(image, device="cpu"),
        partial(check, theirs=by_opencv(peer, image, extractor)),
        lambda: peer.detectAndCompute(image, None),
    )


def by_opencv(peer: Any, image: np.ndarray, like: Extractor) -> tp.Features:
    """What an extractor of OpenCV's finds, labelled as ours would be. `level` is OpenCV's `octave`."""
    keypoints, descriptors = peer.detectAndCompute(image, None)
    return tp.Features(
        [point.pt for point in keypoints],
        size=[point.size for point in keypoints],
        angle=[point.angle for point in keypoints],
        response=[point.response for point in keypoints],
        level=[point.octave for point in keypoints],
        descriptors=descriptors.astype(np.uint8),
        kind=like.kind,
        metric=like.metric,
    )


def differing_bits(a: tp.Features, b: tp.Features) -> np.ndarray:
    """The Hamming distance between the two descriptors of each row."""
    return np.unpackbits(a.descriptors ^ b.descriptors, axis=1).sum(axis=1)
