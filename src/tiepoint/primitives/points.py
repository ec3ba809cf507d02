"""A caller's points."""

from typing import Any

import numpy as np

from tiepoint.devices.call import array_module, as_array, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError


def as_points(name: str, value: Any) -> Array:
    """An (N, 2) array, where it is. An empty list and OpenCV's (N, 1, 2) will do."""
    xy = as_array(name, value)
    if xy.shape[1:] == (2,):
        return xy
    if xy.shape != (0,) and xy.shape[1:] != (1, 2):
        raise InputError(f"{name} must have the shape (N, 2), as x and y, not {xy.shape}")
    return xy.reshape(-1, 2)


def require_finite(name: str, column: Array) -> None:
    """Refuse an array with a row for each point if one of them is NaN or infinite."""
    if not array_module(column).isfinite(column).all():
        row = np.argwhere(~np.isfinite(to_host(column)))[0, 0]
        raise InputError(f"{name} is not finite in row {row}; leave that point out")
