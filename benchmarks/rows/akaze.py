"""AKAZE: speed, quality, and agreement with OpenCV."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks.extraction import against_opencv, by_opencv, differing_bits, extraction
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, SkippedError, cpu_target, data_path
from benchmarks.oxford import SCENES, Extract, quality_lines

# It gives about 6,500 points on the frame, here and in OpenCV.
THRESHOLD = 0.0003


def opencv(**options: Any) -> Any:
    import cv2

    if not hasattr(cv2, "xfeatures2d"):
        raise SkippedError("needs opencv-contrib-python-headless")
    return cv2.xfeatures2d.AKAZE_create(**options)


def on_gpu(device: str, place: Place) -> Case:
    return extraction(tp.AKAZE(threshold=THRESHOLD), range(6401, 6600), device, place)


def on_cpu() -> Case:
    def check(ours: tp.Features, theirs: tp.Features) -> None:
        matches = tp.match(ours, theirs, device="cpu")
        assert abs(len(ours) - len(theirs)) < 0.02 * len(theirs)
        assert (np.linalg.norm(matches.xy_a - matches.xy_b, axis=1) < 0.1).sum() > 0.95 * len(theirs)

    return against_opencv(tp.AKAZE(threshold=THRESHOLD), opencv(threshold=THRESHOLD), check)


def quality(device: str) -> Iterator[str]:
    def ours(**options: Any) -> Extract:
        return lambda image: tp.AKAZE(max_features=4096, **options).extract(image, device=device)

    def theirs(**options: Any) -> Extract:
        def extract(image: np.ndarray) -> tp.Features:
            features = by_opencv(opencv(**options), image, tp.AKAZE())
            return features[np.argsort(-features.response)[:4096]]

        return extract

    extractors = {
        "AKAZE()": ours(),
        "AKAZE(threshold=0.001)": ours(threshold=0.001),
        "OpenCV": theirs(),
        "OpenCV at our threshold": theirs(threshold=tp.AKAZE().threshold),
    }
    yield from quality_lines(extractors, device)


def agreement(device: str) -> Iterator[str]:
    images = [tp.read_image(data_path(f"oxford/{scene}/img{n}.png")) for scene in SCENES for n in range(1, 7)]
    for upright in (False, True):
        akaze, peer, differing = tp.AKAZE(upright=upright), opencv(descriptor_type=4 if upright else 5), []
        for image in images:
            theirs = by_opencv(peer, image, akaze)
            differing.append(differing_bits(akaze.describe(image, theirs, device=device), theirs))
        bits = np.concatenate(differing)
        yield f"{akaze.kind}: {bits.mean():.3f} of 486 bits differ; {(bits == 0).mean():.1%} of rows equal"


ROWS = [
    GpuRow(
        "G4", "AKAZE, about 6,500 features", 0.50, [Peer("OpenCV 4.10 OpenCL", 361, kind="opencl")], on_gpu
    ),
    CpuRow("C3", "AKAZE, about 6,500", cpu_target(5, 4), "OpenCV", on_cpu),
    Report("akaze-quality", "matches within 3 px on the 20 Oxford pairs, 4,096 features", quality),
    Report("akaze-opencv", "M-LDB at OpenCV's keypoints on the 24 Oxford images", agreement),
]
