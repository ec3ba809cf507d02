"""The GPU rows' work as others do it. Inputs are on the card already, and each gives a call to time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import SkippedError

Call = Callable[[], Any]

# torch stores every distance, so it takes this many queries at a time.
_DESCRIPTOR_BLOCK, _POSE_BLOCK = 8192, 256


def _opencv() -> Any:
    import cv2

    if not cv2.ocl.useOpenCL():
        raise SkippedError("OpenCV has no OpenCL device")
    return cv2


def opencv_orb(image: Any, count: int) -> Call:
    cv2 = _opencv()
    orb, on_card = cv2.ORB_create(count), cv2.UMat(image)
    return lambda: orb.detectAndCompute(on_card, None)[1].get()


def opencv_fast(image: Any, threshold: int) -> Call:
    cv2 = _opencv()
    fast, on_card = cv2.FastFeatureDetector_create(threshold), cv2.UMat(image)
    return lambda: fast.detect(on_card)


def opencv_top_two(query: Any, train: Any, metric: str) -> Call:
    """Its OpenCL matcher takes only floats. Given bits in a UMat, it matches them on the CPU."""
    cv2 = _opencv()
    norm, dtype = (cv2.NORM_HAMMING, np.uint8) if metric == "hamming" else (cv2.NORM_L2, np.float32)
    matcher, on_card = cv2.BFMatcher(norm), [cv2.UMat(rows.astype(dtype)) for rows in (query, train)]
    return lambda: matcher.knnMatch(*on_card, k=2)


def _torch(dtype: str, *arrays: Any) -> tuple[Any, ...]:
    """torch, and the arrays on the card."""
    import torch

    return torch, *(torch.tensor(array, device="cuda").to(getattr(torch, dtype)) for array in arrays)


def torch_matmul(query: Any, train: Any) -> Call:
    """In float16, and so not exact."""
    torch, query, train = _torch("float16", query / 512, train / 512)

    def run() -> None:
        norms = (train * train).sum(1)
        for block in query.split(_DESCRIPTOR_BLOCK):
            torch.addmm(norms, block, train.T, alpha=-2).topk(2, largest=False)
        torch.cuda.synchronize()

    return run


def torch_cdist(query: Any, train: Any) -> Call:
    torch, query, train = _torch("float32", query, train)
    return lambda: (torch.cdist(query, train).topk(2, largest=False), torch.cuda.synchronize())


def torch_poses(poses: Any, queries: Any, k: int) -> Call:
    torch, poses, queries = _torch("float32", poses, queries)

    def run() -> None:
        for block in queries.split(_POSE_BLOCK):
            cosines = (block[:, 3:] @ poses[:, 3:].T).abs_().clamp_(max=1)
            torch.cdist(block[:, :3], poses[:, :3]).add_(cosines.acos_(), alpha=2).topk(k, largest=False)
        torch.cuda.synchronize()

    return run
