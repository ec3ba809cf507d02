"""ORB: speed, quality and agreement with OpenCV."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tiepoint as tp
from benchmarks import gpu_peers
from benchmarks.extraction import against_opencv, by_opencv, differing_bits, extraction, frame
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, cpu_target, data_path
from benchmarks.oxford import quality_lines

COUNT = 8192


def on_gpu(device: str, place: Place) -> Case:
    return extraction(tp.ORB(), [COUNT], device, place)


def among_many_corners(device: str, place: Place) -> Case:
    return extraction(tp.ORB(threshold=7), [COUNT], device, place, view="b")


def on_cpu() -> Case:
    import cv2

    def check(ours: tp.Features, theirs: tp.Features) -> None:
        assert len(ours) == COUNT == len(theirs)
        assert len(tp.match(ours, theirs, max_distance=2, device="cpu")) > 0.95 * COUNT

    return against_opencv(tp.ORB(), cv2.ORB_create(COUNT), check)


def quality(device: str) -> Iterator[str]:
    import cv2

    extractors = {
        "ORB()": partial(tp.ORB(max_features=4096).extract, device=device),
        'ORB(ranking="fast")': partial(tp.ORB(max_features=4096, ranking="fast").extract, device=device),
        "OpenCV": partial(by_opencv, cv2.ORB_create(4096), like=tp.ORB()),
    }
    yield from quality_lines(extractors, device)


def agreement(device: str) -> Iterator[str]:
    import cv2

    images = [frame(), *map(tp.read_image, sorted(data_path("oxford").glob("*/img1.png")))]
    for wta_k in (2, 3, 4):
        orb, peer, bits = tp.ORB(wta_k=wta_k), cv2.ORB_create(COUNT, WTA_K=wta_k), []
        for image in images:
            theirs = by_opencv(peer, image, orb)
            bits += differing_bits(orb.describe(image, theirs, device=device), theirs).tolist()
        yield f"wta_k={wta_k}: mean {np.mean(bits):.4f}, at most {max(bits)}, over {len(bits):,} points"


OPENCV = Peer("OpenCV OpenCL", 27, lambda: gpu_peers.opencv_orb(frame(), COUNT), "opencl")
ROWS = [
    GpuRow("G3", "ORB, 8,192 features", 0.16, [OPENCV], on_gpu),
    GpuRow("G3R", "ORB, 8,192 features of the many corners at threshold 7", 0.16, [], among_many_corners),
    CpuRow("C2", "ORB, 8,192 features", cpu_target(4, 3), "OpenCV", on_cpu),
    Report("orb-quality", "matches within 3 px on the 20 Oxford pairs, 4,096 features", quality),
    Report("orb-agreement", "bits of 256 that differ from OpenCV's, given its keypoints", agreement),
]
