"""What the extractors' rows share."""

from collections.abc import Container
from functools import cache

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, Place, data_path
from tiepoint.devices.call import to_host
from tiepoint.features.extractor import Extractor


def frame() -> np.ndarray:
    """The 1080p photo."""
    return tp.read_image(data_path("frames/a_1080p.png"))


@cache
def on_cpu(extractor: Extractor) -> tp.Features:
    """The photo's features, which every device must give."""
    return extractor.extract(frame(), device="cpu")


def extraction(extractor: Extractor, counts: Container[int], device: str, place: Place) -> Case:
    """Extraction from the photo, which must give one of `counts` features, equal to the CPU's."""
    image, expected = place(frame()), on_cpu(extractor)

    def check(features: tp.Features) -> None:
        assert len(features) in counts
        assert np.array_equal(to_host(features.xy), expected.xy)
        assert np.array_equal(to_host(features.descriptors), expected.descriptors)

    return Case(lambda: extractor.extract(image, device=device), check)
