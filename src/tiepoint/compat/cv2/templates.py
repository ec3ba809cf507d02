"""`matchTemplate`. Each method follows from `normxcorr`'s score, and both sides' means and variances."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import offered, optional_array, required_image, written_to
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.handover import like_opencv
from tiepoint.devices.cpu.jit import f32, f64, parallel_kernel
from tiepoint.devices.cpu.signatures import ByteOrFloat, In2, In3, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.errors import InputError

_DIFFERENCE, _PRODUCT, _COVARIANCE = range(3)
_METHODS = {
    cv.TM_SQDIFF: (_DIFFERENCE, False),
    cv.TM_SQDIFF_NORMED: (_DIFFERENCE, True),
    cv.TM_CCORR: (_PRODUCT, False),
    cv.TM_CCORR_NORMED: (_PRODUCT, True),
    cv.TM_CCOEFF: (_COVARIANCE, False),
    cv.TM_CCOEFF_NORMED: (_COVARIANCE, True),
}
# Running sums start afresh in each band of rows, so that no thread's result depends on another's.
_LEAST_BAND = 64
# A window's energy below this share of the running sum that it came from is rounding.
_BLACK = 1e-14


@like_opencv
def matchTemplate(image: Any, templ: Any, method: int, result: Any = None, mask: Any = None) -> NDArray[Any]:
    """(H − h + 1, W − w + 1) float32 scores of an (h, w) template in an (H, W) image.

    As in OpenCV, each channel loses its own mean and all are normalised together, and an image that fits
    inside the template changes places with it. TM_CCOEFF_NORMED is 0 where either side is flat.
    """
    measure, normed = offered("method", method, _METHODS, "a TM_ constant")
    if optional_array("mask", mask) is not None:
        raise NotOfferedError("tiepoint does not offer a mask here")
    image, templ = required_image("image", image), required_image("templ", templ)
    if image.shape[2] != templ.shape[2]:
        raise InputError(f"image has {image.shape[2]} channels and templ {templ.shape[2]}; convert one")
    if image.shape != templ.shape and np.less_equal(image.shape, templ.shape).all():
        image, templ = templ, image
    planes, patterns = np.ascontiguousarray(np.moveaxis(image, 2, 0)), np.moveaxis(templ, 2, 0)
    scores = list(map(tp.normxcorr, patterns, planes))
    if method == cv.TM_CCOEFF_NORMED and len(scores) == 1:
        return written_to(result, scores[0])
    with np.errstate(over="ignore", invalid="ignore"):
        if planes.dtype != np.uint8:
            # normxcorr has marked the windows with a pixel that is not finite; a running sum would spread it.
            planes = np.nan_to_num(planes.astype(np.float32), copy=False, posinf=0, neginf=0)
        spreads = patterns.var((1, 2), np.float64) * patterns[0].size
        moments = np.c_[patterns.mean((1, 2), np.float64), spreads]
    combined, band = np.empty_like(scores[0]), max(_LEAST_BAND, 2 * len(templ))
    arguments = band, planes, np.array(scores), moments, measure, normed, combined
    in_parallel(_combine, len(combined), *arguments, grain=band)
    return written_to(result, combined)


@parallel_kernel
def _combine(
    first: int,
    stop: int,
    band: int,
    planes: In3[ByteOrFloat],
    scores: In3[f32],
    moments: In2[f64],
    measure: int,
    normed: bool,
    combined: Out2[f32],
) -> None:
    """`moments` has the template's mean, and its sum of squares about that, in each channel."""
    channels, pitch, count = len(planes), planes.shape[2], combined.shape[1]
    height, width = planes.shape[1] - len(combined) + 1, pitch - count + 1
    area, columns, running = height * width, np.zeros((channels, 2, pitch)), np.zeros((2, pitch + 1))
    value, energy, magnitude = np.empty(count), np.empty(count), 0.0
    for row in range(first, stop):
        if row % band == 0:
            columns[:], magnitude = 0.0, 0.0
        value[:], energy[:], own = 0.0, 0.0, 0.0
        for channel in range(channels):
            sums, squares = columns[channel, 0], columns[channel, 1]
            mean, spread = moments[channel, 0], moments[channel, 1]
            for y in range(row + height - 1 if row % band else row, row + height):
                line = planes[channel, y]
                for x in range(pitch):
                    sums[x] += f64(line[x])
                    squares[x] += f64(line[x]) * f64(line[x])
            total = total_square = 0.0
            for x in range(pitch):
                total, total_square = total + sums[x], total_square + squares[x]
                running[0, x + 1], running[1, x + 1] = total, total_square
            magnitude = max(magnitude, total_square)
            own += spread if measure == _COVARIANCE else spread + area * mean * mean
            line, score = planes[channel, row], scores[channel, row]
            ends, square_ends = running[0, width:], running[1, width:]
            for x in range(count):
                total, total_square = ends[x] - running[0, x], square_ends[x] - running[1, x]
                variation = max(total_square - total * total * (1 / area), 0.0)
                product = score[x] * math.sqrt(spread * variation)
                value[x] += product if measure == _COVARIANCE else product + mean * total
                energy[x] += variation if measure == _COVARIANCE else total_square
            for x in range(pitch):
                sums[x] -= f64(line[x])
                squares[x] -= f64(line[x]) * f64(line[x])
        for x in range(count):
            found = value[x]
            if measure == _DIFFERENCE:
                found = own + energy[x] - 2 * found
                found = 0.0 if found < 0 else found
            if normed and found == found:
                if own > 0 and energy[x] > _BLACK * magnitude:
                    found = min(max(found / math.sqrt(own * energy[x]), -1.0), 1.0)
                else:
                    found = 1.0 if measure == _DIFFERENCE else 0.0
            combined[row, x] = found
