"""What the RANSAC loop needs to know of a model.

A model is three files in ``models/`` and an entry in `find.MODELS`. For the homography, ``homography.py`` has
its `Model`, and ``homography_cpu.py`` and ``homography.h`` have the same four functions in float32, which the
kernels call:

- ``solve``: the matrices through a minimal sample, none if it is degenerate;
- ``squared_error`` of a match under a matrix;
- ``linearise``: the derivatives of a match's residuals by the parameters of a step, and the residuals;
- ``take_step``: the matrix moved by such a step.

The CPU has a fifth, ``may_agree``: a cheap test that passes over most wrong matches. So has a pose on a GPU.

Models with one kind of error are a family, and share a file such as ``transfer_float64.py``, which has:

- ``restore``: a matrix for normalised points, brought to the caller's units by a frame (see `sets`);
- ``error`` of a match under a matrix;
- ``measure``: the kernel that applies those two to sets of matches;
- ``CHANCE_FACTOR``: in a unit area, a random match is within an error e with odds of this * e ** residuals.

A pose's family has ``settle`` in place of the first three: see ``pose/rivals.py``.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]


class Matched(NamedTuple):
    """Matches on the host: (5, N) rows of xa, ya, xb, yb and, if they are `ordered`, their quality.

    With `ends`, they are several sets end to end, and a call has no others. A pose has further rows, and says
    how they were `seen`: see ``pose/rays.py``.
    """

    points: Doubles
    ordered: bool
    ends: Sequence[int] | None = None
    seen: Any = None


class Family(NamedTuple):
    """What the models with one kind of error share.

    Attributes:
        name: The stem of the file with their arithmetic in float64.
        headers: The GPU's files that come before a model's own.
        maps_points: They send a point to a point, and errors are two residuals in b. Otherwise they send a
            point to a line, and errors are one residual that a and b share.
        axes: How many coordinates a match has in the search.
        constants: What their GPU's files need beyond the search's own.
        cameras: How many cameras they need. With any, they are poses, which are fitted to rays.
    """

    name: str
    headers: tuple[str, ...]
    maps_points: bool
    axes: int = 4
    constants: Mapping[str, Any] = {}
    cameras: int = 0


class Challenge(NamedTuple):
    """Further searches that follow a model's own.

    Attributes:
        start: Takes a queue and `DeviceSearches` that have had their rounds; queues a second search for each.
        finish: Takes the call, its `Sets`, their finished `Searches`, and the table of those second searches
            or None; puts any better matrices in the `Searches`.
    """

    start: Callable[[Any, Any], None]
    finish: Callable[[Any, Any, Any, Ints | None], None]


@dataclass(frozen=True, eq=False)
class Model:
    """A kind of model.

    Attributes:
        name: As in `Fit.model`, and the stem of its files.
        noun: What messages call it.
        threshold: The default threshold.
        sample_size: How many matches fix it.
        solutions: The most matrices that one sample gives.
        parameters: Its degrees of freedom.
        degeneracy: What is wrong with a sample that gives no matrix, for messages.
        family: Its kind of error.
        polish: Takes a matrix and normalised points that it fits as well as float32 can, as (5, N) rows of
            xa, ya, xb, yb and ones; fits them better. A pose is always refined in float64, and needs none.
        reach_per_noise: Refinement weights matches out to this many times the mean squared error.
        fixed_by_line: Matches along one line are enough to fix it.
        keeps_lengths: It cannot scale, so normalising must not scale a and b apart.
        challenge: Looks for a better model where a search may have been misled.
    """

    name: str
    noun: str
    threshold: float
    sample_size: int
    solutions: int
    parameters: int
    degeneracy: str
    family: Family
    polish: Callable[[Doubles, Doubles], Doubles] = lambda matrix, _: matrix
    reach_per_noise: float = 100.0
    fixed_by_line: bool = False
    keeps_lengths: bool = False
    challenge: Challenge | None = None

    @property
    def maps_points(self) -> bool:
        """As in `Family`."""
        return self.family.maps_points

    @property
    def is_pose(self) -> bool:
        """Whether it is fitted to the rays of cameras."""
        return self.family.cameras > 0

    @property
    def can_squeeze(self) -> bool:
        """Whether it allows a surface to be foreshortened, as an affine transform's six parameters do."""
        return self.parameters >= 6 or not self.maps_points

    @property
    def one_size(self) -> bool:
        """Whether the points of a and of b are normalised by the same size."""
        return self.keeps_lengths or not self.maps_points

    @property
    def residuals(self) -> int:
        """How many numbers make up a match's error."""
        return 2 if self.maps_points else 1
