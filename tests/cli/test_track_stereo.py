"""`tiepoint track` with a calibration."""

import csv
import signal
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import tiepoint as tp
from benchmarks.plates import converging_rig, on_plate, photographed, save_calibration, turn
from results import assert_same

SHAPE = (120, 170)
RIG = converging_rig(SHAPE, (0, 22), (-4, 0, 0, 0))
MOTIONS = [(turn(step, step) * [1 + step / 200, 1, 1], np.array([0.5, 0, -1]) * step) for step in range(4)]
LEFT = ("track", *(f"{number}_0.bmp" for number in range(4)), "--calibration", "cameras.json")
QUICK = ("-o", "out", "--device", "cpu", "--maps", "none", "--region", 20, 5, 125, 110)


@cache
def frame(view, number):
    return photographed(RIG, view, SHAPE, *MOTIONS[number], seed=number)


@pytest.fixture
def film(run):
    for view, number in np.ndindex(2, 4):
        Image.fromarray(frame(view, number)).save(f"{number}_{view}.bmp")
    save_calibration("cameras.json", RIG)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_two_cameras_give_shape_motion_strain_and_their_maps(run, film):
    gauges = "--extensometer", 45, 60, 120, 60, "--measure", "engineering"
    result = run(*LEFT, "--right", "*_1.bmp", *QUICK, *gauges, "--maps", "last", "--paraview")
    assert result.status == 0 and not result.errors and "Found the shape at 80 of 80 points" in result.out
    rows = list(csv.DictReader(Path("out/frame_0003.csv").read_text().splitlines()))
    table = np.array([[row[name] for name in ("x_px", "y_px", *"XYZUVW", "exx")] for row in rows], float)
    xyz, (linear, shift) = on_plate(RIG, 0, table[:, :2]), MOTIONS[3]
    assert_allclose(table[:, 2:5], xyz + RIG.poses[0, :, 3], atol=0.02)
    assert_allclose(table[:, 5:8], xyz @ linear.T + shift - xyz, atol=0.02)
    assert_allclose(table[:, 8], 0.015, atol=3e-4)
    history = np.genfromtxt("out/history.csv", delimiter=",", names=True)
    assert_allclose(history["extensometer_1"], np.arange(4) / 200, atol=1e-4)
    assert {"shape.png", "frame_0003_displacement.png", "frame_0003.vtu"} <= contents("out").keys()
    series = ([frame(view, number) for number in range(4)] for view in (0, 1))
    expected = tp.track_stereo(*series, table[:, :2], tp.read_calibration("cameras.json"), device="cpu")
    for pair in zip(tp.read_tracks("out/tracks.npz"), expected, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("right", [("--right", "*_1.bmp"), ()], ids=["stereo", "undistorted"])
def test_a_stopped_run_resumes_to_the_same_bytes(run, film, monkeypatch, right):
    def stopping(*arguments, real=tp.track_series, **options):
        for done, tracks in enumerate(real(*arguments, **options)):
            if done == 2:
                signal.raise_signal(signal.SIGTERM)
            yield tracks

    command = *LEFT, *right, *QUICK, "--gauge", 40, 40, 50, 50, "--paraview", "--search", 4
    with monkeypatch.context() as patch:
        patch.setattr(tp, "track_series", stopping)
        assert run(*command).status == 128 + signal.SIGTERM
    assert len(Path("out/history.csv").read_text().splitlines()) == 4 and not Path("out/tracks.pvd").exists()
    assert "Resuming after 2_0.bmp" in run(*command).out and run(*command, "-o", "unbroken").status == 0
    assert contents("out") == contents("unbroken")


def test_one_cameras_calibration_takes_its_distortion_out_of_the_strain(run, film):
    Image.fromarray(photographed(RIG, 0, SHAPE, shift=(1.6, 0, 0))).save("moved.bmp")
    strains = []
    for options in ((), ("--calibration", "cameras.json")):
        assert run("track", "0_0.bmp", "moved.bmp", *QUICK, *options).status == 0
        with np.load("out/tracks.npz") as stored:
            strains.append(abs(stored["exx"]).max())
    assert strains[0] > 0.0025 and strains[1] < 6e-4
    (tracks,) = tp.read_tracks("out")
    assert_allclose(tracks.displacement - (8, 0), 0, atol=0.03)
    assert abs(tracks.gradient).max() < 0.003


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--right 0_1.bmp", "a pattern in quotes"),
        ("--right [012]_1.bmp", "the left camera has 4 files and the right 3"),
        ("--right *.bmp", "both cameras"),
        ("--right *_1.bmp --scale 2", "the calibration sets the lengths"),
        ("--right *_2.bmp", "there is no file"),
    ],
)
def test_bad_input_is_one_line(run, film, options, message):
    result = run(*LEFT, *QUICK, *options.split())
    assert result.status == 2 and len(result.errors) == 1 and message in result.errors[0]
