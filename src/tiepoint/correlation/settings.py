"""The options of tracking, and the numbers that every device shares."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from tiepoint import checks
from tiepoint.errors import InputError
from tiepoint.primitives.blur import Taps, gaussian_taps
from tiepoint.primitives.plane import Plane, padded_plane

# How many of the monomials 1, x, y, x², xy, y² each refinement solves for.
SOLVED_TERMS = {"peak": 0, "translation": 1, "affine": 3, "quadratic": 6}
MAX_SEARCH = 1000
MAX_SMOOTH = 5
MAX_HIGHPASS = 50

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
SOLVED, LOST, DEGRADED, DOUBTFUL, TALLIES = range(5)
"""What is counted among a frame's points: those solved, those tried in vain, those solved with no more than
the score `update`, and those that the screening doubts."""
RIVAL_MARGIN = 0.15
"""Another peak is a rival if it comes this near the best score. Whole offsets can miss a top by as much."""
TRUSTED_SCORE = 0.95
"""A point that scores less, and has no neighbour to bear it out, is doubtful."""
NOISE_REACH = 8.0
"""Noise may set neighbours apart by this many of their standard errors."""
SIGMA_RATIO, LEAST_SIGMA = 2.5, 0.02
"""A standard error of so many times a neighbour's, and at least so many pixels, is doubtful."""
LEAST_RESIDUAL = 1e-7
"""One less a score is float32 rounding below this."""
FURTHEST_CELL = 4
"""A point with no neighbour in the cells around its own looks this many cells away."""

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
_WIDEST_BLUR = 10

Subset = int | tuple[int, int]
"""A square's side, or a width and a height."""
Halves = tuple[int, int]
"""How far a subset reaches from its centre, in x and in y."""


class Limits(NamedTuple):
    """How far the motions of neighbours may differ, in pixels, besides their noise.

    Attributes:
        slip: Between the displacement of one, and that which the other and their mean gradient predict.
        slope: More of that, for each pixel between them.
        bend: Between their gradients, at a subset's edge.
    """

    slip: float
    slope: float
    bend: float


def checked_subset(subset: int) -> int:
    """The side of a subset."""
    if checks.integer("subset", subset, 3) % 2 == 0:
        raise InputError(f"subset must be odd, so that it has a centre: {subset - 1} or {subset + 1}")
    return int(subset)


def subset_sides(subset: Subset) -> tuple[int, int]:
    """The width and height of a subset."""
    if not checks.is_iterable(subset) or isinstance(subset, str) or getattr(subset, "ndim", 1) == 0:
        return (checked_subset(cast(int, subset)),) * 2
    if len(sides := tuple(cast(Iterable[int], subset))) != 2:
        raise InputError(f"subset must be a side, or a width and a height, not {subset!r}")
    return checked_subset(sides[0]), checked_subset(sides[1])


@dataclass(frozen=True)
class Settings:
    """The options of `track` and `track_series`, checked. An `update` of 0 never updates."""

    subset: Subset
    search: int
    refine: str
    smooth: float
    min_score: float
    update: float = 0.0
    spike: float = SPIKE
    validate: bool = False
    highpass: float | None = None

    def __post_init__(self) -> None:
        checks.choice("refine", self.refine, SOLVED_TERMS)
        width, height = subset_sides(self.subset)
        if self.highpass is not None:
            vars(self)["highpass"] = checks.number("highpass", self.highpass, 0.5, MAX_HIGHPASS)
        vars(self).update(
            subset=width if width == height else (width, height),
            validate=checks.flag("validate", self.validate),
            search=checks.integer("search", self.search, int(self.refine == "peak"), MAX_SEARCH),
            smooth=checks.number("smooth", self.smooth, 0, MAX_SMOOTH),
            min_score=checks.number("min_score", self.min_score, -1, 1),
            update=checks.number("update", self.update, 0, 1),
        )

    @property
    def sides(self) -> tuple[int, int]:
        """A subset's width and height."""
        return (self.subset, self.subset) if isinstance(self.subset, int) else self.subset

    @property
    def halves(self) -> Halves:
        """Half of each, rounded down."""
        width, height = self.sides
        return width // 2, height // 2

    @property
    def rival_margin(self) -> float:
        """`RIVAL_MARGIN`, or a margin that no peak is within."""
        return RIVAL_MARGIN if self.validate else -1.0

    @property
    def tie(self) -> float:
        """Scores that differ by no more than this say nothing of which match is the right one."""
        return 0.002 if self.solved_terms else RIVAL_MARGIN

    @property
    def screening(self) -> Limits:
        """Neighbours that differ by more are doubtful. Without a measured gradient, strain counts as slip."""
        if self.solved_terms < 3:
            return Limits(0.5, 0.03, math.inf)
        return Limits(0.2, 0.01, 0.4 if self.solved_terms == 3 else 2.0)

    @property
    def agreement(self) -> Limits:
        """Neighbours that differ by more do not bear each other out."""
        return Limits(0.75, 0.1, math.inf) if self.solved_terms < 3 else Limits(0.4, 0.03, 2.0)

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
        return min(_BORDER, min(self.sides) // 7)

    @property
    def filling_reach(self) -> int:
        """How near a missing pixel loses a subset."""
        return _FILLING_REACH if self.solved_terms else 0

    @property
    def taps(self) -> Taps:
        """The filter from pixels to spline coefficients, or none if no spline is needed."""
        return spline_taps(self.smooth) if self.solved_terms else ()

    @property
    def background_filter(self) -> tuple[Taps, int]:
        """A Gaussian, and how many passes of it make the blur that `highpass` takes away."""
        if self.highpass is None:
            return (), 0
        passes = math.ceil((self.highpass / _WIDEST_BLUR) ** 2)
        return gaussian_taps(self.highpass / math.sqrt(passes)), passes


@lru_cache(maxsize=16)
def noise_area(sigma: float) -> float:
    """Over how many pixels a Gaussian spreads the noise of one: the inverse of its squared taps' sum."""
    gaussian = np.exp(-0.5 * (np.arange(-32, 33) / max(sigma, 0.01)) ** 2)
    return float((gaussian.sum() ** 2 / (gaussian**2).sum()) ** 2)


def cells_of(settings: Settings, shape: tuple[int, int], count: int) -> tuple[int, int, int]:
    """The side, rows and columns of the squares in which the screening finds the neighbours of points."""
    side = min(math.isqrt(shape[0] * shape[1] // max(count, 1)) + 1, max(settings.sides))
    return side, shape[0] // side + 1, shape[1] // side + 1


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
