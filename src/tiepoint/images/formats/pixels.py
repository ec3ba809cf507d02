"""What all decoders share: the options, the limit on pixels, and the steps from samples to an image."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError
from tiepoint.images.frame import MAX_PIXELS
from tiepoint.images.intensity import BLUE, GREEN, RED

Pixels = NDArray[Any]
Page = tuple[str, Callable[[], Pixels]]
"""A frame's place in its file, such as "page 3" or "" for the only one, and what decodes it on any thread."""

RAW = "it is a camera's raw file; export it as TIFF or JPEG with a raw converter such as darktable"
ZERO_FILLED = "it is damaged: it ends in zeros, as after an interrupted copy; copy it again"
_EXTRAS = {"av": "video", "pillow_heif": "heic"}
# For each EXIF orientation: whether to transpose, and then the steps along rows and columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_PIXELS_IN_CACHE = 1 << 15
_filters_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit it from a thread that is decoding ahead
    os.register_at_fork(
        before=_filters_lock.acquire,
        after_in_parent=_filters_lock.release,
        after_in_child=_filters_lock.release,
    )


class Options(NamedTuple):
    """The options of `read_image` and `read_frames`, checked."""

    upright: bool = True
    color: bool = False
    channel: int | None = None

    @property
    def grey(self) -> bool:
        """Whether a decoder may skip the colours."""
        return not self.color and self.channel is None


@contextmanager
def read_errors(name: object, place: str = "") -> Iterator[None]:
    """Turn whatever a decoder raises into an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, ImportError) and (extra := _EXTRAS.get(error.name or "")):
            reason = f"it needs the {extra} extra; in tiepoint's folder, pip install '.[{extra}]'"
        raise InputError(f"cannot read {name}{place and ', '}{place}: {reason}") from error


@contextmanager
def quietly(library: str) -> Iterator[list[logging.LogRecord]]:
    """Collect what a library logs on this thread, in place of showing it. What matters becomes an error."""
    logger, thread = logging.getLogger(library), threading.get_ident()
    remarks: list[logging.LogRecord] = []

    def from_elsewhere(record: logging.LogRecord) -> bool:
        if here := threading.get_ident() == thread:
            remarks.append(record)
        return not here

    # A new list each time, since another thread may be going through the old one.
    with _filters_lock:
        logger.filters = [from_elsewhere, *logger.filters]
    try:
        yield remarks
    finally:
        with _filters_lock:
            logger.filters = [other for other in logger.filters if other is not from_elsewhere]


def check_size(width: int, height: int) -> None:
    """Refuse an image by its header, before any memory is taken."""
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"it has {width:,} × {height:,} pixels, and the limit is {MAX_PIXELS:,}; crop or shrink it"
        )


def too_short(width: int, height: int) -> ValueError:
    """The error for a file that lacks some of its pixels."""
    return ValueError(
        f"it is damaged or truncated: too short to hold the {width:,} × {height:,} pixels that it claims"
    )


def chosen_channel(channel: int | None, count: int) -> int:
    """The caller's choice among a file's channels, which only a file with one can do without."""
    if channel is None and count > 1:
        raise ValueError(
            f"it has {count} channels; choose one from 0 to {count - 1} with channel=, as in "
            "read_frames(path, channel=0), or with --channel in tiepoint track or align; or save one alone"
        )
    if channel and channel >= count:
        raise ValueError(f"it has no channel {channel}; its last is {count - 1}")
    return channel or 0


def stretched(samples: Pixels, white: int) -> Pixels:
    """Samples of fewer than eight bits as 0..255, which is what uint8 stands for. Others stay as they are."""
    if white >= 128:
        return samples
    levels: Pixels = np.rint(np.arange(256) / white * 255).clip(max=255).astype(np.uint8)[samples]
    return levels


def finished(samples: Pixels, options: Options, orientation: Any = None) -> Pixels:
    """The caller's image from (H, W) or (H, W, n) samples, which are grey or RGB, and then alpha."""
    if samples.ndim == 3:
        samples = samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]
    if options.channel is not None:
        planes = np.atleast_3d(samples)
        samples = planes[..., chosen_channel(options.channel, planes.shape[2])]
    elif samples.ndim == 3 and not options.color:
        samples = _luma(samples)
    if options.upright:
        samples = turned(samples, orientation)
    if options.color and samples.ndim == 2:
        samples = np.dstack([samples] * 3)
    return np.require(samples, samples.dtype.newbyteorder("="), ["C", "W"])


def turned(samples: Pixels, orientation: Any) -> Pixels:
    """A view with an EXIF orientation applied."""
    if orientation not in _TURNS:
        return samples
    transpose, row_step, column_step = _TURNS[orientation]
    return (samples.swapaxes(0, 1) if transpose else samples)[::row_step, ::column_step]


def _luma(rgb: Pixels) -> Pixels:
    """Grey in the samples' own dtype."""
    if rgb.dtype == np.uint8:
        from PIL import Image

        return np.array(Image.fromarray(rgb).convert("L"))
    grey = np.empty(rgb.shape[:2], rgb.dtype.newbyteorder("="))
    exact = rgb.dtype.kind == "u" and rgb.itemsize == 2
    weights = np.array([RED, GREEN, BLUE], np.uint32) if exact else np.array([RED, GREEN, BLUE]) / 65536
    rows = 1 + _PIXELS_IN_CACHE // rgb.shape[1]
    with np.errstate(invalid="ignore"):
        for top in range(0, len(rgb), rows):
            total = sum(rgb[top : top + rows, :, at] * weight for at, weight in enumerate(weights))
            if rgb.dtype.kind != "f":
                total = (total + 32768) >> 16 if exact else np.rint(total)
            grey[top : top + rows] = total
    return grey
