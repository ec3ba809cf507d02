"""Renders the corner of a room whose walls show scikit-image's sample photos."""

from functools import cache

import numpy as np
from scipy import ndimage
from skimage import color, data, transform

SHAPE, FOCAL, WALL, TEXELS = (480, 640), 620.0, 4.0, 480


@cache
def _walls():
    """Square photos of the planes x = 0, y = 0 and z = 0, indexed by their two other coordinates."""
    upright = data.chelsea()[:, 90:390, :], data.coffee()[:, 100:500, :], color.gray2rgb(data.gravel())
    return [transform.resize(np.rot90(photo, -1), (TEXELS, TEXELS)) for photo in upright]


def view(bearing, distance=7.0, height=2.6):
    """The room from a camera that stands `bearing` degrees from one wall, as RGB bytes."""
    turn = np.radians(bearing)
    centre = np.array([distance * np.cos(turn), distance * np.sin(turn), height])
    forward = (0.8, 0.8, 1.3) - centre
    right = np.cross(forward, (0, 0, 1))
    axes = np.array([right, np.cross(forward, right), forward])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    y, x = (np.indices(SHAPE).reshape(2, -1).T - np.divide(SHAPE, 2)).T
    rays = np.column_stack([x, y, np.full_like(x, FOCAL)]) @ axes
    depths = np.where(rays < 0, centre, np.inf) / np.abs(rays).clip(1e-9)
    points, nearest = centre + rays * depths.min(axis=1, keepdims=True), depths.argmin(axis=1)
    pixels = np.ones((len(rays), 3))
    for wall, photo in enumerate(_walls()):
        places = np.delete(points[nearest == wall], wall, axis=1).T * TEXELS / WALL
        pixels[nearest == wall] = np.transpose(
            [ndimage.map_coordinates(photo[..., channel], places, order=1, cval=0.85) for channel in range(3)]
        )
    return (255 * pixels).round().astype(np.uint8).reshape(*SHAPE, 3)
