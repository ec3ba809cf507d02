"""PGM, PPM and PFM. Pillow would stretch 12-bit samples to 16 bits, and cut colour to 8."""

import math
import re
from typing import Any, BinaryIO

import numpy as np

from tiepoint.images.formats.pixels import Options, Pixels, check_size, finished, stretched, too_short

_COMMENT = rb"#[^\r\n]*+"
# The form, width, height, and white value or, for floats, a scale whose sign is the byte order.
_HEADER = re.compile(
    rb"P(.)%b(\d+)%b(\d+)%b([-+.\deE]+)(?:%b)?\s" % (*[rb"(?:\s|%b)++" % _COMMENT] * 3, _COMMENT)
)
_LONGEST_HEADER = 1 << 20


def read(file: BinaryIO, options: Options) -> Pixels:
    """The file's first image."""
    header = _HEADER.match(file.read(_LONGEST_HEADER))
    if not header or not all(numbers := [float(field) for field in header.groups()[1:]]):
        raise ValueError("it is damaged: its header gives no size and range")
    form, (width, height, white) = header[1], map(int, numbers)
    check_size(width, height)
    shape = height, width, 3 if form in b"36F" else 1
    if form in b"fF":
        dtype: np.dtype[Any] = np.dtype("<f4" if numbers[2] < 0 else ">f4")
    elif 0 < white < 65536:
        dtype = np.dtype("u1" if white < 256 else ">u2")
    else:
        raise ValueError(f"it is damaged: its white value is {white}")
    file.seek(header.end())
    count = math.prod(shape)
    if form in b"23":
        samples = np.array(re.sub(_COMMENT, b"", file.read()).split()[:count], dtype)
    else:
        data = file.read()
        samples = np.frombuffer(data, dtype, min(count, len(data) // dtype.itemsize))
    if len(samples) < count:
        raise too_short(width, height)
    samples = samples.reshape(shape)
    return finished(samples[::-1] if form in b"fF" else stretched(samples, white), options)
