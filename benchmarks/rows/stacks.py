"""`register_many` beside OpenCV's ECC, on frames with known motion."""

from collections.abc import Iterator

import numpy as np

import tiepoint as tp
from benchmarks.harness import Report, data_path, median_ms, verdict
from benchmarks.stacks import by_ecc, corner_error, faint, rigid, view

_SHAPE, _FRAMES = (512, 640), 8


def _lines(device: str) -> Iterator[str]:
    photo = tp.read_image(data_path("frames/a_1080p.png"))[220:860, 580:1340]
    for name, scene, target in ("a photo", photo, 0.02), ("blurred and faint", faint(photo), 0.3):
        yield f"{name}: {_compared(scene, target, device)}"


def _compared(scene: np.ndarray, target: float, device: str) -> str:
    random = np.random.default_rng(0)
    truths = [rigid(_SHAPE, random.uniform(-3, 3), random.uniform(-15, 15, 2)) for _ in range(_FRAMES)]
    reference, *frames = (view(scene, _SHAPE, one, seed) for seed, one in enumerate([np.eye(3), *truths]))

    def ours() -> list[np.ndarray | None]:
        return [found and found.fit.matrix for found in tp.register_many(reference, frames, device=device)]

    def peer() -> list[np.ndarray | None]:
        return [by_ecc(reference, frame) for frame in frames]

    errors = [
        [
            np.inf if one is None else corner_error(one, truth, _SHAPE)
            for one, truth in zip(run(), truths, strict=True)
        ]
        for run in (ours, peer)
    ]
    figures = [
        f"mean {np.mean(own):.3f} px, worst {max(own):.3f}, {ms / _FRAMES:.0f} ms a frame"
        for own, ms in zip(errors, median_ms(ours, peer, turns=1), strict=True)
    ]
    return f"{figures[0]} (ECC: {figures[1]}); target {target} px {verdict(max(errors[0]) <= target)}"


ROWS = [Report("stacks", "rigid frames of 640 × 512 with noise of 2: the worst corner's error", _lines)]
