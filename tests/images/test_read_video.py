import struct
import sys
import threading

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiepoint as tp
from support import texture
from tiepoint.images.series import Frames

FRAMES = np.stack([np.roll(texture(48, 80), 3 * shift, axis=1) for shift in range(12)])


@pytest.fixture
def av():
    return pytest.importorskip("av")


def write(av, path, images, codec, stored, given="gray", turn=None, options=None, **container_options):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        coder = stream.codec_context
        coder.height, coder.width, coder.pix_fmt = *images[0].shape[:2], stored
        if turn:
            stream.set_display_rotation(*turn[:1], hflip=turn[1])
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format=given)))
        container.mux(stream.encode())
    return path


def frames(source, **options):
    return np.array(list(tp.read_frames(source, **options)))


@pytest.mark.parametrize(
    ("name", "codec", "stored"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mts", "libx264", "yuv420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
    ],
)
def test_the_frames_are_opencvs(av, tmp_path, name, codec, stored):
    path = write(av, tmp_path / name, FRAMES, codec, stored)
    capture = cv2.VideoCapture(str(path))
    expected = np.array([capture.read()[1] for _ in FRAMES])[..., ::-1].astype(float)
    grey, colour = frames(path), frames(path, color=True)
    assert grey.dtype == colour.dtype == np.uint8
    assert abs(colour - expected).mean() < 1.5 and abs(grey - expected @ [0.299, 0.587, 0.114]).mean() < 1.5
    assert_array_equal(frames(path, start=3, stop=10, step=3), grey[3:10:3])


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_grey_and_rgb_keep_their_depth(av, tmp_path, bits):
    rgb = np.random.default_rng(0).integers(0, 1 << bits, (3, 18, 34, 3)).astype("u1" if bits == 8 else "u2")
    grey, colour = ("gray", "gbrp") if bits == 8 else (f"gray{bits}le", f"gbrp{bits}le")
    write(av, path := tmp_path / "a.mkv", rgb[..., 0].copy(), "ffv1", grey, grey)
    assert_array_equal(frames(path), rgb[..., 0], strict=True)
    write(av, path, rgb, "ffv1", "bgr0" if bits == 8 else colour, colour)
    assert_array_equal(frames(path, color=True), rgb, strict=True)
    assert abs(frames(path) - rgb @ [0.299, 0.587, 0.114]).max() < 0.51 + 1e-5 * (1 << bits)


@pytest.mark.parametrize("bits", [8, 10])
def test_studio_luma_spans_the_full_range(av, tmp_path, bits):
    scale, form = 1 << bits - 8, "yuv420p" if bits == 8 else "yuv420p10le"
    luma = np.resize(np.arange(16 * scale, 235 * scale + 1), (32, 64))
    frame = av.VideoFrame(64, 32, form)
    for plane, values in zip(frame.planes, [luma, *[np.full((16, 32), 128 * scale)] * 2], strict=True):
        plane.update(values.astype("u1" if bits == 8 else "<u2"))
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=64, height=32, pix_fmt=form)
        container.mux([*stream.encode(frame), *stream.encode()])
    expected = (luma - 16 * scale) * ((1 << bits) - 1) / (219 * scale)
    assert abs(frames(path)[0] - expected).max() < 0.6
    # In RGB, FFmpeg's white is 255 shifted to the depth.
    assert abs(frames(path, color=True)[0] - expected[..., None]).max() < scale + 0.6


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_phones_rotation_is_applied(av, tmp_path, quarters, mirrored):
    path = write(av, tmp_path / "a.mov", FRAMES[:2], "png", "gray", turn=(90 * quarters, mirrored))
    expected = np.rot90(FRAMES[:2], quarters, axes=(1, 2))
    assert_array_equal(frames(path), expected[..., ::-1] if mirrored else expected)


def test_frames_are_numbered_on_through_a_video_that_does_not_state_its_length(av, tmp_path):
    first, second = (write(av, tmp_path / name, FRAMES[:4], "ffv1", "gray") for name in ("a.mkv", "b.avi"))
    assert Frames([first, second]).count() is None and Frames(second).count() == 4
    found = [(name.number, str(name)) for name, _ in Frames([first, second]).read(2, step=3)]
    assert found == [(2, f"{first}, frame 2"), (5, f"{second}, frame 1")]


@pytest.mark.parametrize(
    ("name", "codec", "stored", "options"),
    [
        ("a.avi", "ffv1", "gray", {}),
        ("a.mkv", "ffv1", "gray", {}),
        ("a.mov", "png", "gray", {"movflags": "faststart"}),
        ("a.mp4", "libx264", "yuv420p", {"movflags": "faststart"}),
    ],
)
def test_a_truncated_video_gives_its_whole_frames_and_then_an_error(
    av, tmp_path, name, codec, stored, options
):
    path = write(av, tmp_path / name, FRAMES, codec, stored, options={"bf": "0"}, **options)
    whole, data = frames(path), path.read_bytes()
    with av.open(str(path)) as container:
        seventh = list(container.demux())[6]
    for cut in (seventh.pos, seventh.pos + seventh.size // 2):
        path.write_bytes(data[:cut])
        series = tp.read_frames(path)
        assert_array_equal([next(series) for _ in range(6)], whole[:6])
        with pytest.raises(tp.InputError, match=f"{name}, frame 6: .*truncated"):
            next(series)


def test_a_cut_among_reordered_frames_skips_none(av, tmp_path):
    path = write(
        av, tmp_path / "a.mp4", FRAMES, "mpeg4", "yuv420p", options={"bf": "3"}, movflags="faststart"
    )
    whole, data = frames(path), path.read_bytes()
    with av.open(str(path)) as container:
        cuts = [packet.pos for packet in container.demux() if packet.size]
    for cut in cuts[2:]:
        path.write_bytes(data[:cut])
        found = []
        with pytest.raises(tp.InputError, match="truncated"):
            found.extend(tp.read_frames(path))
        assert_array_equal(found, whole[: len(found)])


def test_a_tag_that_is_not_utf_8_does_no_harm(av, tmp_path):
    path = write(av, tmp_path / "é: 1.avi", FRAMES, "ffv1", "gray")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert_array_equal(frames(path), FRAMES)


def test_a_header_past_the_limit_on_pixels(av, tmp_path):
    path = write(av, tmp_path / "a.avi", FRAMES[:2], "rawvideo", "gray")
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<II", 80, 48), struct.pack("<II", 17_000, 17_000))
    )
    with pytest.raises(tp.InputError, match=r"a\.avi.*limit"):
        frames(path)


def test_an_unfinished_recording_is_named(av, tmp_path):
    path = write(av, tmp_path / "a.mp4", FRAMES, "mpeg4", "yuv420p")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(tp.InputError, match=r"a\.mp4: it is damaged, unfinished"):
        frames(path)


def test_a_dropped_series_ends_its_threads(av, tmp_path):
    before = threading.active_count()
    next(tp.read_frames(write(av, tmp_path / "a.avi", FRAMES, "ffv1", "gray")))
    assert threading.active_count() == before


def test_a_video_needs_read_frames_and_its_extra(tmp_path, monkeypatch):
    (path := tmp_path / "a.mp4").write_bytes(b"\0\0\0\x18ftypisom")
    with pytest.raises(tp.InputError, match=r"a video.*read_frames"):
        tp.read_image(path)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(tp.InputError, match=r"a\.mp4.*pip install '\.\[video\]'"):
        frames(path)
