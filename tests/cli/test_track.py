import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from benchmarks.speckle import as_bytes, displacement, motion, moved
from tiepoint.cli.track.places import on_pattern

SHAPE = (110, 140)
MOTIONS = [motion(SHAPE, (0.4 * step, 0), (1 + 0.005 * step, 1)) for step in range(4)]
FRAMES = [as_bytes(moved(SHAPE, matrix)) for matrix in MOTIONS]
NAMES = ["f1.png", "f2.png", "F10.PNG", "f11 é.png"]
QUICK = ("-o", "out", "--device", "cpu", "--maps", "none")


@pytest.fixture
def film(run):
    Path("film").mkdir()
    for name, frame in zip(NAMES, FRAMES, strict=True):
        Image.fromarray(frame).save(f"film/{name}")
    pages = [Image.fromarray(frame.astype(np.uint16) * 200) for frame in FRAMES]
    pages[0].save("film.tif", save_all=True, append_images=pages[1:])


def stored():
    with np.load("out/tracks.npz") as archive:
        return dict(archive)


def check_motion(frames):
    found = stored()
    solved = found["status"] == 0
    truth = np.array([displacement(matrix, found["xy"]) for matrix in MOTIONS[1 : frames + 1]])
    assert solved.mean() > 0.8 and len(found["frames"]) == frames
    assert_allclose(found["displacement"][solved], truth[solved], atol=0.01)


def test_it_writes_tables_an_archive_and_pictures(run, film, device):
    options = ("--scale", 0.5, "--measure", "engineering", "--step", 20, "--device", device)
    result = run("track", "film/f1.png", *(f"film/{name}" for name in NAMES[::-1]), "-o", "out", *options)
    assert result.status == 0 and not result.errors
    check_motion(3)
    found = stored()
    assert (found["format"], found["version"], found["scale"]) == ("tiepoint.tracks", 1, 0.5)
    assert found["frames"].tolist() == NAMES[1:] and json.loads(str(found["settings"]))["subset"] == 31
    assert_allclose(np.nanmean(found["exx"], 1), [0.005, 0.01, 0.015], atol=1e-4)
    rows = list(csv.DictReader(Path("out/frame_0003.csv").read_text().splitlines()))
    assert [row["status"] for row in rows] == [["ok", "edge"][status] for status in found["status"][2]]
    for column, values in {"x_mm": found["xy"][:, 0], "u_mm": found["displacement"][2, :, 0]}.items():
        assert_allclose([float(row[column] or "nan") for row in rows], values / 2, atol=1e-6)
    for column in ("exx", "minor", "score"):
        assert_allclose([float(row[column] or "nan") for row in rows], found[column][2], rtol=1e-5, atol=1e-7)
    assert [row["point"] for row in rows] == [str(number) for number in range(len(rows))]
    pictures = sorted(path.name for path in Path("out").glob("*.png"))
    assert pictures == ["frame_0003_displacement.png", "frame_0003_strain.png", "mean_strain.png"]


@pytest.mark.parametrize("inputs", [["film"], ["film.tif"], ["film/f1.png", "film"]])
def test_a_folder_or_a_tiff_is_a_series(run, film, inputs):
    assert run("track", *inputs, *QUICK).status == 0
    check_motion(3)


def test_a_video_is_a_series(run):
    av = pytest.importorskip("av")
    with av.open("film.mkv", "w") as video:
        stream = video.add_stream("ffv1", width=SHAPE[1], height=SHAPE[0], pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(frame, "gray") for frame in FRAMES), None]:
            video.mux(stream.encode(frame))
    assert run("track", "film.mkv", *QUICK).status == 0
    check_motion(3)
    assert stored()["frames"].tolist() == [f"film.mkv, frame {number}" for number in (1, 2, 3)]


def test_every_page_of_a_stack_counts_but_no_thumbnail(run):
    tifffile.imwrite("start.tif", np.array(FRAMES[:2]), imagej=True, truncate=True, metadata={"axes": "TYX"})
    with tifffile.TiffWriter("rest.tif") as stack:
        for frame in FRAMES[2:]:
            stack.write(frame, metadata=None)
            stack.write(frame[::4, ::4], subfiletype=1, metadata=None)
    assert run("track", "start.tif", "rest.tif", *QUICK).status == 0
    check_motion(3)


def test_a_stack_of_several_channels_needs_a_choice(run):
    pages = np.array([(FRAMES[0], frame) for frame in FRAMES])
    tifffile.imwrite("cells.tif", pages, imagej=True, metadata={"axes": "TCYX"})
    assert "--channel" in run("track", "cells.tif", *QUICK).errors[0]
    assert run("track", "cells.tif", "--channel", 1, *QUICK).status == 0
    check_motion(3)


def test_sixteen_bit_colour_keeps_its_low_byte(run):
    tifffile.imwrite("deep.tif", np.stack([FRAMES] * 3, -1).astype(np.uint16), photometric="rgb")
    assert run("track", "deep.tif", *QUICK).status == 0
    check_motion(3)


def test_an_unreadable_frame_stops_with_its_name_and_keeps_the_results_before_it(run, film):
    run("track", "film", *QUICK)
    Path("film/F10.PNG").write_text("not an image")
    result = run("track", "film", *QUICK)
    assert result.status == 2 and "F10.PNG" in result.errors[-1]
    check_motion(1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["frame_0001.csv", "tracks.npz"]


@pytest.mark.parametrize(("share", "page"), [(0.6, 3), (0.9, 4)])
def test_a_truncated_tiff_names_the_page(run, film, share, page):
    whole = Path("film.tif").read_bytes()
    Path("film.tif").write_bytes(whole[: int(share * len(whole))])
    result = run("track", "film.tif", *QUICK)
    assert result.status == 2 and f"film.tif, page {page}" in result.errors[-1]
    check_motion(page - 2)


def test_the_grid_keeps_to_the_mask_and_the_region(run, film):
    Image.fromarray(np.where(np.indices(SHAPE)[1] < 80, 250, 3).astype(np.uint8)).save("mask.png")
    assert run("track", "film", "--mask", "mask.png", "--region", 20, 30, 100, 45, *QUICK).status == 0
    assert stored()["xy"].tolist() == [[x, y] for y in (45, 55) for x in (35, 45, 55, 65, 75)]
    assert run("track", "film", "--mask", "mask.png", "--coverage", 1, *QUICK).status == 0
    assert stored()["xy"][:, 0].max() == 55


def test_without_a_mask_the_grid_keeps_off_a_faint_backdrop(run):
    backdrop = np.indices(SHAPE)[1] >= 80
    for name, frame in (("a.png", FRAMES[0]), ("b.png", FRAMES[1])):
        Image.fromarray(np.where(backdrop, FRAMES[0] // 32, frame)).save(name)
    assert "blank background" in run("track", "a.png", "b.png", *QUICK).out
    assert np.unique(stored()["xy"][:, 0]).tolist() == [15, 25, 35, 45, 55, 65]
    # A loose outline keeps its whole subsets, as it is told to, but gains none that are mostly backdrop.
    assert run("track", "a.png", "b.png", "--polygon", "8,0 92,0 92,109 8,109", *QUICK).status == 0
    assert np.unique(stored()["xy"][:, 0]).tolist() == [15, 25, 35, 45, 55, 65, 75]


@pytest.mark.parametrize(("white", "dtype"), [(1, np.uint8), (250, np.uint16), (0.004, np.float32)])
def test_speckle_in_a_shadow_is_kept_but_not_a_dark_backdrops_noise(white, dtype):
    noise, x = np.random.default_rng(0).normal(0, 1.5, SHAPE), np.indices(SHAPE)[1]
    points = np.array([[20.0, 50], [115, 50]])
    for right, kept in ((0.07 * FRAMES[0] + 0.4 * noise, True), (6 + noise, False), (200 + noise, False)):
        image = (white * np.where(x < 70, FRAMES[0], right).clip(0)).astype(dtype)
        assert on_pattern(image, points, 31).tolist() == [True, kept]


def test_a_masked_cracks_opening_is_no_strain(run):
    rows = np.indices(SHAPE)[0]
    opened = np.where(rows < 52, np.roll(FRAMES[0], -1, 0), np.roll(FRAMES[0], 1, 0))
    for name, image in (
        ("a", FRAMES[0]),
        ("b", opened),
        ("mask", 255 * (abs(rows - 52) > 1).astype(np.uint8)),
    ):
        Image.fromarray(image).save(f"{name}.png")
    assert run("track", "a.png", "b.png", "--mask", "mask.png", "--step", 5, *QUICK).status == 0
    beside = np.isin(stored()["xy"][:, 1], (50, 55))
    assert beside.sum() == 44 and stored()["major"][0, beside].max() < 0.003


@pytest.mark.parametrize(("subset", "dtype"), [(3, np.uint8), (13, np.int16), (31, np.float32)])
def test_blank_subsets_are_those_that_scipys_filters_find(subset, dtype):
    image, side = np.where(np.hypot(*np.indices(SHAPE)) < 90, 7, FRAMES[0] // 2 + 100), 2 * subset // 3 | 1
    image = image.astype(dtype)
    contrast = ndimage.morphological_gradient(image, side)
    blank = ndimage.maximum_filter(contrast < 0.1 * np.percentile(contrast, 99), side)
    counts = ndimage.convolve(blank.astype(int), np.ones((subset, subset)), mode="constant")
    points = np.indices(SHAPE, float)[::-1].reshape(2, -1).T
    assert np.array_equal(on_pattern(image, points, subset), counts.ravel() <= subset**2 / 4)


@pytest.mark.parametrize(
    "text", ["40.5,50\n70,33.25\n61,80\n", "id;Y (px);X (px)\n1;50;40,5\n2;33,25;70\n3;80;61\n"]
)
def test_the_users_own_points(run, film, text):
    Path("points.csv").write_text(text)
    assert run("track", "film", "--points", "points.csv", *QUICK).status == 0
    assert stored()["xy"].tolist() == [[40.5, 50], [70, 33.25], [61, 80]]
    assert_allclose(stored()["exx"][0], 0.005, atol=2e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["film/f1.png"], "only one image"),
        (["film/f1.png", "a.png"], "a.png has 320 × 240"),
        (["film", "--mask", "a.png"], "the mask a.png"),
        (["film", "--region", 100, 0, 50, 50], "inside"),
        (["film", "--region", 0, 0, 20, 50], "no subset"),
        (["film", "--points", "points.csv"], "name them x and y"),
        (["film", "--scale", 0], "--scale"),
        (["film", "--window", 4], "odd"),
        (["film", "--subset", "41x"], "like 41x15"),
        (["film", "--subset", "41x14"], "odd"),
        (["film", "--subset", "21x111"], "no subset of 21 × 111"),
        (["film", "--highpass", 0], "highpass"),
    ],
)
def test_bad_input_is_one_line(run, film, arguments, message):
    Path("points.csv").write_text("row,col\n50,60\n")
    result = run("track", *arguments, *QUICK)
    assert result.status == 2 and len(result.errors) == 1 and message in result.errors[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("40 40\n1e308 9\n", "line 2: the point"),
        ("x,y\nmm,mm\n4,5\n", "'x [mm]'"),
        ("# y and x of each mark\n40 50\n", "mentions 'y and x'"),
        ("Marks on the plate, in mm\n40 50\n", "mentions 'in mm'"),
    ],
)
def test_points_that_are_not_in_pixels(run, film, text, message):
    Path("points.csv").write_text(text)
    result = run("track", "film", "--points", "points.csv", *QUICK)
    assert result.status == 2 and message in result.errors[0]


def test_no_file_name_reaches_a_table(run, film):
    """A spreadsheet would take this one for a formula."""
    Path("film/f2.png").rename("=1+1.png")
    assert run("track", "film/f1.png", "=1+1.png", *QUICK).status == 0
    assert "=" not in Path("out/frame_0001.csv").read_text()


def test_it_fails_if_no_point_is_solved(run):
    result = run("track", "a.png", "other.png", "--step", 60, *QUICK)
    assert result.status == 1 and "no point was solved" in result.errors[-1]


@pytest.mark.filterwarnings("error:Glyph")
def test_frames_of_one_name_are_told_apart_and_any_name_is_drawn(run, film):
    for folder, frame in zip(("日本", "two\udce9"), NAMES[1:3], strict=True):
        Path(folder).mkdir()
        Path("film", frame).rename(f"{folder}/x.png")
    result = run("track", "film/f1.png", "日本", "two\udce9", "-o", "out", "--step", 40, "--maps", "all")
    assert result.status == 0 and not result.errors and "The reference is film/f1.png" in result.out
    assert stored()["frames"].tolist() == ["two\udce9/x.png", "日本/x.png"]


def test_another_programs_table_is_not_cleared_away(run, film):
    Path("out").mkdir()
    Path("out/frame_0007.csv").write_text("time,load\n")
    assert "is not tiepoint's" in run("track", "film", *QUICK).errors[0]
    assert Path("out/frame_0007.csv").exists()


def test_a_mask_among_the_frames_is_no_frame(run, film):
    Image.new("L", SHAPE[::-1], 255).save("film/area.png")
    result = run("track", "film", "--mask", "film/area.png", *QUICK)
    assert result.status == 0 and "leaves nothing out" in result.errors[0]
    check_motion(3)
