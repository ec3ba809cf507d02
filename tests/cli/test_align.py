import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile

from benchmarks.stacks import corner_error, rigid, view
from support import texture

SHAPE = (120, 150)
MOTIONS = [
    rigid(SHAPE, degrees, shift) for degrees, shift in [(0, (0, 0)), (2, (5.5, -3.2)), (-1, (-4, 6.7))]
]
INNER = np.s_[12:-12, 12:-12]


def views(noise=2):
    return np.array([view(texture(170, 200), SHAPE, one, seed, noise) for seed, one in enumerate(MOTIONS)])


def table():
    with Path("out/transforms.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def files():
    return {path.as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def test_a_16_bit_stack_is_aligned_at_its_depth(run):
    tifffile.imwrite("stack.tif", views().astype(np.uint16) * 200, photometric="minisblack")
    result = run("align", "stack.tif", "-o", "out", "--device", "cpu")
    assert (result.status, result.errors) == (0, []) and "Aligned 2 of 2 frames" in result.out
    assert [row["status"] for row in table()] == ["reference", "refined", "refined"]
    for row, motion in zip(table(), MOTIONS, strict=True):
        matrix = np.reshape([float(row[f"m{i}{j}"]) for i in range(3) for j in range(3)], (3, 3))
        assert corner_error(matrix, motion, SHAPE) < 0.03
    summary = [float(table()[1][name]) for name in ("dx_px", "dy_px", "angle_deg", "scale")]
    assert summary == pytest.approx([5.5, -3.2, 2, 1], abs=0.01)

    clean, frame, mean = views(0)[0], *map(tifffile.imread, ("out/aligned/0001_stack.tif", "out/mean.tif"))
    assert (frame.dtype, mean.dtype, frame[0, -1]) == (np.uint16, np.float32, 0)
    assert (frame / 200 - clean)[INNER].std() < 2
    assert (mean / 200 - clean)[INNER].std() < 1.3
    assert np.abs(mean / 200 - clean).max() < 12  # no frame darkens the border that it does not cover


def test_colour_is_kept_and_a_frame_without_a_fit_is_left_out(run):
    for name, image in zip(("f0", "f1", "f3"), views(), strict=True):
        tifffile.imwrite(f"{name}.tif", np.dstack([image, image // 2, image // 4]))
    tifffile.imwrite("f2.tif", np.zeros(SHAPE, np.uint8))
    result = run(
        "align", "f0.tif", *Path().glob("f?.tif"), "-o", "out", "--max-features", 1, "--device", "cpu"
    )
    assert (result.status, result.errors) == (0, ["Nothing fits f2.tif, which is left out"])
    assert [row["status"] for row in table()] == ["reference", "correlated", "no fit", "correlated"]
    assert set(table()[2].values()) == {"2", "no fit", ""}
    assert {path.name for path in Path("out/aligned").iterdir()} == {
        "0000_f0.tif",
        "0001_f1.tif",
        "0003_f3.tif",
    }
    difference = tifffile.imread("out/aligned/0003_f3.tif") - 1.0 * tifffile.imread("f0.tif")
    assert np.abs(difference[INNER]).mean() < 2


def test_only_a_whole_run_replaces_results_and_only_its_own(run):
    assert run("align", "a.png", "b.png", "-o", "out", "--model", "translation").status == 0
    Path("out/aligned/notes.txt").write_text("mine")
    Path("z.png").write_text("no image")
    before = files()
    for frames, status, message in [
        (["other.png"], 1, "no frame fits"),
        (["b.png", "z.png"], 2, "z.png"),
        (["out/aligned"], 2, "overwrite the input"),
    ]:
        result = run("align", "a.png", *frames, "-o", "out", "--model", "translation")
        assert result.status == status and message in result.errors[-1] and files() == before
    assert run("align", "a.png", "b.png", "-o", "out", "--no-keep-frames").status == 0
    assert set(before) - set(files()) == {"out/aligned/0000_a.tif", "out/aligned/0001_b.tif"}
    Path("out/transforms.csv").write_text("another program's")
    assert "not tiepoint's" in run("align", "a.png", "b.png", "-o", "out").errors[0]


def test_a_model_that_is_too_simple_is_reported(run):
    zoomed = view(texture(170, 200), SHAPE, np.diag([1.06, 1.06, 1]), 1)
    tifffile.imwrite("stack.tif", np.array([views()[0], zoomed]), photometric="minisblack")
    result = run("align", "stack.tif", "-o", "out", "--device", "cpu")
    assert table()[1]["status"] == "features" and "--model" in result.errors[0]
    assert run("align", "stack.tif", "-o", "out", "--model", "similarity", "--device", "cpu").errors == []
    assert float(table()[1]["scale"]) == pytest.approx(1.06, abs=0.001)


def test_the_mask_chooses_what_to_follow(run):
    images, shown = views(), np.indices(SHAPE)[1] >= 90
    images[:, ~shown] = texture(*SHAPE, 1)[~shown]
    tifffile.imwrite("stack.tif", images[:2], photometric="minisblack")
    tifffile.imwrite("mask.tif", np.uint8(255 * shown))
    assert run("align", "stack.tif", "-o", "out", "--mask", "mask.tif", "--device", "cpu").status == 0
    assert float(table()[1]["dx_px"]) == pytest.approx(5.5, abs=0.05)
