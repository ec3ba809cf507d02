"""What the RANSAC loop needs to know of a model.

A model is three files. For the homography: ``homography.py`` has its `Model` and its public function, and
``homography_cpu.py`` and ``homography.h`` have the same four functions in float32, which the kernels call:

- ``solve``: the matrices through a minimal sample, none if it is degenerate;
- ``squared_error`` of a match under a matrix;
- ``linearise``: the derivatives of a match's residuals by the parameters of a step, and the residuals;
- ``take_step``: the matrix moved by such a step.

The CPU has a fifth, ``may_agree``: a cheap test that passes over most wrong matches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


@dataclass(slots=True)
class Frame:
    """The centre and size of one image's points. Normalised, a point is (point - centre) / size."""

    x: float
    y: float
    size: float

    def normalising(self) -> Doubles:
        """The matrix from the caller's units to normalised ones, up to scale."""
        return np.array([[1, 0, -self.x], [0, 1, -self.y], [0, 0, self.size]])

    def restoring(self) -> Doubles:
        """The matrix from normalised units to the caller's."""
        return np.array([[self.size, 0, self.x], [0, self.size, self.y], [0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Model:
    """A kind of model. Its functions work in float64, on (5, N) points: xa, ya, xb, yb and a row of ones.

    Attributes:
        name: As in `Fit.model`, and the stem of its files.
        sample_size: How many matches fix it.
        solutions: The most matrices that one sample gives.
        parameters: Its degrees of freedom.
        residuals: How many numbers make up a match's error.
        degeneracy: What is wrong with a sample that gives no matrix, for messages.
        restore: Takes a matrix for normalised points and the two `Frame`s; gives it in the caller's units.
        errors: Takes a matrix and points; gives their (N,) errors.
        least_squares: Takes normalised points that are all inliers; gives their matrix.
        chance: Takes errors and the area that b covers; gives the odds of a random match being as good.
    """

    name: str
    sample_size: int
    solutions: int
    parameters: int
    residuals: int
    degeneracy: str
    restore: Callable[[Doubles, Frame, Frame], Doubles]
    errors: Callable[[Doubles, Doubles], Doubles]
    least_squares: Callable[[Doubles], Doubles]
    chance: Callable[[Any, float], Any]


class Task(NamedTuple):
    """What a device needs to try samples: padded, normalised points, best first if `ordered`."""

    model: Model
    points: NDArray[np.float32]
    matches: int
    squared_threshold: float
    seed: int
    ordered: bool
