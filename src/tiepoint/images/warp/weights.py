"""The weights of the interpolations other than the linear one, as tables that every device reads."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

INTERPOLATIONS = ("nearest", "linear", "cubic", "lanczos")

# A position is rounded to this many steps in a pixel, which is as fine as float32 is at x = 8,192.
_PHASES = 1024
_LANCZOS_LOBES = 4


@cache
def weights_of(interpolation: str) -> NDArray[np.float32]:
    """(phases + 1, taps): row p weights the pixels about a position p / phases beyond pixel taps / 2 - 1."""
    if interpolation == "nearest":
        return np.eye(2, dtype=np.float32)
    reach = 2 if interpolation == "cubic" else _LANCZOS_LOBES
    d = np.abs(np.arange(1 - reach, reach + 1) - np.linspace(0, 1, _PHASES + 1)[:, None])
    if interpolation == "cubic":
        # Keys (1981) with a = -1/2, the only one of his kernels that leaves a ramp in its place.
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    else:
        # Rounded, so that whole distances have no weight at all.
        weights = (np.sinc(d) * np.sinc(d / reach)).round(12)
    table: NDArray[np.float32] = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return table
