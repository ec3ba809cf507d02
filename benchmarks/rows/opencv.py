"""The scripts of examples/opencv, under OpenCV's import and under ours."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import tiepoint as tp
from benchmarks.harness import Case, Report, checked_ms, data_path
from tiepoint.devices.threads import thread_count

EXAMPLES = Path(__file__).parents[2] / "examples" / "opencv"
OURS, THEIRS = "from tiepoint.compat import cv2", "import cv2"


def run_script(script: str, import_line: str, name: str = "example") -> dict[str, Any]:
    """The globals of a script that has run with the given import, as the module `name`."""
    path, names = EXAMPLES / f"{script}.py", {"__name__": name}
    before, after = path.read_text(encoding="utf-8").split(OURS)
    exec(compile(before + import_line + after, path, "exec"), names)
    return names


def check_matches(ours: Any, theirs: Any) -> None:
    """There are as many, and nine in ten of OpenCV's are ours within the bias of its coarse levels."""
    found, expected = (
        np.array([kp1[m.queryIdx].pt + kp2[m.trainIdx].pt for m in matches])
        for kp1, kp2, matches in (ours, theirs)
    )
    assert abs(len(found) / len(expected) - 1) < 0.1
    assert np.mean([np.abs(found - match).max(axis=1).min() < 2.5 for match in expected]) > 0.9


def check_outline(ours: Any, theirs: Any) -> None:
    """The corners agree within 2 px, with about as many inliers or more."""
    assert np.abs(ours[0] - theirs[0]).max() < 2
    assert ours[1] > 0.9 * theirs[1]


def check_epipolar(ours: Any, theirs: Any) -> None:
    """The inliers of each lie on the other's lines, and ours are about as many or more."""
    for (matrix, _, _), (_, left, right) in ((ours, theirs), (theirs, ours)):
        lines = left @ matrix[:, :2].T + matrix[:, 2]
        distances = np.abs((lines[:, :2] * right).sum(axis=1) + lines[:, 2]) / np.hypot(*lines[:, :2].T)
        assert np.median(distances) < 0.3
    assert len(ours[1]) > 0.9 * len(theirs[1])


_FRAMES = ("frames/a_1080p.png", "frames/b_1080p.png")
_SCRIPTS: list[tuple[str, str, tuple[str, str], Callable[[Any, Any], None]]] = [
    ("feature_matching", "match_features", _FRAMES, check_matches),
    ("find_object", "find_object", ("oxford/graf/img1.png", "oxford/graf/img2.png"), check_outline),
    ("epipolar_lines", "epipolar_geometry", _FRAMES, check_epipolar),
]


def _lines(device: str) -> Iterator[str]:
    import cv2

    cv2.setNumThreads(thread_count())
    for script, function, files, check in _SCRIPTS:
        images = [tp.read_image(data_path(file)) for file in files]
        ours, theirs = (partial(run_script(script, line)[function], *images) for line in (OURS, THEIRS))
        with mock.patch.dict(os.environ, TIEPOINT_DEVICE=device):
            our_ms, their_ms = checked_ms(Case(ours, partial(check, theirs=theirs()), theirs))
        assert their_ms is not None
        peer = f"OpenCV on {thread_count()} threads {their_ms:.1f} ms"
        yield f"{script}: {our_ms:.1f} ms, {peer}: {their_ms / our_ms:.1f}x"


ROWS = [
    Report("opencv", "scripts with one import changed: from grey images to results, objects included", _lines)
]
