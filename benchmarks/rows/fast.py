"""FAST: speed."""

from functools import partial

import numpy as np

import tiepoint as tp
from benchmarks import extraction, gpu_peers
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, cpu_target, data_path
from tiepoint.devices.call import to_host


def prepare(device: str = "cpu", place: Place = np.asarray, photo: str = "") -> Case:
    import cv2

    frame = cv2.imread(str(data_path(photo)), cv2.IMREAD_GRAYSCALE) if photo else extraction.frame()
    fast, image, peer = tp.FAST(), place(frame), cv2.FastFeatureDetector_create(20)
    expected = sorted([*point.pt, point.response] for point in peer.detect(frame))

    def check(corners: tp.Features) -> None:
        assert sorted(np.c_[to_host(corners.xy), to_host(corners.response)].tolist()) == expected

    return Case(
        lambda: fast.extract(image, device=device),
        check,
        (lambda: peer.detect(frame)) if device == "cpu" else None,
    )


OPENCV = Peer("OpenCV OpenCL", 0.61, lambda: gpu_peers.opencv_fast(extraction.frame(), 20), "opencl")
ROWS = [
    GpuRow("G5", "FAST-9, threshold 20, suppressed", 0.07, [OPENCV], prepare),
    CpuRow("C4", "FAST-9, threshold 20, suppressed", cpu_target(5, 3), "OpenCV", prepare),
    CpuRow(
        "C4R",
        "FAST as C4, on a photo rich in corners",
        cpu_target(5, 3),
        "OpenCV",
        partial(prepare, photo="sfm/sceaux/100_7110.JPG"),
    ),
]
