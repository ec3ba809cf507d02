"""Refining a pose in float64, with errors measured in the image.

A pose is its rotation's rows and its shift, as tuples. A set is `(points, start, stop)`, and is read in
blocks from its end, so that a block's spare lanes lie in the row before. A family supplies:

- ``residuals``: a block's squared errors, and for each residual its derivatives by a step, and its negative;
- ``stepped``: the pose after a step, whose first three parameters are a turn.
"""

import math
from typing import Any

import numpy as np

from tiepoint.devices.cpu.jit import f64, helper, i64
from tiepoint.devices.cpu.simd import fma, lane_numbers, load, load_one, select, splat, store, total
from tiepoint.geometry.constants import PRIOR_NOISE

BLOCK = 8
# The normal equations are a square of this side. Then come each lane's shares of them, and a block's rows.
SIDE = 7
_SHARES = 64
_ROWS = _SHARES + SIDE * SIDE * BLOCK
SUMS_SIZE = _ROWS + 2 * SIDE * BLOCK

# Weights are Cauchy's, as wide as this many mean squared errors, and fade to 0 at this many threshold².
CAUCHY_WIDTH, _REACH = 2.0, 9.0
# Errors below this share of threshold² are rounding.
EXACT = 1e-6
_MOST_STEPS, _SETTLED, _STEADY = 25, 0.01, 0.8
_DAMPING = 1e-14
# A draw has so many of 256 matches, and so many steps.
_DRAWN_SHARE, _DRAWN_STEPS = 90, 2


@helper
def block_of(points: Any, row: int, i: int) -> Any:
    """Three rows of the matches from i on."""
    at, stride = row * points.shape[1] + i, points.shape[1]
    return load(points, at, BLOCK), load(points, at + stride, BLOCK), load(points, at + 2 * stride, BLOCK)


@helper
def triple_of(points: Any, row: int, i: int) -> Any:
    """Three rows of one match."""
    return points[row, i], points[row + 1, i], points[row + 2, i]


@helper
def measure(residuals: Any, pose: Any, matches: Any, errors: Any) -> None:
    """Write the squared errors, from ``errors[BLOCK]`` on. One that is undefined is infinite."""
    points, start, stop = matches
    for i in range(stop - BLOCK, start - BLOCK, -BLOCK):
        squares, _ = residuals(pose, points, i)
        store(errors, i - start + BLOCK, select(squares < np.inf, squares, np.inf))


@helper
def _accumulate(
    residuals: Any, pose: Any, matches: Any, limit: float, width: float, draw: int, sums: Any
) -> Any:
    """Fill in the normal equations of any `draw`. Returns their size, the inliers, and a residual's noise."""
    (points, start, stop), zeros = matches, splat(f64(0), BLOCK)
    _, rows = residuals(pose, points, stop - BLOCK)
    columns, inliers, inlier_squares = len(rows[0]), zeros, zeros
    for at in range(_SHARES, _ROWS, BLOCK):
        store(sums, at, zeros)
    for i in range(stop - BLOCK, start - BLOCK, -BLOCK):
        squares, rows = residuals(pose, points, i)
        near = (squares < _REACH * limit) & (lane_numbers(BLOCK) >= start - i)
        if draw:
            mixed = (lane_numbers(BLOCK) + (i - start + 1)) * 0x2545F491 + draw * 0x632BE5AB
            near &= ((mixed ^ mixed >> 15) * 0x2C1B3C6D >> 20 & 0xFF) < _DRAWN_SHARE
        inlier, fade = near & (squares <= limit), fma(squares, -1 / (_REACH * limit), 1.0)
        inliers, inlier_squares = (
            inliers + select(inlier, 1.0, zeros),
            inlier_squares + select(inlier, squares, 0),
        )
        weight = select(near, fade * fade * width / (squares + width), 0)
        for row in rows:
            for j, entry in enumerate(row):
                store(sums, _ROWS + j * BLOCK, select(near, entry, 0))
            for j in range(columns):
                weighted = load(sums, _ROWS + j * BLOCK, BLOCK) * weight
                for k in range(j + 1):
                    at = _SHARES + (j * SIDE + k) * BLOCK
                    store(
                        sums, at, fma(weighted, load(sums, _ROWS + k * BLOCK, BLOCK), load(sums, at, BLOCK))
                    )
    for j in range(columns):
        for k in range(j + 1):
            sums[j * SIDE + k] = sums[k * SIDE + j] = total(
                load(sums, _SHARES + (j * SIDE + k) * BLOCK, BLOCK)
            )
    freedom, squared = total(inliers) * len(rows) - (columns - 1), total(inlier_squares)
    # A few matches fit too well to show their noise, unless they fit exactly.
    exact = squared < EXACT * limit * freedom
    noise = EXACT * limit if exact else (squared + PRIOR_NOISE * limit) / (max(freedom, 0.0) + 1)
    return columns, total(inliers), noise


@helper
def sweep(sums: Any, columns: int) -> None:
    """Solve normal equations in place: they become their inverse, and the last column the solution."""
    floor = _DAMPING * (sums[0] + sums[SIDE + 1] + sums[2 * SIDE + 2])
    for i in range(columns - 1):
        inverse = 1 / (max(sums[i * SIDE + i], 0.0) + floor)
        sums[i * SIDE + i] = 1.0
        for k in range(columns):
            sums[i * SIDE + k] *= inverse
        for j in range(columns):
            if j != i:
                factor, sums[j * SIDE + i] = sums[j * SIDE + i], 0.0
                for k in range(columns):
                    sums[j * SIDE + k] -= factor * sums[i * SIDE + k]


@helper
def solution_of(sums: Any, columns: int, first: int) -> Any:
    """Three entries of the solution that `sweep` found."""
    at = first * SIDE + columns - 1
    return load_one(sums, at), load_one(sums, at + SIDE), load_one(sums, at + 2 * SIDE)


@helper
def refined(residuals: Any, stepped: Any, pose: Any, matches: Any, limit: float, draw: int, sums: Any) -> Any:
    """The best pose nearby, the noise, and the variances of its turn and of its shift.

    Unless `draw` is 0, it chooses a part of the matches, and the first steps see no others.
    """
    width, noise, columns = limit, limit, i64(0)
    last_pose, last_inliers, overshot = pose, 0.0, False
    for step in range(-_DRAWN_STEPS if draw else 0, _MOST_STEPS):
        columns, inliers, noise = _accumulate(residuals, pose, matches, limit, width, draw * (step < 0), sums)
        if inliers < _STEADY * last_inliers:  # a step along a direction that the matches hardly fix
            pose, last_inliers, overshot = last_pose, 0.0, True
            continue
        last = (columns - 1) * (SIDE + 1)
        before = sums[last]
        sweep(sums, columns)
        if overshot or not abs(before - sums[last]) < math.inf or step == _MOST_STEPS - 2:
            break
        last_pose, last_inliers = pose, inliers * (step >= 0)
        pose, last_width, width = stepped(pose, sums), width, CAUCHY_WIDTH * noise
        if step < 0:
            width = limit
        elif before - sums[last] < _SETTLED * min(noise, before + 1e-20) and width > _STEADY * last_width:
            break
    turn = shift = 0.0
    for i in range(columns - 1):
        variance = noise * sums[i * (SIDE + 1)]
        turn, shift = turn + variance * (i < 3), shift + variance * (i >= 3)
    return pose, noise, turn, shift
