"""The scripts in examples/opencv run whole under either import, and agree."""

import sys

import cv2
import numpy as np
import pytest

from benchmarks.rows.opencv import OURS, THEIRS, check_epipolar, check_matches, check_outline, run_script
from support import texture

pytestmark = pytest.mark.usefixtures("on_device")

SCENE = np.dstack([texture(360, 480, seed) for seed in range(3)])
OUTLINE = np.float32([[90, 60], [350, 90], [330, 280], [70, 250]])


@pytest.fixture
def run_both(tmp_path, monkeypatch):
    def run(script, first, second, *results):
        paths = [str(tmp_path / name) for name in ("a.png", "b.png", "out.png")]
        cv2.imwrite(paths[0], first)
        cv2.imwrite(paths[1], second)
        monkeypatch.setattr(sys, "argv", [script, *paths])
        for line in (OURS, THEIRS):
            names = run_script(script, line, "__main__")
            assert names["cv2"].__name__ == {OURS: "tiepoint.compat.cv2", THEIRS: "cv2"}[line]
            (tmp_path / "out.png").unlink()
            yield [names[name] for name in results]

    return run


def test_feature_matching(run_both):
    turned = cv2.warpAffine(SCENE, cv2.getRotationMatrix2D((240, 180), 20, 1.1), (480, 360))
    check_matches(*run_both("feature_matching", SCENE, turned, "kp1", "kp2", "matches"))


def test_find_object(run_both):
    corners = np.float32([[0, 0], [259, 0], [259, 199], [0, 199]])
    poster = cv2.warpPerspective(SCENE, cv2.getPerspectiveTransform(OUTLINE, corners), (260, 200))
    ours, theirs = run_both("find_object", poster, SCENE, "outline", "inliers")
    check_outline(ours, theirs)
    np.testing.assert_allclose(ours[0][:, 0], OUTLINE, atol=0.3)


def test_epipolar_lines(run_both):
    y, x = np.mgrid[:360, :480].astype(np.float32)
    disparity = 15 + 8 * np.sin(x / 60) * np.cos(y / 50)
    right = cv2.remap(SCENE, x + disparity, y + 0.2 * disparity, cv2.INTER_CUBIC)
    check_epipolar(*run_both("epipolar_lines", SCENE, right, "F", "pts1", "pts2"))
