"""SIFT: speed, quality and memory."""

import gc
from collections.abc import Iterator
from functools import partial

import numpy as np

import tiepoint as tp
from benchmarks.extraction import against_opencv, by_opencv, extraction, frame
from benchmarks.harness import Case, CpuRow, GpuRow, Peer, Place, Report, cpu_target
from benchmarks.oxford import quality_lines
from tiepoint.devices.plans import cached_bytes

COUNT = 8192


def on_gpu(upsample: bool, device: str, place: Place) -> Case:
    return extraction(tp.SIFT(upsample=upsample), [COUNT], device, place)


def on_cpu() -> Case:
    import cv2

    # Both at the highest round threshold that gives the count, and with the same selection.
    sift = tp.SIFT(upsample=True, contrast_threshold=0.02, root=False, ranking="contrast")

    def check(ours: tp.Features, theirs: tp.Features) -> None:
        matches = tp.match(ours, theirs, device="cpu")
        assert len(ours) == COUNT <= len(theirs)
        assert (np.linalg.norm(matches.xy_a - matches.xy_b, axis=1) < 1).sum() > 0.75 * COUNT

    return against_opencv(sift, cv2.SIFT_create(COUNT, contrastThreshold=0.02), check)


def quality(device: str) -> Iterator[str]:
    import cv2

    extractors = {
        "SIFT()": partial(tp.SIFT(max_features=4096).extract, device=device),
        "SIFT(upsample=True)": partial(tp.SIFT(max_features=4096, upsample=True).extract, device=device),
        "OpenCV": partial(by_opencv, cv2.SIFT_create(4096), like=tp.SIFT(root=False)),
    }
    yield from quality_lines(extractors, device)


def memory(device: str) -> Iterator[str]:
    import psutil

    def in_use() -> str:
        gc.collect()
        figures = f"{psutil.Process().memory_info().rss / 1e6:.0f} MB resident"
        if device.startswith("cuda"):
            import cupy

            free, total = cupy.cuda.runtime.memGetInfo()
            figures += f", {(total - free) / 1e6:.0f} MB on the card"
        return figures

    image = frame()
    for upsample in (False, True):
        tp.release_memory()
        tp.SIFT(upsample=upsample).extract(image, device=device)
        yield f"1080p, upsample={upsample}: {cached_bytes() / 1e6:.0f} MB of buffers"
    tp.release_memory()
    for call, (height, width) in enumerate(np.random.default_rng(0).integers(200, 500, (1000, 2)), 1):
        tp.SIFT().extract(image[:height, :width], device=device)
        if call in (100, 1000):
            yield f"after {call} calls on changing shapes: {in_use()}"


ROWS = [
    GpuRow(
        "G1", "SIFT, 8,192 features", 0.22, [Peer("CudaSift, 6,493 points,", 0.44)], partial(on_gpu, False)
    ),
    GpuRow(
        "G2", "SIFT, 8,192, upsampled", 0.40, [Peer("CudaSift, 9,263 points,", 0.83)], partial(on_gpu, True)
    ),
    CpuRow("C1", "SIFT, upsampled, 8,192", cpu_target(7, 6), "OpenCV", on_cpu),
    Report("sift-quality", "matches within 3 px on the 20 Oxford pairs, 4,096 features", quality),
    Report("sift-memory", "SIFT's working memory", memory),
]
