import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from benchmarks.camera_poses import pose_error
from geometry.pose_scenes import FISHEYE, STEP, WIDE, room
from geometry.scenes import TURN
from tiepoint.cli.match_cameras import chosen_cameras


@pytest.fixture
def match(run):
    Image.fromarray(room(WIDE, False)).save("first.png")
    Image.fromarray(room(WIDE, True)).save("second.png")
    np.savetxt("K.txt", WIDE.matrix)
    np.savetxt("large.txt", WIDE.resized((2400, 3200)).matrix)
    return lambda *words: run("match", "first.png", *words, "-o", "out", "--device", "cpu")


def test_a_calibration_gives_the_pose(match):
    assert match("second.png", "--calibration", "K.txt").status == 0
    result = json.loads(Path("out/result.json").read_text())
    error = pose_error((np.array(result["rotation"]), result["translation"]), (TURN, STEP))
    assert error < min(result["uncertainty"], 1) and result["settings"]["model"] == "relative_pose"
    assert result["matrix"] == np.c_[result["rotation"], result["translation"]].tolist()
    assert Path("out/epipolar.png").exists()


def test_a_camera_that_did_not_move_gets_an_overlay(match):
    assert match("first.png", "--calibration", "K.txt").status == 0
    assert json.loads(Path("out/result.json").read_text())["translation"] == [0, 0, 0]
    assert Path("out/overlay.png").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--calibration large.txt", "another image size"),
        ("--calibration K.txt --model homography", "has no use for --calibration"),
        ("--model relative_pose", "needs --calibration"),
        ("--camera left", "give --calibration too"),
    ],
)
def test_options_that_do_not_go_together_are_named(match, words, message):
    done = match("second.png", *words.split())
    assert done.status == 2 and message in done.errors[0]


def test_the_cameras_of_a_calibration_are_chosen_by_name_or_by_what_is_left(tmp_path):
    def chosen(cameras, names, given=()):
        rig = tp.Rig(cameras, [np.eye(4)] * len(cameras), names=names)
        return chosen_cameras(rig, given, [tmp_path / "a.png", tmp_path / "b.png"])

    assert chosen([WIDE, FISHEYE], ()) == [0, 1]
    assert chosen([WIDE, FISHEYE], (), ["1"]) == [1, 1]
    assert chosen([WIDE] * 3, ()) == [0, 0]
    assert chosen([WIDE, FISHEYE, WIDE], ["c.png", "left/b.png", "a.png"]) == [2, 1]
    for given, message in [((), "say which"), (["9"], "not in the calibration"), (["0"] * 3, "once")]:
        with pytest.raises(tp.InputError, match=message):
            chosen([WIDE, FISHEYE, WIDE], (), given)
