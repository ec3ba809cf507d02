"""Speckle patterns under known motions, for the tests and the benchmarks of correlation."""

from functools import cache

import numpy as np
from scipy import ndimage


@cache
def _pattern(height, width, seed):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(height, width)), 1.5, mode="wrap"
    )
    return ndimage.spline_filter(128 + 40 * noise / noise.std(), 5, mode="grid-wrap")


def speckle(shape, source=None, seed=0):
    """A float64 pattern around 128. `source` takes (N, 2) pixels to where their pattern came from."""
    xy = np.indices(shape, float)[::-1].reshape(2, -1).T
    xy = xy if source is None else source(xy)
    values = ndimage.map_coordinates(
        _pattern(*shape, seed), xy.T[::-1], order=5, mode="grid-wrap", prefilter=False
    )
    return values.reshape(shape)


def moved(shape, matrix):
    """The pattern after a 3 × 3 affine motion."""
    return speckle(shape, lambda xy: xy + displacement(np.linalg.inv(matrix), xy))


def displacement(matrix, xy):
    return xy @ matrix[:2, :2].T + matrix[:2, 2] - xy


def motion(shape, shift=(0, 0), stretch=(1, 1), degrees=0):
    """The matrix of a stretch and then a turn about the image's centre, and then a shift."""
    cos, sin, centre = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), np.divide(shape[::-1], 2)
    linear = np.array([[cos, -sin], [sin, cos]]) * stretch
    return np.vstack([np.column_stack([linear, centre - linear @ centre + shift]), [0, 0, 1]])


def photographed(image, noise=2, seed=0):
    """Through an 8-bit camera with so much noise."""
    return as_bytes(image + np.random.default_rng(seed).normal(0, noise, image.shape))


def as_bytes(image):
    return np.rint(image).clip(0, 255).astype(np.uint8)
