"""The arrays of `Features`, as extractors and their kernels pass them."""

from typing import Any, NamedTuple

import numpy as np

from tiepoint.devices.device import Array


class Points(NamedTuple):
    """What a descriptor depends on: C-contiguous float32 columns of `Features`."""

    xy: Array
    size: Array
    angle: Array


def column_types(descriptor_size: int) -> list[tuple[Any, tuple[int, ...]]]:
    """The dtype and the shape of one row, for each column of a result."""
    return [(np.float32, (2,)), *[(np.float32, ())] * 3, (np.int32, ()), (np.uint8, (descriptor_size,))]


def empty_columns(count: int, descriptor_size: int) -> list[Array]:
    """Uninitialised NumPy columns for `count` features."""
    return [np.empty((count, *row), dtype) for dtype, row in column_types(descriptor_size)]
