"""The stress-strain curve of a uniaxial test, with its modulus and Poisson's ratio."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.track.gauges import Readings
from tiepoint.correlation.points import Doubles

# Unless a range is given, the fit starts with these shares of the peak stress, and at least three frames.
_FIRST_SHARES, _FEWEST = (0.1, 0.4), 3
# It takes in more while they keep to its line, within this share of its strain or so many standard errors.
_STRAIGHT_SHARE, _STRAIGHT_ERRORS = 0.005, 4
_MEDIAN_OF_NORMAL = 0.6745
# An extensometer lies across the first if the cosine between them is below this: within 10°.
_ACROSS = 0.17
# A smaller range of strain is no more than noise.
_LEAST_STRAIN = 2e-5


class Curve(NamedTuple):
    """Engineering stress in MPa and strains, at the reference and each frame.

    Attributes:
        source: What measured the axial strain.
        fitted: The frames from which the modulus and Poisson's ratio come. With under two, both are NaN.
    """

    stress: Doubles
    axial: Doubles
    transverse: Doubles
    source: str
    fitted: NDArray[np.intp]
    modulus: float
    poisson: float


def curve_of(
    stress: Doubles, readings: Readings, spans: Sequence[Doubles], measure: str, limits: Sequence[float]
) -> Curve:
    """`spans` are the extensometers', and `limits` any two sizes of strain to fit between, as fractions."""
    tensors = _engineering(readings.gauges[0] if readings.gauges else readings.means, measure)
    along, across = _along_and_across(tensors, stress)
    axial, source = along, "gauge 1" if readings.gauges else "the mean of all points"
    if spans:
        axial, source = readings.extensions[0], "extensometer 1"
        cosines = [abs(spans[0] @ one) / np.linalg.norm(spans[0]) / np.linalg.norm(one) for one in spans]
        if min(cosines) < _ACROSS:
            along, across = axial, readings.extensions[int(np.argmin(cosines))]
    fitted = _elastic_frames(stress, axial, limits)
    if not len(fitted) or np.ptp(axial[fitted]) < _LEAST_STRAIN:
        fitted = fitted[:0]
    # The load is the more exact, so the strains are fitted to it.
    slopes = [_line(stress[fitted], values[fitted])[0] for values in (axial, along, across)]
    with np.errstate(divide="ignore", invalid="ignore"):
        modulus, poisson = abs(1 / slopes[0]), -slopes[2] / slopes[1]
    return Curve(stress, axial, across, source, fitted, float(modulus), float(poisson))


def _engineering(components: Doubles, measure: str) -> Doubles:
    """(F, 2, 2) tensors of engineering strain, from (F, 3) components in any measure."""
    tensors = components[:, [[0, 2], [2, 1]]]
    principal, axes = np.linalg.eigh(np.nan_to_num(tensors))
    if measure != "engineering":
        principal = np.sqrt((1 + 2 * principal).clip(0)) - 1 if measure == "green" else np.expm1(principal)
    return np.asarray(axes * principal[:, None] @ axes.swapaxes(1, 2) + 0 * tensors)


def _along_and_across(tensors: Doubles, stress: Doubles) -> Doubles:
    """The strains along the principal axis that the load stretches or shortens most, and across it."""
    values, axes = np.linalg.eigh(np.nansum(tensors * stress[:, None, None], 0))
    axes = axes[:, np.argsort(-abs(values))]
    return np.asarray(np.einsum("ik,fij,jk->kf", axes, tensors, axes))


def _line(x: Doubles, y: Doubles) -> Doubles:
    """The slope and the intercept through the known values, or NaN."""
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(x) < 2 or not np.ptp(x):
        return np.full(2, np.nan)
    slope = (x - x.mean()) @ y / ((x - x.mean()) ** 2).sum()
    return np.array([slope, y.mean() - slope * x.mean()])


def _elastic_frames(stress: Doubles, strain: Doubles, limits: Sequence[float]) -> NDArray[np.intp]:
    """Those to fit, all from the first loading."""
    frames = np.flatnonzero(np.isfinite(stress + strain))
    if not len(frames):
        return frames
    frames = frames[: abs(stress[frames]).argmax() + 1]
    if limits:
        sizes = abs(strain[frames])
        return frames[(sizes >= limits[0]) & (np.maximum.accumulate(sizes) <= limits[1])]
    rise = abs(stress[frames] - stress[frames[0]])
    first, stop = np.searchsorted(np.maximum.accumulate(rise), np.multiply(_FIRST_SHARES, rise.max()))
    first = max(min(first, stop - _FEWEST), 0)
    stop = max(stop, first + _FEWEST)
    x, y, stop = stress[frames], strain[frames], min(stop, len(frames))
    noise = _noise(x[: 2 * stop], y[: 2 * stop])
    # Noise moves one frame off the line. Yielding, or slack in the grips, moves the next one as well.
    while stop < len(x) and _any_on_line(x, y, slice(first, stop), slice(stop, stop + 2), noise):
        stop += 1
    while first and _any_on_line(x, y, slice(first, stop), slice(max(first - 2, 0), first), noise):
        first -= 1
    return frames[first:stop]


def _noise(x: Doubles, y: Doubles) -> float:
    """The standard deviation of y, by how far each value is from the line between its neighbours."""
    spans = x[2:] - x[:-2]
    shares = np.divide(x[1:-1] - x[:-2], spans, out=np.full(len(spans), 0.5), where=spans != 0)
    misses = (y[1:-1] - y[:-2] - shares * (y[2:] - y[:-2])) / np.sqrt(1 + shares**2 + (1 - shares) ** 2)
    return float(np.median(abs(misses)) / _MEDIAN_OF_NORMAL) if len(misses) >= _FEWEST else 0


def _any_on_line(x: Doubles, y: Doubles, fitted: slice, tried: slice, noise: float) -> bool:
    if not (spread := ((x[fitted] - (centre := x[fitted].mean())) ** 2).sum()):
        return True  # the load has not yet changed
    errors = noise * np.sqrt(1 + 1 / len(x[fitted]) + (x[tried] - centre) ** 2 / spread)
    misses = abs(y[tried] - np.polyval(_line(x[fitted], y[fitted]), x[tried]))
    return bool((misses <= np.maximum(_STRAIGHT_SHARE * np.ptp(y[fitted]), _STRAIGHT_ERRORS * errors)).any())


def bend_of(curve: Curve) -> float:
    """The scatter of the fitted frames about their line, as a share of their range of strain."""
    x, y = curve.stress[curve.fitted], curve.axial[curve.fitted]
    return float(np.std(y - np.polyval(_line(x, y), x)) / np.ptp(y))
