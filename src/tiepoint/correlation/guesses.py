"""A caller's guess, as the warps that tracking starts from."""

from typing import Any

import numpy as np

from tiepoint.correlation.record import Tracks
from tiepoint.correlation.warps import Warps
from tiepoint.devices.call import as_array, contiguous, to_host
from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, f64, helper, i64, kernel
from tiepoint.devices.cpu.signatures import In2, In3, Out3
from tiepoint.devices.device import Array
from tiepoint.errors import InputError

Guess = Array | Tracks | str | None

# Far beyond any image, and small enough for the kernels' arithmetic to stay finite.
_LARGEST_GUESS = 1e9
_NO_GRADIENT = np.zeros((0, 2, 2), np.float32)


def take_guess(guess: Guess, xy: Array, terms: int) -> Warps | None:
    """A guess other than "features" as warps about the float64 points, on the host. None stays None."""
    if guess is None:
        return None
    warps = np.zeros((len(xy), terms, 2), np.float32)
    if isinstance(guess, Tracks):
        if len(guess) != len(xy):
            raise InputError(f"guess has {len(guess)} tracks for {len(xy)} points; it needs one for each")
        gradient = _floats(guess.gradient, (len(xy), 2, 2))
        warps_from_motion(_floats(guess.displacement, xy.shape), gradient, warps)
    elif (array := to_host(as_array("guess", guess))).shape == (3, 3):
        if not np.isfinite(array).all():
            raise InputError("the matrix given as guess must be finite")
        warps_from_matrix(contiguous(array, np.float64), to_host(xy), warps)
    elif array.shape in (xy.shape, (2,)):
        warps_from_motion(_floats(array, xy.shape), _NO_GRADIENT, warps)
    else:
        raise InputError(f"guess must have the shape {xy.shape}, (2,) or (3, 3), not {array.shape}")
    return warps


def _floats(values: Array, shape: tuple[int, ...]) -> Array:
    return contiguous(np.broadcast_to(to_host(values), shape), np.float32)


@helper
def _usable(value: Any) -> Any:
    return f32(value) if abs(f32(value)) < _LARGEST_GUESS else f32(0)


@kernel
def warps_from_motion(displacement: In2[f32], gradient: In3[f32], warps: Out3[f32]) -> None:
    """`gradient` may have no rows."""
    for point in range(len(warps)):
        for axis in range(2):
            warps[point, 0, axis] = _usable(displacement[point, axis])
            for by in range(2 if len(gradient) else 0):
                warps[point, 1 + by, axis] = _usable(gradient[point, axis, by])


@helper
def _mapped(matrix: Any, row: int, x: Any, y: Any) -> Any:
    return simd.fma(y, matrix[row, 1], x * matrix[row, 0]) + matrix[row, 2]


@kernel
def warps_from_matrix(matrix: In2[f64], xy: In2[f64], warps: Out3[f32]) -> None:
    for point in range(len(warps)):
        x, y = xy[point, 0], xy[point, 1]
        depth = _mapped(matrix, i64(2), x, y)
        for axis in range(2):
            moved = _mapped(matrix, axis, x, y) / depth
            warps[point, 0, axis] = _usable(moved - xy[point, axis])
            for by in range(2):
                slope = (matrix[axis, by] - moved * matrix[2, by]) / depth
                warps[point, 1 + by, axis] = _usable(slope - (axis == by))
