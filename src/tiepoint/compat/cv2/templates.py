"""`matchTemplate`, for TM_CCOEFF_NORMED."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint.compat.cv2.arguments import offered, optional_array, required_image, written_to
from tiepoint.compat.cv2.constants import TM_CCOEFF_NORMED
from tiepoint.compat.cv2.errors import raising_cv2_error
from tiepoint.correlation.normxcorr import window_sums
from tiepoint.errors import InputError


@raising_cv2_error
def matchTemplate(image: Any, templ: Any, method: int, result: Any = None, mask: Any = None) -> NDArray[Any]:
    """(H − h + 1, W − w + 1) float32 scores of an (h, w) template in an (H, W) image; 0 where one is flat.

    As in OpenCV, each channel loses its own mean and all are normalised together, and an image that fits
    inside the template changes places with it.
    """
    offered("method", method, {TM_CCOEFF_NORMED: None}, "TM_CCOEFF_NORMED, or OpenCV's own matchTemplate")
    if optional_array("mask", mask) is not None:
        raise InputError("tiepoint does not offer a mask here; use OpenCV's own matchTemplate")
    image, templ = required_image("image", image), required_image("templ", templ)
    if image.shape[2] != templ.shape[2]:
        raise InputError(f"image has {image.shape[2]} channels and templ {templ.shape[2]}; convert one")
    if image.shape != templ.shape and np.less_equal(image.shape, templ.shape).all():
        image, templ = templ, image
    channels = list(zip(np.moveaxis(templ, 2, 0), np.moveaxis(image, 2, 0), strict=True))
    return written_to(result, tp.normxcorr(*channels[0]) if len(channels) == 1 else _together(channels))


def _together(channels: list[tuple[NDArray[Any], NDArray[Any]]]) -> NDArray[np.float32]:
    """The score over all channels. A channel's covariance is its own score times its two deviations."""
    covariance: Any = 0.0
    template_variance: Any = 0.0
    window_variance: Any = 0.0
    for template, image in channels:
        scores = tp.normxcorr(template, image)
        own, windows = template.var(dtype=np.float64), _window_variances(image, template.shape)
        covariance += scores * np.sqrt(own * windows)
        template_variance += own
        window_variance += windows
    scale = np.sqrt(template_variance * window_variance).clip(np.finfo(float).tiny)
    return np.asarray(covariance / scale, np.float32)


def _window_variances(image: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float64]:
    # normxcorr has marked the windows with a pixel that is not finite; a running sum would spread it.
    values = np.where(np.isfinite(image), image, 0).astype(np.float64)
    values -= values.mean()
    mean, mean_square = (
        window_sums(power, shape)[0] / math.prod(shape) for power in (values, values * values)
    )
    return np.asarray((mean_square - mean * mean).clip(0))
