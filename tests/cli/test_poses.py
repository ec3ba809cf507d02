from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from support import data_path


@pytest.fixture(autouse=True)
def laps(run):
    """Two laps of a circle, of 20 poses and 20 s each, the second 0.125 higher."""
    time = np.arange(40)
    half = np.pi * time / 20
    columns = [time, 10 * np.cos(2 * half), 10 * np.sin(2 * half), time // 20 / 8, 0 * time, 0 * time]
    rows = np.column_stack([*columns, np.sin(half), np.cos(half)])
    for name, chosen in {"laps.txt": rows, "backwards.txt": rows[::-1], "first.txt": rows[:20]}.items():
        np.savetxt(name, chosen)
    Path("kitti.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")


def links():
    return np.genfromtxt("out/links.csv", delimiter=",", names=True)


def test_loops(run, device):
    assert run("poses", "laps.txt", "-o", "out", "--device", device).out.startswith("20 of 40 poses")
    expected = [(20 + at, at, 0.125, 0.125, 0, (20 + at) * 1e9, at * 1e9) for at in range(20)]
    np.testing.assert_allclose(links().tolist(), expected, atol=1e-6)
    assert Image.open("out/trajectory.png").size == (1200, 1200)


def test_earlier_is_by_time_and_not_by_row(run):
    run("poses", "backwards.txt", "-o", "out", "--min-seconds", 20, "-k", 3)
    assert links()[["pose_a", "pose_b"]].tolist() == [(at, at + 20) for at in range(20)]


@pytest.mark.parametrize("option", [("--min-seconds", 20.5), ("--min-frames", 21), ("--radius", 0.12)])
def test_no_loops(run, option):
    result = run("poses", "laps.txt", "-o", "out", *option)
    assert (result.status, result.out[:7]) == (0, "0 of 40")
    assert len(Path("out/links.csv").read_text().splitlines()) == 1


def test_nearest_in_a_second_file(run):
    assert run("poses", "laps.txt", "first.txt", "-o", "out", "--metric", "pseudo").status == 0
    assert links()["pose_b"].tolist() == 2 * list(range(20))
    np.testing.assert_allclose(links()["distance"], np.repeat([0, 0.125**2], 20), atol=1e-12)


def test_the_revisited_streets_of_kitti_00(run):
    path = data_path("poses/kitti_00_poses.txt")
    assert run("poses", path, "-o", "out").status == 0
    positions = np.loadtxt(path)[:, 3::4]
    gaps = np.where(np.tri(len(positions), k=-100, dtype=bool), cdist(positions, positions), np.inf).min(1)
    linked = np.isin(np.arange(len(gaps)), links()["pose_a"])
    assert linked[gaps < 4].all() and not linked[gaps > 8].any()
    assert linked[[1600, 2450, 3500, 3800, 4500]].all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.txt"], "cannot read none.txt"),
        (["a.png"], "not UTF-8 text"),
        (["laps.txt", "--radius", -1], "--radius"),
        (["laps.txt", "--min-frames", 0], "--min-frames"),
        (["laps.txt", "--min-frames", 1, "--min-seconds", 1], "not both"),
        (["laps.txt", "--other-format", "tum"], "for a second file"),
        (["kitti.txt", "--min-seconds", 1], "has no times"),
        (["laps.txt", "first.txt", "--min-frames", 1], "for loops in one file"),
    ],
)
def test_bad_input(run, arguments, message):
    result = run("poses", *arguments, "-o", "out")
    assert result.status == 2 and message in result.errors[0] and not Path("out").exists()


def test_an_input_is_not_overwritten(run):
    Path("laps.txt").rename("links.csv")
    assert "overwrite" in run("poses", "links.csv", "-o", ".").errors[0]
