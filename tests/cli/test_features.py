import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import tiepoint as tp


def copy(source, *targets):
    for target in map(Path, targets):
        target.parent.mkdir(exist_ok=True)
        shutil.copy(source, target)


def written(done):
    return [line.partition(":")[0] for line in done.out.splitlines()[:-1]]


def test_it_saves_what_the_extractor_gives(run, device):
    done = run(
        "features",
        "a.png",
        "-o",
        "out",
        "--device",
        device,
        "--upsample",
        "--no-root",
        "--ranking",
        "contrast",
    )
    assert (done.status, done.errors) == (0, [])
    expected = tp.SIFT(upsample=True, root=False, ranking="contrast").extract(
        tp.read_image("a.png"), device=device
    )
    np.testing.assert_array_equal(tp.Features.load("out/a.png.npz").descriptors, expected.descriptors)


def test_a_folder_is_read_in_natural_order_each_file_once(run):
    names = ["frame2.png", "Frame3.JPG", "frame10.png", "été [red] 1.png"]
    copy("a.png", *(f"in/{name}" for name in [*names, "._frame2.png", "notes.txt"]))
    done = run("features", "in", Path("in/frame10.png").absolute(), "in/../in/frame2.png", "-o", "out")
    assert (done.errors, sorted(written(done))) == ([], sorted(f"out/{name}.npz" for name in names))
    assert written(run("features", "in", "-o", "out")) == [f"out/{name}.npz" for name in names]


def test_images_with_one_stem_keep_their_own_features(run):
    sources = {"left/x.png": "a.png", "left/x.jpg": "b.png", "right/x.png": "other.png"}
    for target, source in sources.items():
        copy(source, target)
    assert run("features", "left", "right", "-o", "out").status == 0
    for target, source in sources.items():
        expected = tp.SIFT().extract(tp.read_image(source))
        np.testing.assert_array_equal(tp.Features.load(f"out/{target}.npz").xy, expected.xy)


def test_unreadable_files_are_skipped_and_listed(run):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:5000])
    Path("text.png").write_text("not a picture")
    done = run("features", ".", "-o", "out")
    assert (done.status, written(done)) == (0, ["out/a.png.npz", "out/b.png.npz", "out/other.png.npz"])
    assert "cut.png" in done.errors[0] and "text.png" in done.errors[1] and "2 skipped" in done.out
    assert run("features", "cut.png", "text.png", "-o", "out").status == 2


@pytest.mark.parametrize("name", ["absent.png", "empty", "text.png"])
def test_nothing_to_read_is_bad_input(run, name):
    Path("empty").mkdir()
    Path("text.png").write_text("not a picture")
    done = run("features", name, "-o", "out")
    assert done.status == 2 and len(done.errors) == 1 and name in done.errors[0]


def test_a_stack_is_not_cut_to_its_first_frame_in_silence(run):
    tifffile.imwrite("stack.tif", [tp.read_image("a.png")] * 2, photometric="minisblack")
    assert "Only the first frame of stack.tif" in run("features", "stack.tif", "-o", "out").errors[0]
    assert not run("features", "a.png", "-o", "out").errors


def test_a_warning_is_one_line(run):
    image = np.float32(tp.read_image("a.png"))
    image[:40] = -9999
    tifffile.imwrite("map.tif", image)
    (line,) = run("features", "map.tif", "-o", "out").errors
    assert line.startswith("Warning: ") and "mask" in line
