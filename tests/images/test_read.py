import io
import os
import struct
import subprocess
import sys
import zlib
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import tiepoint as tp
from support import data_path, texture

GREY = texture(40, 56)
COLOUR = np.dstack([texture(40, 56, seed) for seed in range(3)])
LUMA = [0.299, 0.587, 0.114]


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def test_every_public_sample_has_opencvs_grey_values():
    paths = [path for path in data_path("images").rglob("*.*") if path.suffix in (".jpg", ".png", ".tif")]
    assert len(paths) >= 16
    for path in paths:
        if path.stem in ("basn2c16", "basn4a16", "basn6a16") and not find_spec("imagecodecs"):
            continue
        expected = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        grey = tp.read_image(path)
        assert grey.dtype == expected.dtype, path
        expected = expected[..., 2::-1] @ LUMA if expected.ndim == 3 else expected.astype(float)
        assert grey.shape == expected.shape, path
        # A JPEG's luma differs from that of its clipped colours, and OpenCV rounds CMYK up.
        error = np.abs(grey - expected)
        assert error.mean() < 1.5 if path.suffix == ".jpg" else error.max() < 0.51 + 1e-5 * grey.max(), path


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".ppm", ".webp", ".jp2", ".jpg"])
def test_colour_becomes_luma(tmp_path, suffix):
    Image.fromarray(COLOUR).save(path := tmp_path / f"colour{suffix}", lossless=True, quality=100)
    grey = tp.read_image(path)
    assert grey.dtype == np.uint8 and grey.flags.writeable and grey.flags.c_contiguous
    np.testing.assert_allclose(grey, COLOUR @ LUMA, atol=2 if suffix == ".jpg" else 0.51)


@pytest.mark.filterwarnings("error")
def test_a_palette_is_looked_up_and_its_transparency_ignored(tmp_path):
    image = Image.fromarray(COLOUR).quantize(16)
    image.save(path := tmp_path / "palette.png", transparency=bytes(range(16)))
    np.testing.assert_allclose(tp.read_image(path), np.asarray(image.convert("RGB")) @ LUMA, atol=0.51)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        *[(f"deep{suffix}", GREY.astype(np.uint16) * 251) for suffix in (".png", ".tif", ".pgm")],
        ("float.tif", GREY.astype(np.float32) / 7 - 3),
        ("signed.tif", GREY.astype(np.int32) * -70_000),
        ("unsigned.tif", GREY.astype(np.uint32) * 16_000_001),
    ],
)
def test_deep_grey_is_kept(tmp_path, name, pixels):
    assert cv2.imwrite(str(tmp_path / name), pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (".tif" in name))
    np.testing.assert_array_equal(tp.read_image(tmp_path / name), pixels, strict=True)


def test_16_bit_grey_is_kept_beside_alpha_and_when_big_endian(tmp_path):
    pytest.importorskip("imagecodecs")
    pixels = GREY.astype(np.uint16) * 251
    rows = np.dstack([pixels, ~pixels]).astype(">u2")
    (tmp_path / "alpha.png").write_bytes(png(56, 40, 16, 4, [row.tobytes() for row in rows]))
    Image.fromarray(pixels.astype(">u2")).save(tmp_path / "big.tif")
    for name in ("alpha.png", "big.tif"):
        np.testing.assert_array_equal(tp.read_image(tmp_path / name), pixels, strict=True)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(tmp_path, suffix, orientation):
    image = Image.fromarray(GREY)
    image.getexif()[274] = orientation
    image.save(path := tmp_path / f"turned{suffix}", exif=image.getexif(), quality=100)
    tolerance = 2 if suffix == ".jpg" else 0
    np.testing.assert_allclose(tp.read_image(path), ImageOps.exif_transpose(image), atol=tolerance)
    np.testing.assert_allclose(tp.read_image(path, upright=False), GREY, atol=tolerance)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_damaged_exif_does_not_cost_the_pixels(tmp_path, suffix):
    Image.fromarray(GREY).save(path := tmp_path / f"a{suffix}", exif=b"Exif\0\0not a TIFF", quality=100)
    np.testing.assert_allclose(tp.read_image(path), GREY, atol=2)


@pytest.mark.parametrize("name", ["église de nuit.PNG", "写真 1.JPG", "no suffix"])
def test_the_name_does_not_matter(tmp_path, name):
    Image.fromarray(GREY).save(tmp_path / name, "PNG")
    np.testing.assert_array_equal(tp.read_image(str(tmp_path / name)), GREY)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    Image.fromarray(COLOUR).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(tp.InputError, match=path.name):
        tp.read_image(path)


def test_what_is_no_image_is_named(tmp_path):
    (tmp_path / "notes.png").write_text("not a picture")
    for path, reason in [("notes.png", "not an image"), ("absent.png", "No such file"), ("", "directory")]:
        with pytest.raises(tp.InputError, match=f"{tmp_path / path}: .*{reason}"):
            tp.read_image(tmp_path / path)
    with pytest.raises(tp.InputError, match="name of a file"):
        tp.read_image(GREY)


@pytest.mark.parametrize(("side", "reason"), [(60_000, "limit is 268,435,456"), (16_000, "too short")])
def test_a_small_file_that_claims_a_huge_size(tmp_path, side, reason):
    (tmp_path / "huge.png").write_bytes(png(side, side, 8, 0, [bytes(side)]))
    Image.fromarray(GREY).save(jpeg := tmp_path / "huge.jpg")
    jpeg.write_bytes(
        jpeg.read_bytes().replace(struct.pack(">BHH", 8, 40, 56), struct.pack(">BHH", 8, side, side))
    )
    for name in ("huge.png", "huge.jpg"):
        with pytest.raises(tp.InputError, match=f"{name}.*{reason}"):
            tp.read_image(tmp_path / name)


def test_pixels_that_a_tiff_or_a_jpeg_2000_only_claims_are_not_invented(tmp_path):
    claims = {
        "tall.tif": [struct.pack("<HHII", 257, 4, 1, height) for height in (40, 80)],
        "huge.jp2": [struct.pack(">II", *size) for size in ((40, 56), (16_000, 16_000))],
    }
    for name, (true, claimed) in claims.items():
        Image.fromarray(GREY).save(path := tmp_path / name)
        path.write_bytes(path.read_bytes().replace(true, claimed))
        with pytest.raises(tp.InputError, match=f"{name}.*too short"):
            tp.read_image(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_pillows_limit_neither_applies_nor_changes(tmp_path, monkeypatch, suffix):
    Image.new("L", (2000, 1500), 128).save(path := tmp_path / f"flat{suffix}", optimize=True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert tp.read_image(path).shape == (1500, 2000)
    assert Image.MAX_IMAGE_PIXELS == 1000


@pytest.mark.parametrize(("format", "progressive"), [("JPEG", False), ("JPEG", True), ("PNG", False)])
def test_a_file_that_ends_in_zeros_is_damaged_unless_they_follow_its_end(tmp_path, format, progressive):
    # The comment has an end marker, as a camera's thumbnail does.
    Image.fromarray(COLOUR).save(
        path := tmp_path / "a.jpg", format, progressive=progressive, comment=b"\xff\xd9"
    )
    whole, expected = path.read_bytes(), tp.read_image(path)
    for padding in (bytes(99), b"a motion photo's video" + bytes(99)):
        path.write_bytes(whole + padding)
        np.testing.assert_array_equal(tp.read_image(path), expected)
    for lost in (20, len(whole) // 2):
        path.write_bytes(whole[:-lost] + bytes(lost))
        with pytest.raises(tp.InputError, match=r"a\.jpg.*ends in zeros"):
            tp.read_image(path)


@pytest.mark.parametrize("suffix", [".avif", ".heic", ".tif"])
def test_other_files_that_end_in_zeros(tmp_path, suffix):
    path, pixels = tmp_path / f"a{suffix}", np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8)
    if suffix == ".heic":
        pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(pixels)).save(path, quality=90)
    elif suffix == ".tif":
        pytest.importorskip("imagecodecs")
        tifffile.imwrite(path, pixels, compression="jpeg")
    else:
        Image.fromarray(pixels).save(path, quality=95, speed=10)
    whole = path.read_bytes()
    path.write_bytes(whole + struct.pack(">I4s5000x", 5008, b"free"))
    assert tp.read_image(path).shape == pixels.shape
    path.write_bytes(whole[:-5000] + bytes(5000))
    with pytest.raises(tp.InputError, match="ends in zeros"):
        tp.read_image(path)


def test_a_tiff_whose_mark_has_the_wrong_byte_order(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.tif")
    path.write_bytes(b"II\0*" + path.read_bytes()[4:])
    np.testing.assert_array_equal(tp.read_image(path), GREY)


def test_a_raw_file_is_named_with_its_remedy(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "preview.NEF", "TIFF")
    (tmp_path / "canon").write_bytes(b"\0\0\0\x18ftypcrx \0\0\0\1")
    (tmp_path / "sigma.x3f").write_bytes(b"FOVb")
    for path in tmp_path.iterdir():
        with pytest.raises(tp.InputError, match=f"{path.name}: .*raw file; export it"):
            tp.read_image(path)


@pytest.mark.skipif(sys.platform != "linux", reason="names a pipe by its descriptor")
@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_pipe(format):
    Image.fromarray(GREY).save(data := io.BytesIO(), format)
    outlet, inlet = os.pipe()
    with open(outlet, "rb"):  # noqa: PTH123
        os.write(inlet, data.getvalue())
        os.close(inlet)
        np.testing.assert_array_equal(list(tp.read_frames(f"/dev/fd/{outlet}")), [GREY])


def test_jpeg_and_png_load_no_other_formats_library(tmp_path):
    for name in ("a.jpg", "b.png"):
        Image.fromarray(COLOUR).save(tmp_path / name)
    code = (
        "import sys, tiepoint as tp; tp.read_image('a.jpg'); list(tp.read_frames('.')); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "PIL.PngImagePlugin" in loaded
    assert not {"tifffile", "imagecodecs", "av", "pillow_heif"} & set(loaded)
