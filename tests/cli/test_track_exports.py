"""What other programs open: ParaView's series, the movies, and the archive."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import colormaps
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tiepoint as tp
from benchmarks.speckle import as_bytes, motion, moved
from results import vtu_arrays

SHAPE = (110, 140)
FRAMES = [as_bytes(moved(SHAPE, motion(SHAPE, (5 * step, 0), (1 + 0.005 * step, 1)))) for step in range(4)]
QUICK = ("track", "film", "-o", "out", "--device", "cpu", "--maps", "none")
# A crack along y = 50, between two rows of the grid.
CRACK = ("--hole", "0,49 139,49 139,51 0,51")


@pytest.fixture
def film(run):
    Path("film").mkdir()
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(f"film/{number}.bmp")


def stored():
    with np.load("out/tracks.npz") as archive:
        return dict(archive)


def test_the_series_has_each_frames_arrays_on_the_solved_squares(run, film):
    assert run(*QUICK, "--paraview", "--scale", 0.5, "--fps", 4, *CRACK).status == 0
    listed = [
        (one.get("timestep"), one.get("file")) for one in ElementTree.parse("out/tracks.pvd").iter("DataSet")
    ]
    assert listed == [("0.25", "frame_0001.vtu"), ("0.5", "frame_0002.vtu"), ("0.75", "frame_0003.vtu")]
    arrays, found = vtu_arrays("out/frame_0003.vtu"), stored()
    assert_array_equal(arrays["Points"], np.insert(found["xy"] / 2, 2, 0, axis=1))
    assert_array_equal(arrays["displacement"][:, :2], found["displacement"][2] / 2)
    assert_array_equal(arrays["von_mises"], found["von_mises"][2])
    solved, quads = found["status"][2] == 0, arrays["connectivity"].reshape(-1, 4)
    assert not solved.all() and set(quads.flat) == set(np.flatnonzero(solved)) and set(arrays["types"]) == {9}
    assert (found["xy"][quads] - found["xy"][quads[:, :1]] == [[0, 0], [10, 0], [10, 10], [0, 10]]).all()
    assert set(found["xy"][quads[:, 0], 1]) == {15, 25, 35, 55, 65, 75}
    assert run(*QUICK).status == 0 and not list(Path("out").glob("*.[pv]??"))


@pytest.mark.parametrize("options", [CRACK, ("--points", "points.csv")])
def test_vtk_reads_a_frame(run, film, options):
    reader = pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLUnstructuredGridReader()
    from vtkmodules.util.numpy_support import vtk_to_numpy

    Path("points.csv").write_text("40.5,50\n70,33.25\n61,80\n")
    assert run(*QUICK, "--paraview", *options).status == 0
    reader.SetFileName("out/frame_0002.vtu")
    reader.Update()
    grid, found = reader.GetOutput(), stored()
    assert_array_equal(vtk_to_numpy(grid.GetPoints().GetData())[:, :2], found["xy"])
    assert_array_equal(vtk_to_numpy(grid.GetPointData().GetVectors())[:, :2], found["displacement"][1])
    assert_array_equal(vtk_to_numpy(grid.GetPointData().GetArray("exx")), found["exx"][1])
    kinds = {grid.GetCell(number).GetClassName() for number in range(grid.GetNumberOfCells())}
    assert kinds == {"vtkQuad" if options == CRACK else "vtkVertex"}


@pytest.mark.parametrize(("over", "limits"), [("reference", ()), ("deformed", ("--limits", 0, 2))])
def test_a_movies_colours_mean_the_same_in_every_frame(run, film, over, limits):
    pytest.importorskip("av")
    options = "--movie", "exx", "--movie-over", over, "--region", 10, 10, 90, 90, "--measure", "engineering"
    assert run(*QUICK, *options, *limits).status == 0
    shares, lefts = [], []
    for picture in tp.read_frames("out/movie_exx.mp4", color=True):
        coloured = np.ptp(picture[:, : picture.shape[1] * 3 // 4], axis=2) > 40
        colour = np.median(picture[np.nonzero(coloured)], 0)
        shares.append(
            abs(255 * colormaps["viridis"].resampled(101)(range(101))[:, :3] - colour).sum(1).argmin()
        )
        lefts.append(np.flatnonzero(coloured.sum(0) > 50)[0])
    assert_allclose(shares, [25, 50, 75] if limits else [0, 50, 100], atol=5)
    assert_allclose(np.diff(lefts) * 140 / 900, 4.75 if over == "deformed" else 0, atol=0.4)


def test_read_tracks_gives_what_track_series_did(run, film):
    assert run(*QUICK).status == 0
    read = tp.read_tracks("out")
    for found, expected in zip(read, tp.track_series(FRAMES, read[0].xy, device="cpu"), strict=True):
        for name, values in vars(expected).items():
            assert_array_equal(vars(found)[name], np.nan if values is None else values)


def test_read_tracks_refuses_other_files(run, film):
    run(*QUICK)
    np.savez("later.npz", **stored() | {"version": 2})
    np.savez("short.npz", **stored() | {"score": stored()["score"][:1]})
    np.savez("other.npz", xy=[])
    Path("cut.npz").write_bytes(Path("out/tracks.npz").read_bytes()[:900])
    for name, cause in {
        "later": "upgrade",
        "short": "differ",
        "other": "other contents",
        "cut": "damaged",
    }.items():
        with pytest.raises(tp.InputError, match=cause):
            tp.read_tracks(f"{name}.npz")
