"""TIFFs of every form, written by tifffile or Pillow and read back."""

import logging
import struct
from importlib.util import find_spec

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import tiepoint as tp
from properties.strategies import examples
from support import texture

COLOUR = np.dstack([texture(40, 56, seed) for seed in range(3)])
GREY = COLOUR[..., 0]
LUMA = [0.299, 0.587, 0.114]
CODECS = find_spec("imagecodecs") is not None
needs_codecs = pytest.mark.skipif(not CODECS, reason="needs imagecodecs")
# What each type of sample is read as.
TYPES = {name: name for name in ("u1", "u2", "u4", "u8", "i4", "i8", "f4", "f8")}
TYPES |= {"i1": "i4", "i2": "i4", "f2": "f4"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tiff") / "a.tif"


@st.composite
def layouts(draw):
    options = {"byteorder": draw(st.sampled_from("<>")), "bigtiff": draw(st.booleans())}
    segments = [{}, {"rowsperstrip": 1}, {"rowsperstrip": 5}, {"tile": (16, 16)}, {"tile": (16, 48)}]
    return options | draw(st.sampled_from(segments))


def noise(seed, shape, dtype):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 100, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -(1 << 50)), min(limits.max, 1 << 50), shape, dtype, True)


def write(path, samples, planar=False, **options):
    """A TIFF of (..., H, W, n) samples."""
    if samples.shape[-1] == 1:
        tifffile.imwrite(path, samples[..., 0], **options)
    elif planar:
        tifffile.imwrite(path, np.moveaxis(samples, -1, -3), planarconfig="separate", **options)
    else:
        tifffile.imwrite(path, samples, planarconfig="contig", **options)


def set_tags(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)


@examples(150)
@given(
    layout=layouts(),
    dtype=st.sampled_from(list(TYPES)),
    shape=st.tuples(st.integers(1, 3), st.integers(2, 40), st.integers(2, 40)),
    colours=st.sampled_from([1, 3]),
    alpha=st.booleans(),
    planar=st.booleans(),
    compression=st.sampled_from([None, "zlib", "lzma", *(["lzw", "packbits", "zstd"] if CODECS else [])]),
    predictor=st.booleans(),
)
def test_every_sample_format_and_layout(
    path, layout, dtype, shape, colours, alpha, planar, compression, predictor
):
    pages = noise(shape, (*shape, colours + alpha), dtype)
    predictable = dtype not in ("u8", "i8") and (CODECS or dtype[0] != "f")
    write(
        path,
        pages,
        planar,
        photometric="rgb" if colours == 3 else "minisblack",
        extrasamples=["unassalpha"] * alpha,
        compression=compression,
        predictor=bool(compression and predictor and predictable),
        **layout,
    )
    rgb = pages[..., [0, 1, 2] if colours == 3 else [0, 0, 0]].astype(TYPES[dtype])
    assert_array_equal(np.array(list(tp.read_frames(path, color=True))), rgb, strict=True)
    grey = tp.read_image(path)
    assert grey.dtype == TYPES[dtype] and grey.flags.c_contiguous and grey.flags.writeable
    rounding = 0.5 * (dtype[0] != "f") + 2e-5 * abs(rgb.astype(float)).max()
    assert_allclose(grey, rgb[0] @ np.array(LUMA), atol=rounding if colours == 3 else 0, rtol=1e-9)


@needs_codecs
@examples(60)
@given(
    bits=st.sampled_from([1, 2, 4, 6, 10, 12, 14]),
    shape=st.tuples(st.integers(2, 20), st.integers(2, 20)),
    meaning=st.sampled_from(["minisblack", "miniswhite", "rgb"]),
    order=st.sampled_from("<>"),
    rows=st.integers(1, 20),
)
def test_packed_samples(path, bits, shape, meaning, order, rows):
    count, white = 3 if meaning == "rgb" else 1, (1 << bits) - 1
    values = np.random.default_rng(shape).integers(0, white + 1, (*shape, count))
    packed = np.packbits((values[..., None] >> np.arange(bits)[::-1] & 1).reshape(shape[0], -1), axis=1)
    # As a page of bytes, which then gets the tags of the packed page.
    tifffile.imwrite(
        path, packed, photometric="minisblack", byteorder=order, rowsperstrip=rows, metadata=None
    )
    code = tifffile.PHOTOMETRIC[meaning.upper()]
    set_tags(
        path, ImageWidth=shape[1], BitsPerSample=bits, SamplesPerPixel=count, PhotometricInterpretation=code
    )
    expected = white - values if meaning == "miniswhite" else values
    found = tp.read_image(path, color=True)
    assert found.dtype == ("u1" if bits < 8 else "u2")
    assert_allclose(
        found, np.broadcast_to(expected * (255 / white if bits < 8 else 1), found.shape), atol=0.5
    )


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("u2", 65535), ("i2", -1), ("f4", 0)])
def test_white_is_zero(path, dtype, top):
    tifffile.imwrite(path, values := noise(0, (9, 7), dtype), photometric="miniswhite")
    assert_array_equal(tp.read_image(path), top - values)


@pytest.mark.parametrize(("dtype", "scale"), [("u1", 257), ("u1", 256), ("u1", 1), ("u2", 1)])
def test_a_palette(path, dtype, scale):
    palette, indices = noise(0, (3, np.iinfo(dtype).max + 1), dtype), noise(1, (9, 7), dtype)
    tifffile.imwrite(path, indices, photometric="palette", colormap=palette * np.uint16(scale))
    assert_array_equal(tp.read_image(path, color=True), palette.T[indices], strict=True)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_cmyk_ycbcr_and_premultiplied_colour_are_pillows_at_any_depth(path, planar, scale):
    four = np.dstack([COLOUR, GREY[::-1] | 128])
    forms = [
        (Image.frombytes("CMYK", (56, 40), four.tobytes()), {"photometric": "separated"}),
        (Image.fromarray(COLOUR).convert("YCbCr"), {"photometric": "ycbcr", "subsampling": (1, 1)}),
        (Image.fromarray(four).convert("RGBa"), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
    ]
    for image, options in forms:
        write(path, np.asarray(image) * scale, planar, **options)
        if image.mode == "YCbCr":
            ends = np.multiply([0, 255, 128, 255, 128, 255], int(scale))
            set_tags(path, ReferenceBlackWhite=np.stack([ends, ends * 0 + 1], 1).ravel().tolist())
        expected = (image.convert("RGBA") if image.mode == "RGBa" else image).convert("RGB")
        assert_allclose(tp.read_image(path, color=True) / scale, expected, atol=2, err_msg=image.mode)


@needs_codecs
@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[("1", name) for name in ("raw", "group3", "group4", "tiff_ccitt", "packbits")],
        *[(mode, "tiff_lzw") for mode in ("L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "LAB")],
        *[(mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")],
    ],
)
def test_what_pillow_writes_is_read_as_pillow_reads_it(path, mode, compression):
    Image.fromarray(COLOUR).convert(mode).save(path, compression=compression)
    with Image.open(path) as image:
        expected = image.getchannel("L") if mode == "LAB" else image.convert("L")
    assert_allclose(tp.read_image(path), expected, atol=2 if compression == "jpeg" or mode == "YCbCr" else 0)


@needs_codecs
@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000", "webp", "png", "jpegxl"])
def test_pages_compressed_as_images(path, compression):
    rgb = np.dstack([GREY // 2 + 40, GREY // 2, GREY // 2 + 90])
    tifffile.imwrite(path, rgb, photometric="rgb", compression=compression, tile=(32, 32))
    assert abs(tp.read_image(path, color=True) - rgb.astype(int)).mean() < (
        3 if compression == "jpeg" else 0.1
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("orientation", [1, 6])
def test_subsampled_ycbcr_outside_jpeg(path, monkeypatch, orientation):
    blocks = GREY.reshape(20, 2, 28, 2).swapaxes(1, 2).reshape(20, 28, 4)
    units = np.pad(blocks, [(0, 0), (0, 0), (0, 2)], constant_values=128).reshape(20, 56, 3)
    turn = [(274, "H", 1, orientation)]
    write(path, units, photometric="ycbcr", subsampling=(1, 1), compression="zlib", extratags=turn)
    set_tags(path, ImageLength=40, RowsPerStrip=40, YCbCrSubSampling=(2, 2))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_array_equal(tp.read_image(path), np.rot90(GREY, -(orientation == 6)))
    assert_array_equal(tp.read_image(path, upright=False), GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_in_colour(path, orientation):
    tifffile.imwrite(path, COLOUR, extratags=[(274, "H", 1, orientation)])
    (image := Image.fromarray(COLOUR)).getexif()[274] = orientation
    assert_array_equal(tp.read_image(path, color=True), ImageOps.exif_transpose(image))


def test_wrong_byte_counts_of_uncompressed_strips_do_no_harm(path):
    tifffile.imwrite(path, GREY, rowsperstrip=16)
    for count in (0, 9, 60_000):
        set_tags(path, StripByteCounts=[count] * 3)
        assert_array_equal(tp.read_image(path), GREY)


def test_a_maps_empty_tiles_hold_its_no_data_value(path):
    tiles = iter([np.ones((16, 16), "f4"), None])
    tifffile.imwrite(
        path, tiles, shape=(16, 32), dtype="f4", tile=(16, 16), extratags=[(42113, "s", 0, "-9999")]
    )
    assert_array_equal(tp.read_image(path)[3], [1] * 16 + [-9999] * 16)


@pytest.mark.parametrize(
    ("pixels", "options", "tags", "reason"),
    [
        (GREY.astype("c8"), {}, {}, "COMPLEX.* not supported"),
        (COLOUR.T, {"volumetric": True, "photometric": "minisblack"}, {}, "volume.* not supported"),
        (GREY, {}, {"Compression": 34661}, "JBIG.* not supported"),
        (GREY, {}, {"PhotometricInterpretation": 32844}, "LOGL.* not supported"),
        (GREY, {}, {"PhotometricInterpretation": 32803}, "raw file.*export"),
        (GREY, {"extratags": [(50706, "B", 4, b"\1\4\0\0")]}, {}, "raw file.*export"),
        (GREY, {}, {"ImageWidth": 20_000, "ImageLength": 20_000}, "limit is 268,435,456"),
        (GREY, {"tile": (16, 16)}, {"TileWidth": 1 << 15, "TileLength": 1 << 15}, "limit is 268,435,456"),
        (GREY, {}, {"ImageWidth": 9000, "ImageLength": 9000, "SamplesPerPixel": 999}, "samples.*limit"),
        (GREY, {"compression": "zlib"}, {"ImageLength": 80}, "too short"),
        (GREY, {"compression": "zlib"}, {"ImageWidth": 80}, "cannot be decoded"),
        (GREY, {"compression": "zlib", "rowsperstrip": 20}, {"StripOffsets": (0, 0)}, "too short"),
    ],
)
def test_what_cannot_be_read_is_named(path, caplog, pixels, options, tags, reason):
    tifffile.imwrite(path, pixels, **options)
    set_tags(path, **tags)
    with pytest.raises(tp.InputError, match=f"a.tif: .*{reason}"):
        tp.read_image(path)
    assert not caplog.records and not logging.getLogger("tifffile").filters


def test_pages_that_form_a_loop_end(path):
    tifffile.imwrite(path, np.zeros((120, 2, 5), "u1"), metadata=None)
    with tifffile.TiffFile(path) as file:
        link, first = file.pages.next_page_offset, file.pages[0].offset
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, link, first)
    path.write_bytes(data)
    assert len(list(tp.read_frames(path))) == 120
