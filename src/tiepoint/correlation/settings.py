"""The options of tracking, and the numbers that every device shares."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tiepoint import checks
from tiepoint.errors import InputError
from tiepoint.primitives.blur import Taps
from tiepoint.primitives.plane import Plane, padded_plane

# How many of the monomials 1, x, y, x², xy, y² each refinement solves for.
SOLVED_TERMS = {"peak": 0, "translation": 1, "affine": 3, "quadratic": 6}
MAX_SEARCH = 1000
MAX_SMOOTH = 5

MARGIN = 8
"""Mirrored pixels around a plane, which let a subset overshoot the border while it is refined."""
SPIKE = 3.0
"""A pixel beyond its eight neighbours by this many times their range is the sensor's: no lens is so sharp."""
FLAT = 1e-5
"""A variance below this share of the sum of squares that it came from is float32 rounding."""
TOLERANCE = 1e-3
"""Refinement ends with a step of less than this many pixels, at the subset's edge."""
MAX_STEPS = 50
SUMMIT, RIDGE, ON_RIM = range(3)
"""The kinds of peak: its scores have a top within a pixel, they have none, or it is at the search's limit."""
X, Y, STENCIL, NUMBER = range(4)
"""A subset's *place*: its centre, the number of its stencil, and its own number."""
SOLVED, LOST, DEGRADED, NOT_FINITE, TALLIES = range(5)
"""What is counted among a frame's points: those solved, those tried in vain, those solved with no more than
the score `update`, and those whose position is no number."""

MEASURES = ("green", "engineering", "hencky")
GREEN, ENGINEERING, HENCKY = range(len(MEASURES))
STRAIN_FIELDS = 8
COLLINEAR = 1e-4
"""Neighbours lie on a line if their spread across it is less than about a hundredth of that along it."""
DEPENDENT = 1e-3
"""A second-order term is left out of a strain's fit if the terms before it leave less than this of it."""

# Pixels this near an image's border are smoothed with mirrored ones, which the other image does not show.
_BORDER = 2
# Filled pixels reach this far into the samples, through the smoothing and the spline.
_FILLING_REACH = 2
_SPLINE_POLE = math.sqrt(3) - 2
_SMALLEST_TAP = 2e-5


def checked_subset(subset: int) -> int:
    """The side of a subset."""
    if checks.integer("subset", subset, 3) % 2 == 0:
        raise InputError(f"subset must be odd, so that it has a centre: {subset - 1} or {subset + 1}")
    return int(subset)


@dataclass(frozen=True)
class Settings:
    """The options of `track` and `track_series`, checked. An `update` of 0 never updates."""

    subset: int
    search: int
    refine: str
    smooth: float
    min_score: float
    update: float = 0.0
    spike: float = SPIKE

    def __post_init__(self) -> None:
        checks.choice("refine", self.refine, SOLVED_TERMS)
        vars(self).update(
            subset=checked_subset(self.subset),
            search=checks.integer("search", self.search, int(self.refine == "peak"), MAX_SEARCH),
            smooth=checks.number("smooth", self.smooth, 0, MAX_SMOOTH),
            min_score=checks.number("min_score", self.min_score, -1, 1),
            update=checks.number("update", self.update, 0, 1),
        )

    @property
    def solved_terms(self) -> int:
        """The monomials that Gauss-Newton solves for."""
        return SOLVED_TERMS[self.refine]

    @property
    def terms(self) -> int:
        """The monomials of a warp. It always has a gradient, if only that of the guess."""
        return max(self.solved_terms, 3)

    @property
    def basis_size(self) -> int:
        """The images in a subset's basis."""
        return 2 * self.solved_terms + 2

    @property
    def rim_score(self) -> float:
        """The least score at which a peak on the rim, which has no neighbours to fit, is sought again."""
        return math.inf if self.solved_terms else self.min_score

    @property
    def border(self) -> int:
        """The outer pixels that a subset's twin lacks, and so how near an image's border it takes over."""
        return min(_BORDER, self.subset // 7)

    @property
    def filling_reach(self) -> int:
        """How near a missing pixel loses a subset."""
        return _FILLING_REACH if self.solved_terms else 0

    @property
    def taps(self) -> Taps:
        """The filter from pixels to spline coefficients, or none if no spline is needed."""
        return spline_taps(self.smooth) if self.solved_terms else ()


@lru_cache(maxsize=16)
def spline_taps(sigma: float) -> Taps:
    """A Gaussian and then the cubic B-spline's prefilter, as one finite filter that sums to 1."""
    distances = np.arange(-32, 33)
    gaussian = np.exp(-0.5 * (distances / max(sigma, 0.01)) ** 2)
    taps = np.convolve(gaussian, _SPLINE_POLE ** np.abs(distances), "same")[32:]
    taps = taps[: np.flatnonzero(np.abs(taps) > _SMALLEST_TAP * taps[0])[-1] + 1]
    return tuple((taps / (2 * taps.sum() - taps[0])).astype(np.float32).tolist())


def plane_of(shape: tuple[int, int]) -> Plane:
    """Where an image lies in its planes, with its margin."""
    return padded_plane(0, shape[0] + 2 * MARGIN, shape[1] + 2 * MARGIN)
