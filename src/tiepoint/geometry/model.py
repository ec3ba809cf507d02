"""What the RANSAC loop needs to know of a model.

A model is three files in ``models/`` and an entry in `find.MODELS`. For the homography, ``homography.py`` has
its `Model`, and ``homography_cpu.py`` and ``homography.h`` have the same four functions in float32, which the
kernels call:

- ``solve``: the matrices through a minimal sample, none if it is degenerate;
- ``squared_error`` of a match under a matrix;
- ``linearise``: the derivatives of a match's residuals by the parameters of a step, and the residuals;
- ``take_step``: the matrix moved by such a step.

The CPU has a fifth, ``may_agree``: a cheap test that passes over most wrong matches.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]


@dataclass(slots=True)
class Normalisation:
    """The centre and size of one image's points. Normalised, a point is (point - centre) / size."""

    x: float
    y: float
    size: float

    def normalising(self) -> Doubles:
        """The matrix from the caller's units to normalised ones, up to scale."""
        return np.array([[1, 0, -self.x], [0, 1, -self.y], [0, 0, self.size]])


@dataclass(frozen=True, eq=False)
class Model:
    """A kind of model. Its functions work in float64, on (5, N) points: xa, ya, xb, yb and a row of ones.

    Attributes:
        name: As in `Fit.model`, and the stem of its files.
        noun: What messages call it.
        threshold: The default threshold.
        sample_size: How many matches fix it.
        solutions: The most matrices that one sample gives.
        parameters: Its degrees of freedom.
        degeneracy: What is wrong with a sample that gives no matrix, for messages.
        restore: Takes a matrix for normalised points and both normalisations; gives it in the caller's units.
        errors: Takes a matrix and points; gives their (N,) errors.
        polish: Takes a matrix and normalised points that it fits as well as float32 can; fits them better.
        chance: Takes errors and the area that points cover; gives the odds of a random match being as good.
        reach_per_noise: Refinement weights matches out to this many times the mean squared error.
        maps_points: It sends a point to a point, and errors are two residuals in b. Otherwise it sends a
            point to a line, and errors are one residual that a and b share.
        fixed_by_line: Matches along one line are enough to fix it.
        challenge: Takes a finished `Search`, and looks for a better model where that may have been misled.
    """

    name: str
    noun: str
    threshold: float
    sample_size: int
    solutions: int
    parameters: int
    degeneracy: str
    restore: Callable[[Doubles, Normalisation, Normalisation], Doubles]
    errors: Callable[[Doubles, Doubles], Doubles]
    polish: Callable[[Doubles, Doubles], Doubles]
    chance: Callable[[Any, float], Any]
    reach_per_noise: float = 100.0
    maps_points: bool = True
    fixed_by_line: bool = False
    challenge: Callable[[Any], "Steps[None]"] | None = None

    @property
    def residuals(self) -> int:
        """How many numbers make up a match's error."""
        return 2 if self.maps_points else 1


class Task(NamedTuple):
    """What a device needs to try samples.

    Attributes:
        model: What to fit.
        points: (4, N) normalised matches, padded to whole vectors. Candidates are refined on them all.
        sampled: Samples are drawn from, and scored on, this many matches at the start.
        squared_threshold: In normalised units.
        seed: Chooses the samples.
        ordered: The sampled matches are best first.
        pinned: (K, 4) matches that end every sample, so that fewer are drawn.
    """

    model: Model
    points: Floats
    sampled: int
    squared_threshold: float
    seed: int
    ordered: bool
    pinned: Floats = np.empty((0, 4), np.float32)

    @property
    def drawn(self) -> int:
        """How many matches of a sample are drawn."""
        return self.model.sample_size - len(self.pinned)


Round = tuple[Task, range]
"""A task, and the numbers of the samples to try."""

Steps = Generator[Round, Floats, T]
"""Work that yields each round that it needs, and is sent the round's refined candidates."""
