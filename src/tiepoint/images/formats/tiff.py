"""One page of a TIFF: tifffile gives its samples, and the photometric interpretation says what they mean."""

import logging
import math
from typing import Any, BinaryIO

import numpy as np

from tiepoint.images.formats import pillow
from tiepoint.images.formats.pixels import (
    RAW,
    ZERO_FILLED,
    Options,
    Pixels,
    check_size,
    chosen_channel,
    finished,
    quietly,
    stretched,
    too_short,
    turned,
)
from tiepoint.images.frame import MAX_PIXELS

# Photometric interpretations, and the samples that each needs.
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _MASK, _CMYK, _YCBCR = range(7)
_LAB, _MOSAICS = (8, 9, 10), (32803, 34892)
_SAMPLES = {_WHITE_IS_ZERO: 1, _GREY: 1, _RGB: 3, _PALETTE: 1, _MASK: 1, _CMYK: 4, _YCBCR: 1}
_SAMPLES |= dict.fromkeys(_LAB, 1)
_UNCOMPRESSED, _OLD_JPEG, _JPEGS = 1, 6, (7, 33007, 34892)
_UNSPECIFIED, _PREMULTIPLIED = 0, 1
_MOST_SAMPLES = 6 * MAX_PIXELS


def count_bands(page: Any) -> int:
    """The channels of a grey page: several in a multispectral image, while alpha is none."""
    if page.photometric not in (_WHITE_IS_ZERO, _GREY):
        return 1
    return max(1, int(page.samplesperpixel) - sum(extra != _UNSPECIFIED for extra in page.extrasamples))


def read_page(page: Any, file: BinaryIO, options: Options) -> Pixels:
    """The image on a tifffile page. Of several bands, the first unless one is chosen."""
    from tifffile import TIFF

    _check_form(page)
    _check_segments(page)
    orientation = page.tags.valueof(pillow.ORIENTATION_TAG)
    subsampled = page.photometric == _YCBCR and page.is_subsampled and page.compression not in _JPEGS
    if page.compression == _OLD_JPEG or subsampled or page.compression not in TIFF.DECOMPRESSORS:
        return finished(_through_libtiff(page, file, options), options, orientation)
    try:
        with quietly("tifffile") as remarks:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"its pixels cannot be decoded ({error})") from error
    if any(remark.levelno >= logging.ERROR for remark in remarks):  # newer versions fill a short strip up
        raise ValueError("its pixels cannot be decoded (a strip or tile is too short)")
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    if (bands := count_bands(page)) > 1:
        samples = samples[..., chosen_channel(options.channel or 0, bands), None]
        options = options._replace(channel=None)
    if samples.dtype.kind in "if" and samples.itemsize < 4:  # few programs compute with the narrow types
        samples = samples.astype(f"{samples.dtype.kind}4")
    return finished(_interpreted(page, samples, options), options, orientation)


def _name(code: Any) -> str:
    return str(getattr(code, "name", code))


def _check_form(page: Any) -> None:
    if page.photometric in _MOSAICS:
        raise ValueError(RAW)
    if not page.imagewidth or not page.imagelength or not page.dataoffsets:
        raise ValueError("it is damaged or truncated: its page has no pixels")
    check_size(page.imagewidth, page.imagelength)
    if page.imagedepth > 1:
        unsupported = "a volume in one page"
    elif page.dtype is None or page.dtype.kind == "c":
        unsupported = f"{page.bitspersample}-bit samples of the format {_name(page.sampleformat)}"
    elif page.samplesperpixel < _SAMPLES.get(page.photometric, math.inf):
        unsupported = f"{page.samplesperpixel} samples that stand for {_name(page.photometric)}"
    elif page.photometric == _CMYK and page.tags.valueof(332, 1) != 1:
        unsupported = "inks other than CMYK"
    else:
        unsupported = ""
    if unsupported:
        raise ValueError(f"a TIFF with {unsupported} is not supported; save it as grey or RGB pages")
    if page.is_tiled:
        check_size(page.tilewidth, page.tilelength * page.tiledepth)
    if (samples := max(page.size, math.prod(page.chunks))) > _MOST_SAMPLES:
        raise ValueError(f"it has {samples:,} samples, and the limit is {_MOST_SAMPLES:,}; save fewer bands")


def _check_segments(page: Any) -> None:
    """tifffile leaves black what no strip or tile covers."""
    count = math.prod(page.chunked)
    if page.compression == _UNCOMPRESSED and not page.is_tiled and page.photometric != _YCBCR:
        # Some cameras write no byte counts, or wrong ones. Here the page's shape gives them.
        tops = range(0, page.imagelength, page.rowsperstrip or page.imagelength)
        bits = page.bitspersample
        row = (page.imagewidth * (sum(bits) if isinstance(bits, tuple) else bits * page.shaped[4]) + 7) // 8
        if count == len(page.dataoffsets) and all(page.dataoffsets):
            sizes = [row * min(tops.step, page.imagelength - top) for top in tops]
            page.databytecounts = tuple(sizes * page.shaped[0])
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    # A map may leave out the tiles in which it has no data.
    sparse = (page.is_tiled or page.is_geotiff) and any(page.databytecounts)
    end = page.parent.filehandle.size
    if (len(segments) < count and page.compression != _OLD_JPEG) or not all(
        offset + size <= end if offset and size else sparse for offset, size in segments
    ):
        raise too_short(page.imagewidth, page.imagelength)
    if page.compression in _JPEGS:  # the other decoders notice zeros
        offset, size = max(segments)
        with (handle := page.parent.filehandle).lock:
            handle.seek(offset)
            last = handle.read(size)
        if last.endswith(b"\0\0") and not last.rstrip(b"\0").endswith(b"\xff\xd9"):
            raise ValueError(ZERO_FILLED)


def _through_libtiff(page: Any, file: BinaryIO, options: Options) -> Pixels:
    """The old forms that only Pillow's libtiff decodes, as stored."""
    from PIL import Image, TiffImagePlugin

    if page.compression not in TiffImagePlugin.COMPRESSION_INFO or page.bitspersample > 8:
        raise ValueError(
            f"a TIFF with the compression {_name(page.compression)} of {page.bitspersample}-bit "
            f"{_name(page.photometric)} samples is not supported; save it with Deflate or without compression"
        )
    if page.compression == _UNCOMPRESSED:
        raise ValueError("a TIFF of uncompressed, subsampled YCbCr is not supported; save it as RGB")
    with page.parent.filehandle.lock:
        image = pillow.open_image(file, "TIFF")
        while image.tag_v2.offset != page.offset:
            image.seek(image.tell() + 1)
        # With its memory in place, Pillow does not consult its global limit on pixels.
        image.im = Image.new(image.mode, (page.imagewidth, page.imagelength)).im
        orientation = image.getexif().get(pillow.ORIENTATION_TAG)
        samples = pillow.samples_of(image, options)
    # Pillow turns a TIFF as it decodes it. Only the quarter turns do not undo themselves.
    return turned(samples, {6: 8, 8: 6}.get(orientation, orientation))


def _interpreted(page: Any, samples: Pixels, options: Options) -> Pixels:
    """(H, W, n) samples as grey or RGB, with any alpha after them."""
    meaning = page.photometric
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    if meaning == _PALETTE:
        return _looked_up(page, samples[..., 0])
    white = 1
    if samples.dtype.kind != "f":
        # tifffile has stretched samples of unequal depths to their type's range.
        bits = 8 * samples.itemsize if isinstance(page.bitspersample, tuple) else page.bitspersample
        white = (1 << bits - (samples.dtype.kind == "i")) - 1
        if bits < 8:
            samples, white = stretched(samples, white), 255
    colours = samples[..., : 3 if meaning == _RGB else 1]
    if meaning == _CMYK:
        light = (white - samples[..., :3].astype(float)) * (1 - samples[..., 3:4] / white)
        return _rounded(light, samples.dtype, white)
    if meaning == _YCBCR and samples.shape[2] >= 3:
        converted = page.compression in _JPEGS and page.planarconfig == 1 and not page.extrasamples
        return samples if converted else _from_ycbcr(page, samples, white)
    if meaning in _LAB and not options.grey:
        raise ValueError("a TIFF in Lab is read only as grey, its lightness; save it as RGB")
    if page.extrasamples[:1] == (_PREMULTIPLIED,) and samples.shape[2] > colours.shape[2]:
        alpha = samples[..., colours.shape[2], None]
        colours = _rounded(colours * (white / np.where(alpha > 0, alpha, white)), samples.dtype, white)
    # Without the tag, only a fax is negative. Signed numbers have no end of their range to start from.
    if meaning == _WHITE_IS_ZERO and (262 in page.tags or page.bitspersample == 1):
        return {"u": white, "i": -1, "f": 0}[samples.dtype.kind] - colours
    return colours


def _rounded(values: Pixels, dtype: np.dtype[Any], white: int) -> Pixels:
    return (values if dtype.kind == "f" else np.rint(values).clip(0, white)).astype(dtype)


def _looked_up(page: Any, indices: Pixels) -> Pixels:
    if page.colormap is None:
        raise ValueError("it is damaged: its palette is missing")
    palette: Pixels = np.reshape(page.colormap, (3, -1)).T
    if page.bitspersample <= 8:  # the entries should fill 16 bits, but some programs write bytes
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    return palette.take(indices, axis=0)


def _from_ycbcr(page: Any, samples: Pixels, white: int) -> Pixels:
    """As in section 21 of the TIFF 6.0 specification."""

    def ratios(tag: int, default: list[float]) -> Pixels:
        pairs = page.tags.valueof(tag)
        return np.array(default) if pairs is None else np.divide(pairs[::2], pairs[1::2])

    middle = (white + 1) // 2
    red, green, blue = ratios(529, [0.299, 0.587, 0.114])
    zero, full = ratios(532, [0, white, middle, white, middle, white]).reshape(3, 2).T
    y, cb, cr = np.moveaxis(
        (samples[..., :3] - zero) * ([white, middle - 1, middle - 1] / (full - zero)), 2, 0
    )
    r, b = y + cr * (2 - 2 * red), y + cb * (2 - 2 * blue)
    return _rounded(np.dstack([r, (y - red * r - blue * b) / green, b]), samples.dtype, white)
