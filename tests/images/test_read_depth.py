"""Deep and colour images in the formats other than TIFF."""

import struct
import sys

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tiepoint as tp
from support import texture
from tiepoint.images.read import read_exif

COLOUR = np.dstack([texture(40, 56, seed) for seed in range(3)])
# Colour that changes slowly, for the formats that blur it.
TINTED = COLOUR[..., :1] // 2 + np.uint8([40, 0, 90])
LUMA = [0.299, 0.587, 0.114]


def deep(bits, channels=3):
    return np.random.default_rng(bits).integers(0, 1 << bits, (40, 56, channels), np.uint16)


def check(path, samples):
    """The file holds these grey or RGB samples, and perhaps alpha."""
    rgb = samples[..., [0, 1, 2] if samples.shape[2] > 2 else [0, 0, 0]]
    assert_array_equal(tp.read_image(path, color=True), rgb, strict=True)
    grey = tp.read_image(path)
    assert grey.dtype == samples.dtype and grey.flags.writeable and grey.flags.c_contiguous
    assert_allclose(grey, rgb @ LUMA, atol=0.5 + 1e-5 * rgb.max())


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".ppm", ".webp", ".jp2"])
@pytest.mark.parametrize("channels", [1, 3])
def test_color(tmp_path, suffix, channels):
    Image.fromarray(COLOUR[..., :channels].squeeze()).save(path := tmp_path / f"a{suffix}", lossless=True)
    check(path, COLOUR[..., :channels])


def test_a_jpeg_in_colour_is_upright(tmp_path):
    (image := Image.fromarray(TINTED)).getexif()[274] = 6
    image.save(path := tmp_path / "a.jpg", exif=image.getexif(), quality=100)
    assert_allclose(tp.read_image(path, color=True), np.rot90(TINTED, -1), atol=3)


@pytest.mark.parametrize("channels", [3, 4])
def test_16_bit_colour_png(tmp_path, channels):
    pytest.importorskip("imagecodecs")
    samples = deep(16, channels)
    cv2.imwrite(str(path := tmp_path / "a.png"), samples[..., [2, 1, 0, 3][:channels]])
    check(path, samples)


@pytest.mark.parametrize("form", ["jp2", "j2k"])
@pytest.mark.parametrize(("bits", "channels"), [(12, 1), (16, 1), (10, 3), (16, 4)])
def test_deep_jpeg_2000(tmp_path, form, bits, channels):
    encode = pytest.importorskip("imagecodecs").jpeg2k_encode
    samples = deep(bits, channels)
    (path := tmp_path / "a.jp2").write_bytes(encode(samples.squeeze(), codecformat=form, bitspersample=bits))
    check(path, samples)


@pytest.mark.parametrize("white", [200, 255, 256, 1023, 4095, 65535])
@pytest.mark.parametrize("form", [2, 3, 5, 6])
def test_pgm_and_ppm_keep_their_values(tmp_path, white, form):
    samples = (deep(16, 3 if form in (3, 6) else 1) % np.int32(white + 1)).astype(np.min_scalar_type(white))
    text = " ".join(map(str, samples.ravel())).encode()
    binary = samples.astype(samples.dtype.newbyteorder(">")).tobytes()
    header = f"P{form}\n# exposure 12 ms\n56  40 # size\n{white}\n".encode()
    (path := tmp_path / "a.pnm").write_bytes(header + (text if form < 5 else binary))
    check(path, samples)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(tp.InputError, match=r"a\.pnm.*truncated"):
        tp.read_image(path)


def test_fewer_than_eight_bits_are_stretched(tmp_path):
    for contents, expected in ((b"P5 3 1 15\n\0\5\x0f", [0, 85, 255]), (b"P1 3 1 1 0 1", [0, 255, 0])):
        (path := tmp_path / "a.pnm").write_bytes(contents)
        assert tp.read_image(path).tolist() == [expected]


@pytest.mark.parametrize("channels", [1, 3])
def test_pfm(tmp_path, channels):
    samples = COLOUR[..., :channels].astype(np.float32) / 7 - 3
    cv2.imwrite(str(path := tmp_path / "a.pfm"), samples[..., ::-1])
    check(path, samples)


def test_avif(tmp_path):
    (tags := Image.Exif())[274] = 6
    Image.fromarray(TINTED).save(path := tmp_path / "a.avif", quality=100, exif=tags, speed=10)
    assert_allclose(tp.read_image(path, color=True), np.rot90(TINTED, -1), atol=3)
    assert_allclose(tp.read_image(path, upright=False), TINTED @ LUMA, atol=3)


@pytest.mark.parametrize("channels", [1, 3])
def test_deep_avif(tmp_path, channels):
    encode, samples = pytest.importorskip("imagecodecs").avif_encode, deep(10, channels)
    (path := tmp_path / "a.avif").write_bytes(
        encode(samples.squeeze(), level=100, bitspersample=10, speed=10)
    )
    check(path, samples)


def test_heic_is_upright_has_its_tags_and_registers_no_plugin(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    tags = Image.Exif()
    tags.update({274: 6, 271: "Maker"})
    file = heif.from_bytes("RGB", (56, 40), TINTED.tobytes())
    file.save(path := tmp_path / "a.HEIC", quality=-1, exif=tags.tobytes())
    assert_allclose(tp.read_image(path, color=True), np.rot90(TINTED, -1), atol=3)
    assert_allclose(next(tp.read_frames(tmp_path)), np.rot90(TINTED @ LUMA, -1), atol=3)
    assert read_exif(path)[271] == "Maker"
    assert "HEIF" not in Image.OPEN
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(tp.InputError, match=r"a\.HEIC"):
        tp.read_image(path)


def test_a_deep_heic_of_several_images(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    images, file = [deep(10), deep(10)[::-1]], heif.HeifFile()
    for image in images:
        file.add_frombytes("RGB;16", (56, 40), (image << 6).tobytes())
    file.save(path := tmp_path / "a.heic", quality=-1, chroma=444, matrix_coefficients=0)
    assert_allclose(list(tp.read_frames(path, color=True)), images, atol=1)


@pytest.mark.parametrize("suffix", [".pgm", ".heic", ".avif"])
def test_a_header_past_the_limit_on_pixels(tmp_path, suffix):
    path, image = tmp_path / f"a{suffix}", Image.new("RGB", (128, 64))
    (pytest.importorskip("pillow_heif").from_pillow(image) if suffix == ".heic" else image).save(path)
    true, claimed = (struct.pack(">4s4xII", b"ispe", *size) for size in (image.size, (17_000, 17_000)))
    path.write_bytes(path.read_bytes().replace(true, claimed).replace(b"128 64", b"17000 17000"))
    # libavif has the same limit, and meets it first.
    with pytest.raises(tp.InputError, match="AVIF" if suffix == ".avif" else "limit is 268,435,456"):
        tp.read_image(path)


def test_heic_names_its_extra(tmp_path, monkeypatch):
    (path := tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(tp.InputError, match=r"a\.heic.*pip install '\.\[heic\]'"):
        tp.read_image(path)
