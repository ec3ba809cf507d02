"""Which pairs a search may consider: those that a mask allows and that agree with a guide.

A guide becomes four float32 for each point, worked out in float64, with a test that is the same from
either side. For points p and q it is error² ≤ p[3] + q[3], where the error is:

- `NEAR_POINT`: the distance between p[:2] and q[:2], a's points having been mapped into b;
- `NEAR_LINE`: the product of p[:3] and q[:3], a's points having become epipolar lines, or planes. p[3] and
  q[3] hold the two halves of the Sampson distance's denominator.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint import checks
from tiepoint.devices.call import Call, contiguous, to_host
from tiepoint.devices.device import Array
from tiepoint.errors import InputError
from tiepoint.primitives.points import as_points

UNGUIDED, NEAR_POINT, NEAR_LINE = range(3)

Points = NDArray[np.float32]
_NO_POINTS: Points = np.empty((0, 4), np.float32)


class Constraint(NamedTuple):
    """`allowed` is a C-contiguous mask, in which a query and a train row take the given `steps`."""

    allowed: Array | None = None
    steps: tuple[int, int] = (0, 0)
    guide: int = UNGUIDED
    query_points: Points = _NO_POINTS
    train_points: Points = _NO_POINTS

    @property
    def allows_all(self) -> bool:
        """Whether every pair passes."""
        return self.allowed is None and self.guide == UNGUIDED

    def reversed(self) -> "Constraint":
        """The constraint for the search in the other direction."""
        return Constraint(self.allowed, self.steps[::-1], self.guide, self.train_points, self.query_points)


UNCONSTRAINED = Constraint()


def masked(call: Call, allowed: Array | None, shape: tuple[int, int]) -> Constraint:
    """The constraint for a caller's mask of pairs."""
    if allowed is None:
        return UNCONSTRAINED
    mask = call.take("allowed", allowed)
    if mask.shape != shape:
        raise InputError(f"allowed must have an entry for each pair, the shape {shape}, not {mask.shape}")
    return Constraint(contiguous(mask, np.bool_), (shape[1], 1))


def guided(constraint: Constraint, guide: Any, xy_a: Array | None, xy_b: Array | None) -> Constraint:
    """The constraint, narrowed to the pairs that would be inliers of a `Fit` or a relative pose."""
    from tiepoint.geometry.relation import relation_of  # most matching needs no models

    relation = relation_of("guide", guide)
    if xy_a is None or xy_b is None:
        raise InputError("a guide needs positions; pass Features(xy, descriptors=...) on both sides")
    return Constraint(constraint.allowed, constraint.steps, *_guide_terms(relation, xy_a, xy_b))


def nearby(constraint: Constraint, near: Any, radius: Any, count_a: int, xy_b: Array | None) -> Constraint:
    """The constraint, narrowed to the rows of b within a radius of where each row of a is expected."""
    if near is None or radius is None:
        raise InputError(
            "near and radius go together: where each point is expected, and within what distance"
        )
    if constraint.guide != UNGUIDED:
        raise InputError("near and guide both say where to look; give only one")
    expected, radius = as_points("near", near), checks.number("radius", radius, 0)
    if len(expected) != count_a:
        raise InputError(f"near must have a row for each of the {count_a} points of a, not {len(expected)}")
    if xy_b is None:
        raise InputError("near needs the positions of b; pass Features(xy, descriptors=...)")
    return Constraint(constraint.allowed, constraint.steps, *_near(to_host(expected).T, radius, xy_b))


def _guide_terms(relation: Any, xy_a: Array, xy_b: Array) -> tuple[int, Points, Points]:
    matrix, threshold = relation.matrix, relation.threshold
    with np.errstate(all="ignore"):  # a point that is mapped to infinity agrees with nothing
        in_b = matrix @ relation.lifted(0, xy_a)
        if relation.maps_points:
            return _near(relation.pixels(1, in_b), threshold, xy_b)
        b = relation.lifted(1, xy_b)
        in_a = matrix.T @ b
        if relation.cameras:
            reach_a, reach_b = (np.square(normals * threshold).sum(axis=0) for normals in (in_b, in_a))
            return NEAR_LINE, _points(in_b, reach_a), _points(b, reach_b)
        centre = _centre(b[:2])
        in_b[2] += centre[:, 0] @ in_b[:2]
        b[:2] -= centre
        scale = max(np.abs(lines[:2]).max(initial=np.finfo(float).tiny) for lines in (in_b, in_a))
        reach_a, reach_b = (np.square(lines[:2] / scale * threshold).sum(axis=0) for lines in (in_b, in_a))
        return NEAR_LINE, _points(in_b / scale, reach_a), _points(b, reach_b)


@np.errstate(all="ignore")
def _near(expected: NDArray[Any], radius: float, xy_b: Array) -> tuple[int, Points, Points]:
    b = contiguous(to_host(xy_b).T, np.float64)
    centre = _centre(b)
    return NEAR_POINT, _points([*(expected - centre), 1], np.square(radius)), _points([*(b - centre), 1], 0)


def _centre(b: NDArray[np.float64]) -> NDArray[np.float64]:
    """From this origin float32 resolves b's (2, N) points, however far out they lie."""
    return np.asarray(b.sum(axis=1, keepdims=True) // max(b.shape[1], 1))


def _points(terms: Any, reach: Any) -> Points:
    points = np.empty((len(terms[0]), 4), np.float32)
    points[:, 0], points[:, 1], points[:, 2] = terms
    points[:, 3] = reach
    return points
