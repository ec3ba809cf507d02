"""Virtual extensometers and strain gauges, which read a few numbers off each frame's points."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.track.setups import Setup
from tiepoint.correlation.neighbourhoods import in_sight
from tiepoint.correlation.points import Doubles
from tiepoint.correlation.strain import Strain
from tiepoint.errors import InputError

COMPONENTS = ("exx", "eyy", "exy")

# An extensometer's end moves with a plane through so many points, the nearest within so many subsets.
_END_POINTS, _END_SUBSETS = 12, 2
# An end is not extrapolated so far that its error would be this many times a point's.
_MOST_GAIN = 4.0
_ON_A_POINT = 0.5

Corners = Sequence[Sequence[float]]


class Readings(NamedTuple):
    """What was read in the reference and F frames. Each array has F + 1 rows, and is NaN where unknown.

    Attributes:
        means: (F + 1, 3): exx, eyy and exy, over all points.
        gauges: The same over each gauge's.
        lengths: Of each extensometer.
    """

    means: Doubles
    gauges: list[Doubles]
    lengths: list[Doubles]

    @property
    def extensions(self) -> list[Doubles]:
        """Each extensometer's engineering strain."""
        return [lengths / lengths[0] - 1 for lengths in self.lengths]


class _End(NamedTuple):
    """The points around an extensometer's end, the nearest first, and their pixels as seen from it."""

    rows: NDArray[np.intp]
    offsets: Doubles

    def interpolated(self, values: Doubles) -> Any:
        """From the values at `rows`, of which those of lost points are NaN."""
        known = np.isfinite(values[:, 0])
        terms = np.insert(self.offsets[known], 0, 1, axis=1)
        weights = np.linalg.pinv(terms)[0]
        # Points on one line serve only an end that is on it too.
        if np.allclose(weights @ terms, (1, 0, 0), atol=1e-6) and np.linalg.norm(weights) <= _MOST_GAIN:
            return weights @ values[known]
        return values[0] if known[0] and np.hypot(*self.offsets[0]) <= _ON_A_POINT else np.nan * values[0]


class Gauges:
    """The user's extensometers and gauges. Making them checks that each has points to read.

    Attributes:
        count: The numbers that `read` gives.
        spans: Each extensometer's vector from end to end, in the reference.
    """

    def __init__(self, setup: Setup, extensometers: Corners, gauges: Corners, subset: int) -> None:
        self._positions, self._view = setup.positions, setup.views[0]
        self._boxes = [self._inside(gauge) for gauge in gauges]
        self._ends = [[self._end(line, at, _END_SUBSETS * subset) for at in (0, 2)] for line in extensometers]
        self.count = len(COMPONENTS) * (1 + len(gauges)) + len(extensometers)
        self.spans = [_span(ends, self._positions) for ends in self._ends]
        for line, span in zip(extensometers, self.spans, strict=True):
            if line[:2] == line[2:] or not np.linalg.norm(span) > 0:
                cause = (
                    "are the same" if line[:2] == line[2:] else "must lie among the points or on one of them"
                )
                raise InputError(f"the ends of {_named('--extensometer', line)} {cause}; move them")

    def read(self, displacement: Doubles, strain: Strain) -> list[float]:
        """A frame's numbers. Any thread may call this."""
        numbers: list[float] = []
        for rows in (slice(None), *self._boxes):
            known = np.isfinite(strain.exx[rows])
            numbers += [
                vars(strain)[name][rows][known].mean() if known.any() else np.nan for name in COMPONENTS
            ]
        for ends, span in zip(self._ends, self.spans, strict=True):
            numbers.append(float(np.linalg.norm(span + _span(ends, displacement))))
        return numbers

    def readings(self, frames: Sequence[Doubles]) -> Readings:
        """From the numbers of each frame after the reference."""
        tensors = len(COMPONENTS) * (1 + len(self._boxes))
        numbers = np.array([[0] * tensors + [np.linalg.norm(span) for span in self.spans], *frames])
        means, *gauges = np.split(numbers[:, :tensors], 1 + len(self._boxes), 1)
        return Readings(means, gauges, list(numbers[:, tensors:].T))

    def _inside(self, gauge: Sequence[float]) -> NDArray[np.intp]:
        corner, xy = np.array(gauge[:2]), self._view.xy
        rows = np.flatnonzero(((xy >= corner) & (xy <= corner + gauge[2:])).all(1))
        if not len(rows):
            raise InputError(
                f"no point lies in {_named('--gauge', gauge)}, which is X Y WIDTH HEIGHT in pixels"
            )
        return rows

    def _end(self, line: Sequence[float], at: int, reach: float) -> _End:
        xy, end = self._view.xy, np.array(line[at : at + 2])
        distances = np.hypot(*(xy - end).T)
        rows = np.flatnonzero(distances <= reach)
        if self._view.mask is not None:
            rows = rows[in_sight(end, xy[rows], self._view.mask)]
        if not len(rows):
            raise InputError(
                f"no point is near the end ({end[0]:g}, {end[1]:g}) of {_named('--extensometer', line)}; "
                "move it onto the specimen, or lower --step"
            )
        rows = rows[np.argsort(distances[rows], kind="stable")]
        # With all that are as near as the last, so that they lie evenly around.
        rows = rows[distances[rows] <= distances[rows[:_END_POINTS][-1]]]
        return _End(rows, xy[rows] - end)


def _span(ends: Sequence[_End], values: Doubles) -> Any:
    first, second = (end.interpolated(values[end.rows]) for end in ends)
    return second - first


def _named(option: str, numbers: Sequence[float]) -> str:
    return " ".join([option, *(f"{number:g}" for number in numbers)])
