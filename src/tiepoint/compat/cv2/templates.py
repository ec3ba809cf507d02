"""`matchTemplate`. Each method follows from the two sides' covariance, means and variances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint.compat.cv2 import constants as cv
from tiepoint.compat.cv2.arguments import offered, optional_array, required_image, written_to
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.handover import like_opencv
from tiepoint.correlation.cpu.products import window_products
from tiepoint.correlation.cpu.window_sums import (
    LANES,
    load_some,
    move_down,
    store_some,
    sums_pitch,
    window_sums,
)
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, f64, helper, parallel_kernel
from tiepoint.devices.cpu.signatures import ByteOrFloat, In2, In3, Out2
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.registry import choose_device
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
# Floats of this size, or of its inverse, still have products whose sums fit float32.
_PLAIN = 1e12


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
    if np.greater(templ.shape, image.shape).any():
        raise InputError(f"the template {templ.shape[:2]} is larger than the image {image.shape[:2]} one way")
    planes = np.ascontiguousarray(np.moveaxis(image, 2, 0))
    patterns = np.moveaxis(templ, 2, 0)
    # On the CPU all channels can share one pass of FFTs, unless the pixels need normxcorr's care.
    together = choose_device("auto").kind == "cpu" and all(_is_plain(one, method) for one in (planes, templ))
    scores = [] if together else list(map(tp.normxcorr, patterns, planes))
    if method == cv.TM_CCOEFF_NORMED and len(scores) == 1:
        return written_to(result, scores[0])
    patterns = patterns.astype(np.float64, order="C")
    if together and method == cv.TM_CCORR:
        return written_to(result, window_products(patterns, planes, 0.0))
    with np.errstate(over="ignore", invalid="ignore"):
        if not together and planes.dtype != np.uint8:
            # normxcorr has marked the windows with a pixel that is not finite; a running sum would spread it.
            planes = np.nan_to_num(planes.astype(np.float32), copy=False, posinf=0, neginf=0)
        moments = np.empty((len(planes), 2))
        moments[:, 0] = patterns.mean((1, 2))
        patterns -= moments[:, :1, None]
        moments[:, 1] = np.einsum("cyx,cyx->c", patterns, patterns)
    combined = window_products(patterns, planes, 0.0) if together else np.zeros_like(scores[0])
    if not (together and method == cv.TM_CCOEFF):
        band, each = max(_LEAST_BAND, 2 * len(templ)), np.array(scores, np.float32, ndmin=3)
        in_parallel(
            _combine, len(combined), band, planes, each, moments, measure, normed, combined, grain=band
        )
    return written_to(result, combined)


def _is_plain(pixels: NDArray[Any], method: int) -> bool:
    """Whether none is missing, their products fit float32, and no offset can drown a variance."""
    if pixels.dtype != np.float32 or method == cv.TM_CCOEFF_NORMED:
        return bool(pixels.dtype == np.uint8)
    return bool(1 / _PLAIN < max(pixels.max(), -pixels.min()) < _PLAIN)


@helper
def _normalised(found: Any, energy: Any, own: float, least: float, measure: int) -> Any:
    """NaN stays NaN."""
    ratio = simd.convert(found / simd.sqrt(energy * own), f32)
    ratio = simd.minimum(simd.maximum(ratio, -1), 1)
    ratio = simd.select(energy > (least if own > 0 else np.inf), ratio, 1 if measure == _DIFFERENCE else 0)
    return simd.select(found == found, ratio, np.nan)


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
    """The covariance is in `combined`, or follows from each channel's `scores` if there are any.

    `moments` has the template's mean, and its sum of squares about that, in each channel.
    """
    channels, count, pitch = len(planes), combined.shape[1], sums_pitch(planes.shape[2])
    height, width = planes.shape[1] - len(combined) + 1, planes.shape[2] - count + 1
    columns, running = np.zeros((channels, 2, pitch)), np.zeros((2, pitch))
    sums, spare = np.empty((2, pitch)), np.zeros(LANES, np.float32)
    area, own, least = height * width, 0.0, 0.0
    for channel in range(channels):
        own += moments[channel, 1] + (measure != _COVARIANCE) * area * moments[channel, 0] ** 2
    for row in range(first, stop):
        afresh = row % band == 0
        least = 0.0 if afresh else least
        for channel in range(channels):
            magnitude = move_down(planes[channel], row, height, afresh, 0.0, columns[channel], running)
            least, mean, spread = max(least, _BLACK * magnitude), moments[channel, 0], moments[channel, 1]
            for x in range(0, count, LANES):
                at, (total, energy) = row * count + x, window_sums(running, x, width)
                variation = simd.maximum(energy - total * total * (1 / area), 0)
                if channel:
                    found = simd.load(sums, x, LANES)
                else:
                    found = simd.convert(load_some(combined, at, count - x, spare), f64)
                if scores.size:
                    score = load_some(scores, channel * combined.size + at, count - x, spare)
                    found += simd.convert(score, f64) * simd.sqrt(variation * spread)
                if measure == _COVARIANCE:
                    energy = variation
                else:
                    found += total * mean
                if channel:
                    energy += simd.load(sums, pitch + x, LANES)
                if channel < channels - 1:
                    simd.store(sums, x, found)
                    simd.store(sums, pitch + x, energy)
                    continue
                if measure == _DIFFERENCE:
                    found = simd.maximum(simd.splat(f64(0), LANES), energy + own - found * 2)
                value = (
                    _normalised(found, energy, own, least, measure) if normed else simd.convert(found, f32)
                )
                store_some(combined, at, count - x, value)
