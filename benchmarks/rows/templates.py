"""One template against every window of a photo."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, CpuRow, Report, checked_ms, data_path
from tiepoint.compat import cv2 as compat


def _template_and_image(side: int, colour: bool = False) -> tuple[Any, Any]:
    image = tp.read_image(data_path("sfm/sceaux/100_7100.JPG"), color=colour)[:1000, 200:1200].copy()
    return image[300 : 300 + side, 300 : 300 + side].copy(), image


def _by_size(device: str) -> Iterator[str]:
    """The second and third sides lie just below and above that at which a GPU turns to FFTs."""
    for side in (16, 32, 33, 64, 256):
        ours = partial(tp.normxcorr, *_template_and_image(side))
        check = partial(np.testing.assert_allclose, desired=ours(device="cpu"), atol=1e-4)
        yield f"{side}²: {checked_ms(Case(partial(ours, device=device), check))[0]:.2f} ms"


def _against_opencv(side: int, colour: bool) -> Case:
    import cv2

    template, image = _template_and_image(side, colour)
    arguments = image, template, cv2.TM_CCOEFF_NORMED
    peer, ours = partial(cv2.matchTemplate, *arguments), partial(tp.normxcorr, template, image, device="cpu")
    # The tolerance is for OpenCV's float32.
    check = partial(np.testing.assert_allclose, desired=peer(), atol=2e-3)
    return Case(partial(_on_cpu, compat.matchTemplate, *arguments) if colour else ours, check, peer)


def _on_cpu(function: Callable[..., Any], *arguments: Any) -> Any:
    with mock.patch.dict(os.environ, TIEPOINT_DEVICE="cpu"):
        return function(*arguments)


ROWS = [
    CpuRow("C13", "normxcorr, 64² in 1,000²", 1.5, "matchTemplate", partial(_against_opencv, 64, False)),
    CpuRow("C13L", "normxcorr, 256² in 1,000²", 1, "matchTemplate", partial(_against_opencv, 256, False)),
    CpuRow(
        "C13C",
        "compat.cv2's matchTemplate, 64² in 1,000², in colour",
        1,
        "OpenCV",
        partial(_against_opencv, 64, True),
    ),
    Report("template-sizes", "normxcorr in 1,000², by the template's size", _by_size),
]
