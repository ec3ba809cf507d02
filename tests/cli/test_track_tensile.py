"""From frames and a testing machine's table to a modulus."""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from benchmarks.speckle import as_bytes, motion, moved
from tiepoint.cli.track.curve import curve_of
from tiepoint.cli.track.gauges import Readings
from tiepoint.cli.track.inputs import Series
from tiepoint.cli.track.loads import read_loads
from tiepoint.cli.track.options import Test as Options
from tiepoint.errors import InputError

SHAPE, MODULUS, POISSON, AREA = (300, 150), 70_000, 0.33, 12.5
# It is pulled along y, and yields at 0.5%, after which it keeps its volume.
AXIAL = np.r_[np.linspace(0, 0.005, 11), 0.008, 0.014, 0.022]
PLASTIC = (AXIAL - 0.005).clip(0) * 0.97
STRESS, ACROSS = MODULUS * (AXIAL - PLASTIC), -POISSON * (AXIAL - PLASTIC) - PLASTIC / 2
QUICK = ("track", "film", "-o", "out", "--device", "cpu", "--maps", "none")
LOAD = ("--load", "load.csv", "--area", AREA)


@cache
def frame(number):
    matrix = motion(
        SHAPE, (0.1 * number, 0.4 * number), (1 + ACROSS[number], 1 + AXIAL[number]), 0.05 * number
    )
    return as_bytes(moved(SHAPE, matrix) + np.random.default_rng(number).normal(0, 1.5, SHAPE))


@pytest.fixture
def film(run):
    Path("film").mkdir()
    for number in range(len(AXIAL)):
        Image.fromarray(frame(number)).save(f"film/{number}.bmp")
    Path("load.csv").write_text(
        "frame,load (N)\n" + "".join(f"{n},{AREA * s}\n" for n, s in enumerate(STRESS))
    )


def history():
    rows = list(csv.DictReader(Path("out/history.csv").read_text().splitlines()))
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in rows[0]}


def summary():
    return json.loads(Path("out/tensile.json").read_text())


@pytest.mark.parametrize(
    "gauges",
    [
        "",
        "--gauge 30 40 90 220 --measure hencky",
        "--extensometer 74 43 76.5 255 --extensometer 30 150 120 150",
        "--extensometer 75 43 75 255 --modulus-range 0.04 0.46",
    ],
)
def test_a_tensile_test_gives_its_modulus_and_poissons_ratio(run, film, gauges):
    result = run(*QUICK, *LOAD, *gauges.split())
    assert result.status == 0 and not result.errors and "Poisson's ratio 0.3" in result.out
    assert_allclose(summary()["modulus_mpa"], MODULUS, rtol=0.01)
    assert_allclose(summary()["poissons_ratio"], POISSON, atol=0.01)
    assert summary()["frames"] == list(range(1, 10)) if "range" in gauges else max(summary()["frames"]) <= 10
    assert_allclose([history()["axial_strain"], history()["transverse_strain"]], [AXIAL, ACROSS], atol=1e-4)
    assert_allclose(history()["stress_mpa"], STRESS)


def test_a_specimen_that_comes_nearer_is_suspected(run, film):
    Image.fromarray(as_bytes(moved(SHAPE, motion(SHAPE, stretch=(1.002, 1.004))))).save("nearer.bmp")
    result = run("track", "film/0.bmp", "nearer.bmp", *QUICK[2:], *LOAD)
    assert result.status == 0 and "ratio -0." in result.out and "motion towards it" in result.errors[0]


def test_gauges_need_no_load_and_the_scale_may_come_from_two_points(run, film):
    gauges = "--extensometer 75 50 75 250 --gauge 30 40 90 100 --gauge 30 140 90 100 --scale-by 0 0 30 40 5"
    assert run(*QUICK, *gauges.split(), "--fps", 4).status == 0 and not Path("out/tensile.json").exists()
    assert_allclose(history()["extensometer_1_length_mm"], 20 * (1 + AXIAL), atol=1e-3)
    assert_allclose(history()["gauge_2_eyy"], AXIAL + AXIAL**2 / 2, atol=1e-4)
    assert_allclose(history()["time_s"], np.arange(14) / 4)
    assert run(*QUICK).status == 0 and not Path("out/history.csv").exists()


def test_an_extensometer_between_two_marks(run, film):
    Path("marks.csv").write_text("x,y\n70,40\n70,260\n")
    assert run(*QUICK, *LOAD, "--points", "marks.csv", "--extensometer", 70, 40, 70, 260).status == 0
    assert_allclose(history()["extensometer_1"], AXIAL, atol=1e-4)
    assert summary()["poissons_ratio"] is None


def test_the_users_own_history_is_left_alone(run, film):
    Path("out").mkdir()
    Path("out/history.csv").write_text("frame,mine\n")
    assert "history.csv is not tiepoint's" in run(*QUICK, *LOAD).errors[0]
    assert run(*QUICK, "--step", 50).status == 0 and Path("out/history.csv").read_text() == "frame,mine\n"


def test_polygons_and_holes_outline_the_specimen(run, film):
    Path("hole.txt").write_text("20\t200\n130\t200\n130\t230\n20\t230\n")
    outline = "--polygon", "20,20 130,20 130,280 20,280", "--hole", "75,100,25", "--hole", "hole.txt"
    assert run("track", "film/0.bmp", "film/1.bmp", *QUICK[2:], *outline).status == 0
    expected = [
        [x, y]
        for y in range(25, 280, 10)
        for x in range(25, 130, 10)
        if np.hypot(x - 75, y - 100) > 25 and not 200 <= y <= 230
    ]
    with np.load("out/tracks.npz") as stored:
        assert stored["xy"].tolist() == expected and not stored["status"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--load load.csv", "--load needs --area"),
        ("--extensometer 75 50 75 900", "no point is near the end (75, 900)"),
        ("--extensometer 75 50 75 50", "are the same"),
        ("--extensometer 75 50 75 x", "--extensometer"),
        ("--gauge 0 0 5 5", "no point lies in --gauge 0 0 5 5"),
        ("--scale-by 3 4 3 4 10", "two different pixels"),
        ("--polygon 1,2,3,4", "three or more corners"),
        ("--hole missing.csv", "is no file"),
        ("--movie w", "--movie must be one of"),
    ],
)
def test_bad_options_are_one_line_and_make_no_folder(run, film, options, message):
    if "--movie" in options:
        pytest.importorskip("av")
    result = run(*QUICK, *options.split())
    assert result.status == 2 and len(result.errors) == 1 and message in result.errors[0]
    assert not Path("out").exists()


def joined(text, **options):
    """The loads of three images."""
    Path("load.csv").write_text(text, encoding="utf-8")
    series = Series(Path("film/0.bmp"), [Path("film/1.bmp"), Path("film/2.bmp")])
    return read_loads(Options(load=Path("load.csv"), **options), series).newtons


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Frame,Force (kN)\n0,0\n1,0.5\n2,1.25\n3,2\n", {}),
        ("image;load_N\n3;1250\n1;0\n2;500\n", {}),
        ("File name,Load [N]\nC:\\test\\2.bmp,1250\n0.BMP,0\n1.bmp,500\n", {}),
        ("time,load\n7,0\n8,500\n9,1250\n", {}),
        ("Zugversuch 12\n\nPrüfzeit;Weg;Standardkraft\ns;mm;kN\n0;0;0\n0,5;1;0,5\n1,5;2;2,0\n", {"fps": 2}),
        ('Time,Force\n(ms),(N)\n"0","-500"\n"2000","500"\n"3000","1250"\n', {"fps": 1, "time_offset": 1}),
        ("Axial Force\tForce Command\nN\tN\n0\t9\n500\t9\n1250\t9\n", {"load_column": "Axial force"}),
        ("t,F\n0,0\n10,2500\n", {"frame_times": Path("times.txt")}),
        ("frame,load\n,MN\n0,0\n1,0.0005\n2,0.00125\n", {}),
        ("frame,Force (k N)\n0,0\n1,0.5\n2,1.25\n", {}),
        ("T,Cycle,Time,Load\n°C,cycles,s,kN\n20,1,0,0\n20,1,1,0.5\n20,1,2,1.25\n", {"fps": 1}),
        (",Top load,Time\n1,9,9\n\n1,Time,Force\n,(s),(N)\n,0,0\n,1,500\n,2,1250\n,3,9\n", {"fps": 1}),
    ],
)
def test_a_load_is_joined_by_frame_name_order_or_time(film, text, options):
    Path("times.txt").write_text("0\n2\n5\n")
    assert_allclose(joined(text, **options), [0, 500, 1250])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,load\n0,0\n1,1\n2,2\n3,3\n", {}, "4 rows for 3 images.*--fps"),
        ("time,load\n50,0\n51,1\n", {"fps": 1}, "from 50 to 51 s, and the frames from 0 to 2 s"),
        ("time,load\n0,0\n2,1\n1,2\n", {"fps": 1}, "line 4: the time goes back"),
        ("frame,load\n0,0\n2,1\n", {}, "no row for frame 1"),
        ("frame,load\n0,0\n1,1\n1,2\n2,3\n", {}, "line 4: frame 1 has a load already"),
        ("frame,load\n1,0\n2,1\n3,2\n4,3\n", {}, "number the reference 0"),
        ("frame,load (V)\n0,0\n1,1\n2,2\n", {}, "the unit of the column"),
        ("frame,load (10 N)\n0,0\n1,1\n2,2\n", {}, "the unit of the column"),
        ("t,F\n0,0\n2,1\nt,F\n0,0\n1,1\n2,2\n", {"fps": 1}, "line 4"),
        ("frame,cell 1\n0,0\n1,1\n2,2\n", {}, "--load-column"),
        ("0,0\n1,1\n2,2\n", {}, "add a header"),
    ],
)
def test_a_load_that_cannot_be_joined_is_refused_with_the_reason(film, text, options, message):
    with pytest.raises(InputError, match=message):
        joined(text, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_fit_keeps_to_the_straight_part_of_the_first_loading_along_any_axis(sign):
    """A mild steel that yields at 0.12%, in tension or in compression, and is unloaded at the end."""
    strain = np.r_[np.linspace(0, 0.002, 41), np.linspace(0.003, 0.1, 50), 0.099, 0.0985]
    stress = np.r_[np.minimum(2e5 * strain, 240 + 1600 * (strain - 0.0012))[:-2], 198, 98]
    tensors = sign * np.outer(strain, [0.75 - 0.3 * 0.25, 0.25 - 0.3 * 0.75, 1.3 * 0.75**0.5 / 2])
    curve = curve_of(stress, Readings(tensors, [], []), [], "engineering", [])
    assert curve.fitted.tolist() == list(range(25))
    assert_allclose([curve.modulus, curve.poisson, curve.axial[9]], [2e5, 0.3, sign * strain[9]])
