"""Videos, stacks and the photos that cannot be read."""

import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import tiepoint as tp
from album import contents, save, save_strip, tried_pairs
from support import texture
from tiepoint.cli import main
from tiepoint.pipelines.collection import frames, photos


def pan(count, seed=9):
    """Frames along a wall, 8 pixels apart."""
    wall = texture(96, 8 * count + 128, seed)
    return np.array([wall[:, 8 * at : 8 * at + 128] for at in range(count)])


def tinted(grey):
    return np.stack([grey, grey, grey // 2], axis=-1)


def save_video(path, images, given="gray", stored="gray"):
    av = pytest.importorskip("av")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=30, width=128, height=96, pix_fmt=stored)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, given)))
        container.mux(stream.encode(None))
    return path


def difference(path, expected):
    return abs(tp.read_image(path, color=expected.ndim == 3) - expected.astype(float)).mean()


def test_a_video_becomes_photos_of_one_camera(tmp_path, collect):
    images = tinted(pan(10))
    found = collect(images=save_video(tmp_path / "in/walk.mkv", images, "rgb24", "bgr0"), step=3)
    assert found.folder == tmp_path / "scene.frames" and not found.skipped and not found.groups.any()
    assert found.names == tuple(f"walk_mkv/00000{number}.jpg" for number in (0, 3, 6, 9))
    for name, expected in zip(found.names, images[::3], strict=True):
        assert difference(found.folder / name, expected) < 4
    assert len(contents(found.database)["cameras"]) == 1
    assert [path.name for path in (tmp_path / "in").iterdir()] == ["walk.mkv"]


def test_a_long_video_is_not_matched_exhaustively(tmp_path, collect):
    found = collect(images=save_video(tmp_path / "walk.avi", pan(12)), overlap=1, neighbours=1)
    assert set(zip(found.names, found.names[1:], strict=False)) <= tried_pairs(found.database)
    assert found.matched <= 11 + 12


def test_a_run_resumes_among_its_own_frames(tmp_path, collect, monkeypatch):
    save_video(tmp_path / "walk.avi", pan(8))

    def interrupt(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        collect(images=tmp_path, step=2, progress=interrupt)
    first = collect(images=tmp_path, step=2)
    (first.folder / first.names[1]).unlink()
    assert collect(images=tmp_path, step=2).extracted == 0 and (first.folder / first.names[1]).exists()
    with monkeypatch.context() as patch:
        patch.setattr(frames, "Frames", None)  # so the video cannot be decoded again
        again = collect(images=tmp_path, step=2)
    assert again.names == first.names and len(first.names) == 4 and not again.extracted
    sparser = collect(images=tmp_path, step=4)
    assert sparser.missing == first.names[1::2] and not sparser.extracted


def test_other_frames_are_never_taken_or_replaced_unasked(tmp_path, collect):
    video = save_video(tmp_path / "walk.avi", pan(3))
    collect(images=video)
    save_video(video, pan(2, seed=1))
    with pytest.raises(tp.InputError, match=r"not those of .*walk.avi.*--overwrite"):
        collect(images=video)
    found = collect(images=video, overwrite=True)
    assert len(found.names) == 2 and difference(found.folder / found.names[1], pan(2, seed=1)[1]) < 3
    save(own := tmp_path / "mine/walk_avi/000000.jpg", pan(1)[0])
    with pytest.raises(tp.InputError, match="name another folder"):
        collect(images=video, frames=tmp_path / "mine", overwrite=True)
    assert own.exists()


@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(16), np.float32(0.25)], ids=lambda one: one.dtype)
def test_a_stacks_pages_are_saved_without_loss(tmp_path, collect, factor):
    tifffile.imwrite(tmp_path / "stack.tif", pages := pan(5) * factor, photometric="minisblack")
    found = collect(images=tmp_path / "stack.tif", step=2)
    assert_array_equal([tp.read_image(found.folder / name) for name in found.names], pages[::2], strict=True)
    assert len(found.pairs) == 3


def test_deep_video_keeps_its_grey_levels_or_its_colours(tmp_path, collect):
    deep = pan(1).astype(np.uint16)
    save_video(tmp_path / "in/grey.mkv", deep + 9000, "gray16le", "gray16le")
    save_video(tmp_path / "in/phone.mkv", tinted(4 * deep), "gbrp10le", "gbrp10le")
    found = collect(images=tmp_path / "in")
    assert found.names == ("grey_mkv/000000.tif", "phone_mkv/000000.jpg")
    assert difference(found.folder / found.names[0], deep[0] + 9000) == 0
    assert difference(found.folder / found.names[1], tinted(deep[0])) < 4


def test_among_photos_a_series_is_listed_until_its_frames_have_a_folder(tmp_path, collect):
    folder = save_strip(tmp_path / "photos", 2)
    save_video(folder / "walk.avi", pan(2))
    tifffile.imwrite(folder / "stack.tif", pan(2), photometric="minisblack")
    found = collect()
    assert found.names == ("0.png", "1.png") and list(found.skipped) == ["stack.tif", "walk.avi"]
    assert all("--frames" in reason for reason in found.skipped.values())
    with pytest.raises(tp.InputError, match="--frames"):
        collect(step=2)
    for extracted in (2, 0):
        found = collect(frames=folder / "frames", step=2)
        assert found.names[2:] == ("frames/stack_tif/000000.png", "frames/walk_avi/000000.jpg")
        assert (found.folder, found.extracted, found.skipped, found.missing) == (folder, extracted, {}, ())


def test_a_video_that_breaks_off_is_used_that_far_and_listed(tmp_path, collect):
    video = save_video(tmp_path / "walk.avi", pan(8))
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    for _ in range(2):
        found = collect(images=video)
        assert 3 < len(found.names) < 8 and f"frame {len(found.names)}" in found.skipped["walk.avi"]


def test_frames_are_not_pruned_because_their_video_will_not_open(tmp_path, collect, monkeypatch):
    video = save_video(tmp_path / "walk.avi", pan(2))
    before = contents(collect(images=video).database)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(tp.InputError, match="video extra"):
        collect(images=video, prune=True)
    assert contents(tmp_path / "scene.db") == before


def test_a_frame_that_cannot_be_written_ends_the_run(tmp_path, collect):
    resource, video = pytest.importorskip("resource"), save_video(tmp_path / "walk.avi", pan(2))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(tp.TiepointError, match=r"cannot write .*000000.jpg: File too large"):
            collect(images=video)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(collect(images=video).pairs) == 1


@pytest.mark.parametrize("with_photo", [False, True])
def test_a_first_page_that_an_earlier_version_stored_stays_with_a_warning(
    tmp_path, collect, monkeypatch, with_photo
):
    (folder := tmp_path / "photos").mkdir()
    save_strip(folder, int(with_photo))
    tifffile.imwrite(folder / "stack.tif", pan(2), photometric="minisblack")
    with monkeypatch.context() as patch:
        for module in (frames, photos):
            patch.setattr(module, "open_series", lambda name, path: None)
        before = contents(collect().database)
    with pytest.warns(UserWarning, match=r"only the first page.*stack.tif"):
        found = collect(prune=True)
    assert "stack.tif" in found.names and contents(found.database) == before


def test_what_cannot_be_read_is_listed_with_its_remedy(tmp_path, collect, monkeypatch):
    folder = save_strip(tmp_path / "photos", 1)
    (folder / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (folder / "clip.mp4").write_bytes(b"\0\0\0\x18ftypisom")
    tifffile.imwrite(folder / "camera.NEF", pan(1)[0])
    tifffile.imwrite(folder / "dyes.tif", pan(2), imagej=True, metadata={"axes": "CYX"})
    for module in ("av", "pillow_heif"):
        monkeypatch.setitem(sys.modules, module, None)
    remedies = {
        "camera.NEF": "converter",
        "clip.mp4": "[video]",
        "dyes.tif": "channel",
        "phone.HEIC": "[heic]",
    }
    skipped = collect().skipped
    assert skipped.keys() == remedies.keys()
    for name, remedy in remedies.items():
        assert name in skipped[name] and remedy in skipped[name]
        with pytest.raises(tp.InputError) as refusal:
            collect("alone", folder / name)
        assert remedy in str(refusal.value)


def test_the_command_takes_a_video(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    video = save_video(tmp_path / "walk.avi", pan(5))
    assert main(["collect", "walk.avi", "--step", "2", "--frames", "saved", "--database", "scene.db"]) == 0
    assert f"The names start from {tmp_path / 'saved'}" in capsys.readouterr().out
    assert len(contents("scene.db")["images"]) == 3
    assert main(["collect", "saved", "--database", "walk.avi", "--overwrite"]) == 2
    assert len(list(tp.read_frames(video))) == 5
