"""The numbers that all devices share: settings, and the patterns of orientation and descriptor."""

import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OCTAVES = 4
LAYERS = 4
SIGMA = 1.6
G1, G2, WEICKERT, CHARBONNIER = range(4)
LOG2_E = math.log2(math.e)
WEICKERT_EXPONENT = 3.315 * LOG2_E
# Added to an image as it is diffused. What seeps into black would otherwise dwindle to denormal numbers,
# which devices treat differently.
LIFT = 0.001
# From a determinant of intensities to one of an image that spans 0..1.
RESPONSE_GAIN = 1 / 255**2

# Squared gradients are counted by their float32 bits, in 8 bins to a power of two, from 0.2² on. Bins that
# hung on the largest gradient, as OpenCV's do, would let one hot pixel change every level.
CONTRAST_BINS = 256
BIN_SHIFT = 20
FIRST_BIN = int(np.float32(0.2**2).view(np.int32)) >> BIN_SHIFT
CONTRAST_PERCENTILE = 70
# What OpenCV adds on average, by rounding up to the edge of a bin.
CONTRAST_MARGIN = 0.1

SIZES = np.array([3 * SIGMA * 2 ** (level / LAYERS) for level in range(OCTAVES * LAYERS)], np.float32)
# A point is described on the level whose size is nearest to its own.
SIZE_LIMITS = SIZES * np.float32(2 ** (0.5 / LAYERS))

SLICES = 42
SLICES_PER_SECTOR = 7
VOTERS = 128
# The largest vote as an integer: the sum of all stays below 2³¹.
FULL_VOTE = 1 << 23

REACH = 10
# The three cells of 7 samples reach one sample further than the others.
SIDE = 2 * REACH + 1
# Given points are held to these, so that their samples' coordinates are exact as floats and as integers.
MAX_COORDINATE = 1e9
MAX_SPACING = 1000.0
DESCRIPTOR_SIZE = 61

_GRIDS = (2, 3, 4)
_SPANS = {side: math.ceil(2 * REACH / side) for side in _GRIDS}
_STRIPS = [(side, index) for side in _GRIDS for index in range(side)]
_CELLS = [(side, along, across) for side in _GRIDS for along in range(side) for across in range(side)]

STRIP_COUNT, CELL_COUNT = len(_STRIPS), len(_CELLS)
STRIPS = np.array([(index * _SPANS[side], _SPANS[side]) for side, index in _STRIPS], np.int32)
"""The rows of all grids, which are also their columns, as (first sample, samples)."""

CELLS = np.array(
    [(_STRIPS.index((side, across)), along * _SPANS[side], _SPANS[side]) for side, along, across in _CELLS],
    np.int32,
)
"""The cells of all grids as (strip, first sample along it, samples). Strips run in the point's direction."""


def _voters() -> NDArray[np.float32]:
    disc = [(x, y) for y in range(-5, 6) for x in range(-5, 6) if x * x + y * y < 36]
    voters = [(x, y, math.exp(-(x * x + y * y) / (2 * 2.5**2))) for x, y in disc]
    return np.array(voters + [(0, 0, 0)] * (VOTERS - len(voters)), np.float32).T.copy()


ORIENTATION_PATTERN = _voters()
"""Rows of x, y (in spacings) and weight: a Gaussian on a disc, padded with voters that weigh nothing."""


def comparisons(upright: bool) -> NDArray[np.uint8]:
    """For each bit, the two values that it compares, as 4 · cell + channel; (0, 0) pads them to 512.

    The channels are intensity, and the gradient along and across the point's direction.
    """
    bits = []
    for side in _GRIDS:
        pairs = list(combinations((4 * at for at, cell in enumerate(_CELLS) if cell[0] == side), 2))
        if upright:
            bits += [(a + channel, b + channel) for a, b in pairs for channel in (0, 1, 2)]
        else:
            bits += [(a + channel, b + channel) for channel in (0, 2, 1) for a, b in pairs]
    return np.array(bits + [(0, 0)] * (512 - len(bits)), np.uint8)


class Settings(NamedTuple):
    """The options of `AKAZE`, checked. `threshold` is a float32, `conductivity` one of G1 to CHARBONNIER."""

    limit: int
    spread: tuple[int, int] | None
    threshold: Any
    conductivity: int
    upright: bool
