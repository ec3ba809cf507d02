"""Which pairs a search may consider: those that a mask allows and that agree with a guide.

A guide becomes four float32 for each point, worked out in float64, with a test that is the same from
either side. For points p and q it is error² ≤ p[3] + q[3], where the error is:

- `NEAR_POINT`: the distance between p[:2] and q[:2], a's points having been mapped into b;
- `NEAR_LINE`: the product of p[:3] and q[:3], a's points having become epipolar lines. p[3] and q[3] hold
  the two halves of the Sampson distance's denominator.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import Call, as_array, contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError

UNGUIDED, NEAR_POINT, NEAR_LINE = range(3)
_MODELS = ("homography", "affine", "similarity", "fundamental")

Points = NDArray[np.float32]
_NO_POINTS: Points = np.empty((0, 4), np.float32)


class Gate(NamedTuple):
    """`allowed` is a C-contiguous mask, in which a query and a train row take the given `steps`."""

    allowed: Array | None = None
    steps: tuple[int, int] = (0, 0)
    guide: int = UNGUIDED
    query_points: Points = _NO_POINTS
    train_points: Points = _NO_POINTS

    @property
    def is_open(self) -> bool:
        """Whether every pair passes."""
        return self.allowed is None and self.guide == UNGUIDED

    def reversed(self) -> "Gate":
        """The gate for the search in the other direction."""
        return Gate(self.allowed, self.steps[::-1], self.guide, self.train_points, self.query_points)


OPEN = Gate()


def masked(call: Call, allowed: Array | None, shape: tuple[int, int]) -> Gate:
    """The gate for a caller's mask of pairs."""
    if allowed is None:
        return OPEN
    mask = call.take("allowed", allowed)
    if mask.shape != shape:
        raise InputError(f"allowed must have an entry for each pair, the shape {shape}, not {mask.shape}")
    return Gate(contiguous(mask, np.bool_), (shape[1], 1))


def guided(gate: Gate, guide: Any, xy_a: Array | None, xy_b: Array | None) -> Gate:
    """The gate, narrowed to the pairs that would be inliers of a `Fit`."""
    if not all(hasattr(guide, field) for field in ("model", "matrix", "threshold")):
        raise InputError(f"guide must be a Fit, such as find_homography returns, not {type(guide).__name__}")
    model = checks.choice("guide.model", guide.model, _MODELS)
    threshold = checks.number("guide.threshold", guide.threshold, 0)
    matrix = to_host(as_array("guide.matrix", guide.matrix)).astype(float)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or not matrix.any():
        raise InputError(f"guide.matrix must be 3 × 3, finite and not all zero, not {matrix.tolist()}")
    if xy_a is None or xy_b is None:
        raise InputError("a guide needs positions; pass Features(xy, descriptors=...) on both sides")

    a, b = (np.c_[to_host(xy), np.ones(len(xy))] for xy in (xy_a, xy_b))
    test, terms = (NEAR_LINE, _lines) if model == "fundamental" else (NEAR_POINT, _mapped)
    with np.errstate(all="ignore"):  # a point that is mapped to infinity agrees with nothing
        of_a, of_b = (points.astype(np.float32) for points in terms(matrix, threshold, a, b))
    return Gate(gate.allowed, gate.steps, test, of_a, of_b)


def _centre(points: Any) -> Any:
    """An origin among homogeneous points, from which float32 resolves them however far out they lie."""
    return np.r_[np.median(points[:, :2], axis=0).round(), 0] if len(points) else np.zeros(3)


def _mapped(matrix: Any, threshold: float, a: Any, b: Any) -> tuple[Any, Any]:
    mapped, centre = a @ matrix.T, _centre(b)
    reach = np.full(len(a), np.square(threshold))
    return np.c_[mapped / mapped[:, 2:] - centre, reach], np.c_[b - centre, np.zeros(len(b))]


def _lines(matrix: Any, threshold: float, a: Any, b: Any) -> tuple[Any, Any]:
    in_b, in_a, centre = a @ matrix.T, b @ matrix, _centre(b)
    in_b[:, 2] += in_b @ centre
    scale = np.abs(np.r_[in_b, in_a][:, :2]).max(initial=np.finfo(float).tiny)
    reach_a, reach_b = (np.square(threshold * lines[:, :2] / scale).sum(1) for lines in (in_b, in_a))
    return np.c_[in_b / scale, reach_a], np.c_[b - centre, reach_b]
