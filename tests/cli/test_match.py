import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from benchmarks.rows.startup import MAKE_PAIR, check_example

OUTPUTS = {"result.json", "matches.csv", "matches.png", "overlay.png"}


def outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_it_writes_what_register_finds(run, device):
    done = run(
        "match", "a.png", "b.png", "-o", "out", "--device", device, "--max-features", 300, "--ratio", 0.7
    )
    assert (done.status, done.errors, set(outputs())) == (0, [], OUTPUTS)
    expected = tp.register("a.png", "b.png", features=tp.SIFT(max_features=300), ratio=0.7, device=device)
    matches, fit, result = expected.matches, expected.fit, json.loads(outputs()["result.json"])
    assert result["matrix"] == fit.matrix.tolist()
    assert (result["matches"], result["inliers"]) == (len(matches), fit.inliers.sum())
    assert result["device"].startswith(device) and result["settings"]["max_features"] == 300
    table = np.loadtxt("out/matches.csv", np.float32, delimiter=",", skiprows=1)
    columns = [matches.xy_a, matches.xy_b, matches.distance, matches.ratio, fit.inliers]
    np.testing.assert_array_equal(table, np.column_stack(columns))
    with Image.open("out/overlay.png") as overlay:
        assert np.ptp(np.asarray(overlay), axis=2).mean() < 0.05


@pytest.mark.parametrize(
    ("model", "threshold", "picture"),
    [("affine", 3, "overlay.png"), ("similarity", 3, "overlay.png"), ("fundamental", 1, "epipolar.png")],
)
def test_each_model_has_its_threshold_and_its_picture(run, model, threshold, picture):
    run("match", "a.png", "b.png", "-o", "out")
    done = run("match", "a.png", "b.png", "-o", "out", "--model", model)
    assert (done.status, set(outputs())) == (0, OUTPUTS - {"overlay.png"} | {picture})
    result = json.loads(outputs()["result.json"])
    assert result["matrix"] == tp.register("a.png", "b.png", model=model).fit.matrix.tolist()
    assert (result["settings"]["model"], result["settings"]["threshold"]) == (model, threshold)


def test_without_a_fit_the_matches_are_kept_and_nothing_older(run):
    run("match", "a.png", "b.png", "-o", "out")
    earlier = outputs()
    done = run("match", "a.png", "other.png", "-o", "out", "--ratio", 0.95, "--max-features", 300)
    assert done.status == 1 and len(done.errors) == 1 and "no homography" in done.errors[0]
    assert set(outputs()) == OUTPUTS - {"overlay.png"} and not outputs().items() & earlier.items()
    result = json.loads(outputs()["result.json"])
    assert (result["matrix"], result["inliers"]) == (None, 0) and result["error"] in done.errors[0]
    assert result["matches"] == len(outputs()["matches.csv"].splitlines()) - 1 > 0


def test_without_a_folder_it_prints_the_result_and_writes_nothing(run):
    before = set(Path().rglob("*"))
    done, unrelated = run("match", "a.png", "b.png"), run("match", "a.png", "other.png", "--effort", "fast")
    assert (done.status, done.errors) == (0, [])
    printed = np.loadtxt(done.out.splitlines()[-3:])
    np.testing.assert_allclose(printed, tp.register("a.png", "b.png").fit.matrix, rtol=1e-6)
    assert unrelated.status == 1 and re.fullmatch(r"tiepoint: no homography: [^.]*", *unrelated.errors)
    assert set(Path().rglob("*")) == before


def test_it_says_what_it_took(run):
    done = run("match", "a.png", "b.png", "-o", "out", "--effort", "thorough", "--max-features", 200)
    result = json.loads(outputs()["result.json"])
    assert result["steps"] == ["plain", "tilts to 8", "rectified"] and ", ".join(result["steps"]) in done.out
    assert run("match", "a.png", "b.png", "--effort", "fast", "--min-inliers", 9999).status == 1


def test_it_refines_as_register_does(run):
    assert run("match", "a.png", "b.png", "-o", "out", "--refine", "--max-features", 200).status == 0
    fit = tp.register("a.png", "b.png", features=tp.SIFT(max_features=200), refine=True).fit
    result = json.loads(outputs()["result.json"])
    assert (result["matrix"], result["steps"]) == (fit.matrix.tolist(), ["plain", "refined"])


def test_a_blank_image_has_no_fit(run):
    Image.new("L", (1, 1)).save("blank.png")
    done = run("match", "blank.png", "a.png", "-o", "out")
    assert done.status == 1 and "0 matches" in done.errors[0]


def test_an_input_is_never_overwritten(run):
    Path("out").mkdir()
    shutil.copy("b.png", "out/overlay.png")
    Path("link.png").symlink_to("out/overlay.png")
    for name in ("out/../out/overlay.png", "link.png"):
        done = run("match", "a.png", name, "-o", "out")
        assert done.status == 2 and "overwrite" in done.errors[0]
    assert outputs() == {"overlay.png": Path("b.png").read_bytes()}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("a.png absent.png -o out", "absent.png"),
        ("a.png text.png -o out", "text.png"),
        ("a.png nan.tif -o out", "nan.tif"),
        ("a.png b.png -o a.png", "cannot make the folder a.png"),
        ("a.png", "image_b"),
        ("a.png b.png -o out --ration 1", "--ration"),
        ("a.png b.png -o out --model essential", "--model"),
        ("a.png b.png -o out --effort hard", "--effort"),
        ("a.png b.png -o out --min-inliers 2", "--min-inliers"),
        ("a.png b.png -o out --ratio 8", "--ratio"),
        ("a.png b.png -o out --threshold nan", "--threshold"),
        ("a.png b.png -o out --max-features many", "--max-features"),
        ("a.png b.png -o out --max-features -1", "max_features"),
        ("a.png b.png -o out --device gpu", "'gpu'"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, arguments, reason):
    Path("text.png").write_text("not a picture")
    Image.new("F", (64, 64), np.nan).save("nan.tif")
    done = run("match", *arguments.split())
    assert done.status == 2 and len(done.errors) == 1 and reason in done.errors[0]
    assert not list(Path().glob("out/*"))


def test_the_example_recovers_its_truth_and_a_second_run_loads_nothing_slow(tmp_path):
    subprocess.run([sys.executable, MAKE_PAIR, tmp_path], check=True)
    command = [sys.executable, "-X", "importtime", "-m", "tiepoint", "match", "a.png", "b.png", "-o", "."]
    for _ in range(2):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not re.search("Compiling|matplotlib|scipy.linalg", done.stderr)
    check_example(tmp_path)
