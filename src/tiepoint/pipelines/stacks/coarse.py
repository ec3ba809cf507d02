"""A first transform without features: the best correlation of two thumbnails, over shifts and turns."""

import math
from collections.abc import Iterator

import numpy as np

from tiepoint.correlation.normxcorr import normxcorr
from tiepoint.devices.device import Device
from tiepoint.geometry.model import Doubles
from tiepoint.images.warp import warp
from tiepoint.pipelines.stacks.pyramid import Pixels, Pyramid, at_level

# A thumbnail has at most this many pixels. Half a step of the turn then moves its corners by about 3.
_THUMBNAIL_PIXELS = 128 * 128
_TURNS = np.radians(sorted(range(-176, 181, 4), key=abs))
# Drift turns a frame little, so this many of the smallest turns are tried first.
_SMALL_TURNS = 5
# The band that is compared, as sigmas. Coarser shading is often the lamp's or the lens's, and stays put.
_DETAIL, _SHADING = 1.0, 6.0
_MIN_SCORE = 0.3


def thumbnail_level(reference: Pyramid) -> int:
    """The level that is small enough to try every shift and turn on."""
    halvings = math.ceil(math.log(reference[0].size / _THUMBNAIL_PIXELS, 4))
    return max(min(halvings, min(reference[0].shape).bit_length() - 6), 0)  # a strip keeps 32 pixels


def guesses(
    reference: Pyramid, frame: Pyramid, turning: bool, by_area: bool, device: Device
) -> Iterator[Doubles]:
    """Rigid matrices from the reference to the frame: the best with a small turn, then any better one.

    With `by_area`, contrast does not count, so that a bold caption cannot outweigh a faint scene.
    """
    level = thumbnail_level(reference)
    if not frame[level].size:
        return
    template, image = _band(reference[level]), _band(frame[level])
    if by_area:
        template, image = np.sign(template), np.sign(image)
    # The template's centre may lie anywhere on the frame.
    image = np.pad(image, [(side // 2, side // 2) for side in template.shape])
    centre, best = (np.array(template.shape[::-1]) - 1) / 2, _MIN_SCORE
    for turns in np.split(_TURNS, [_SMALL_TURNS]) if turning else [_TURNS[:1]]:
        found = None
        for turn in turns:
            matrix, c, s = np.eye(3), math.cos(turn), math.sin(turn)
            matrix[:2, :2] = (c, -s), (s, c)
            matrix[:2, 2] = centre - matrix[:2, :2] @ centre
            scores = normxcorr(warp(template, matrix, template.shape, device=device), image, device=device)
            if scores.max() > best:
                matrix[1::-1, 2] += (
                    np.unravel_index(scores.argmax(), scores.shape) - np.array(template.shape) // 2
                )
                best, found = scores.max(), matrix
        if found is not None:
            yield at_level(found, -level)


def _band(pixels: Pixels) -> Pixels:
    """The difference of two blurs that each leave out holes and the outside, which are then 0."""
    from scipy.ndimage import gaussian_filter

    usable = np.isfinite(pixels)
    both = np.array([np.where(usable, pixels, 0), usable], np.float64)
    fine, coarse = (gaussian_filter(both, (0, s, s), mode="constant")[:, usable] for s in (_DETAIL, _SHADING))
    band = np.zeros_like(pixels)
    band[usable] = fine[0] / fine[1] - coarse[0] / coarse[1]
    return band
