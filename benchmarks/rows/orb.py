"""ORB: speed, quality and agreement with OpenCV."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tiepoint as tp
from benchmarks import gpu_peers
from benchmarks.extraction import extraction, frame
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, data_path
from benchmarks.oxford import from_opencv, match_quality

COUNT = 8192


def on_gpu(device: str, place: Place) -> Case:
    return extraction(tp.ORB(), [COUNT], device, place)


def on_cpu() -> Case:
    import cv2

    orb, image, peer = tp.ORB(), frame(), cv2.ORB_create(COUNT)
    theirs = from_opencv(*peer.detectAndCompute(image, None), orb.kind, orb.metric)

    def check(features: tp.Features) -> None:
        assert len(features) == COUNT == len(theirs)
        assert len(tp.match(features, theirs, max_distance=2, device="cpu")) > 0.95 * COUNT

    return Case(lambda: orb.extract(image, device="cpu"), check, lambda: peer.detectAndCompute(image, None))


def quality(device: str) -> Iterator[str]:
    import cv2

    extractors = {
        "ORB()": partial(tp.ORB(max_features=4096).extract, device=device),
        'ORB(ranking="fast")': partial(tp.ORB(max_features=4096, ranking="fast").extract, device=device),
        "OpenCV": lambda image: from_opencv(
            *cv2.ORB_create(4096).detectAndCompute(image, None), "orb", "hamming"
        ),
    }
    for name, extract in extractors.items():
        right, precision = match_quality(data_path("oxford"), extract, device)
        yield f"{name}: {right:,} right, {precision:.3f} of all"


def agreement(device: str) -> Iterator[str]:
    import cv2

    images = [frame(), *map(tp.read_image, sorted(data_path("oxford").glob("*/img1.png")))]
    for wta_k in (2, 3, 4):
        orb, peer, bits = tp.ORB(wta_k=wta_k), cv2.ORB_create(COUNT, WTA_K=wta_k), []
        for image in images:
            theirs = from_opencv(*peer.detectAndCompute(image, None), orb.kind, orb.metric)
            ours = orb.describe(image, theirs, device=device)
            bits += np.unpackbits(ours.descriptors ^ theirs.descriptors, axis=1).sum(axis=1).tolist()
        yield f"wta_k={wta_k}: mean {np.mean(bits):.4f}, at most {max(bits)}, over {len(bits):,} points"


OPENCV = Peer("OpenCV OpenCL", 27, lambda: gpu_peers.opencv_orb(frame(), COUNT), "opencl")
ROWS = [
    GpuRow("G3", "ORB, 8,192 features", 0.30, [OPENCV], on_gpu),
    CpuRow("C2", "ORB, 8,192 features", 2.5, "OpenCV", on_cpu),
    Report("orb-quality", "matches within 3 px on the 20 Oxford pairs, 4,096 features", quality),
    Report("orb-agreement", "bits of 256 that differ from OpenCV's, given its keypoints", agreement),
]
