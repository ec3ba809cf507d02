import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import tiepoint as tp
from album import contents
from support import texture
from tiepoint import plot
from tiepoint.pipelines.collection import colmap
from tiepoint.pipelines.collection.store import Store


def test_the_summary_and_the_picture(run, monkeypatch):
    Path("text.jpg").write_text("hello")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    first = run("collect", ".", "--database", "scene.db")
    assert first.status == 0 and "Extracted 3 images and tried 3 pairs" in first.out
    assert "1 verified pairs (1 planar)" in first.out and "Matched nothing (1):\n  other.png" in first.out
    assert "Skipped (1):" in first.out and "text.jpg" in first.out
    assert any("Matching" in line and "3/3" in line and "left" in line for line in first.errors)
    assert Image.open("scene.connections.png").size == (900, 800)
    # The picture now lies among the photos.
    assert "Extracted 0 images and tried 0 pairs" in run("collect", ".", "--database", "scene.db").out


def test_the_picture_puts_groups_together(run):
    Path("other.png").rename("a$_{$.png")
    collection = tp.collect(".", "scene.db")
    ax = plot.connections(collection, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a.png", "b.png", "a$_{$.png"]
    expected = collection.inliers[0] * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    np.testing.assert_array_equal(ax.images[0].get_array().filled(0), expected)


def test_ctrl_c_says_how_to_resume(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Store, "add_pairs", interrupt)
        stopped = run("collect", ".", "--database", "scene.db")
    assert stopped.status == 130 and "resumes" in stopped.errors[-1]
    assert "Extracted 0 images and tried 3 pairs" in run("collect", ".", "--database", "scene.db").out


def test_sigterm_leaves_one_file_to_resume(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(colmap, "add_pairs", lambda *arguments: signal.raise_signal(signal.SIGTERM))
        stopped = run("collect", ".", "--database", "scene.db")
    assert stopped.status == 128 + signal.SIGTERM and "resumes" in stopped.errors[-1]
    assert [path.name for path in Path().glob("scene*")] == ["scene.db"]
    assert "Extracted 0 images and tried 3 pairs" in run("collect", ".", "--database", "scene.db").out


def test_local_workers_and_a_scheduler(run):
    distributed = pytest.importorskip("distributed")
    command = "collect", ".", "--device", "cpu", "--database"
    assert run(*command, "out/alone.db").status == 0
    assert "Dask workers (cpu)" in run(*command, "out/local.db", "--workers", 1).out
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, scheduler_kwargs=quiet, **options) as cluster:
        assert run(*command, "out/remote.db", "--scheduler", cluster.scheduler_address).status == 0
    assert contents("out/alone.db") == contents("out/local.db") == contents("out/remote.db")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "nowhere to write"),
        (("--database", "."), "is a folder"),
        (("--database", "a.png/scene.db"), "cannot write"),
        (("--database", "x" * 300), "cannot write"),
        (("--database", "a.png", "--overwrite"), "an image or a list"),
        (("--database", "scene.db", "--overlap", 1), "--pairs sequential"),
        (("--database", "scene.db", "--neighbours", 1), "--pairs retrieval"),
        (("--workers", 2, "--scheduler", "unused"), "not both"),
    ],
)
def test_bad_input(run, arguments, message):
    result = run("collect", ".", *arguments)
    assert result.status == 2 and message in result.errors[-1]


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "pip install '.[hloc]'" in run("collect", ".", "--hloc", "out").errors[-1]


def test_the_summary_says_what_to_try(run):
    Image.new("L", (64, 48)).save("blank.png")
    Image.fromarray(texture(240, 320, 5)).save("unrelated.png")
    some = run("collect", ".", "--database", "scene.db", "--pairs", "sequential", "--overlap", 1).out
    assert "such as blank.png with 0" in some and "Try --pairs exhaustive" in some
    everything = run("collect", ".", "--database", "scene.db").out
    assert "add photos taken between" in everything and "--pairs exhaustive" not in everything
