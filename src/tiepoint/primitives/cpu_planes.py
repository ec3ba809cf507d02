"""Tables of planes in CPU kernels. A row starts with the fields of a `Plane`."""

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.primitives.plane import Plane

Planes = NDArray[np.int64]


@helper
def plane_at(planes: Planes, index: int) -> Plane:
    return Plane(planes[index, 0], planes[index, 1], planes[index, 2], planes[index, 3])


@helper
def plane_holding(planes: Planes, place: int) -> int:
    """The index of the plane in which an element lies, among planes by ascending offset."""
    index = i64(0)
    while index + 1 < len(planes) and place >= planes[index + 1, 0]:
        index += 1
    return int(index)
