"""Whether any point of a frame is doubtful, at little cost if none is. `gpu/screening.cl` is its twin.

The reference is cut into cells that hold about one point each, and the last point in a cell stands for it.
"""

from typing import Any

import numpy as np

from tiepoint.correlation.record import Status
from tiepoint.correlation.settings import (
    FURTHEST_CELL,
    LEAST_SIGMA,
    NOISE_REACH,
    SIGMA_RATIO,
    TRUSTED_SCORE,
    Halves,
    X,
    Y,
)
from tiepoint.correlation.solution import Solution
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, parallel_kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2


@kernel
def claim_cells(places: In2[i32], usable: In1[u8], side: int, cells: Out2[i32]) -> None:
    """A cell holds one more than its point's number, or 0."""
    for point in range(len(places)):
        if usable[point] == Status.OK:
            cells[places[point, Y] // side, places[point, X] // side] = point + 1


@helper
def agree(
    one: Solution, row: int, other: Solution, other_row: int, x: Any, y: Any, halves: Halves, limits: Any
) -> Any:
    """Whether two motions, the other (x, y) from the one, lie on one smooth field within some `Limits`.

    A fourth limit is the largest standard error that is allowed for.
    """
    a, b, slip, bend = one.warps, other.warps, f32(0), f32(0)
    for axis in range(2):
        ax, ay, bx, by = a[row, 1, axis], a[row, 2, axis], b[other_row, 1, axis], b[other_row, 2, axis]
        expected = ((ax + bx) * x + (ay + by) * y) * f32(0.5)
        slip = max(slip, abs(b[other_row, 0, axis] - a[row, 0, axis] - expected))
        in_x, in_y = abs(bx - ax), abs(by - ay)
        if a.shape[1] > 3:  # quadratics have measured a curvature, which may account for that
            xx, xy = a[row, 3, axis] + b[other_row, 3, axis], a[row, 4, axis] + b[other_row, 4, axis]
            yy = a[row, 5, axis] + b[other_row, 5, axis]
            in_x = min(in_x, abs(bx - ax - (xx * x + xy * y * f32(0.5))))
            in_y = min(in_y, abs(by - ay - (yy * y + xy * x * f32(0.5))))
        bend = max(bend, in_x * f32(halves[0]), in_y * f32(halves[1]))
    distance, noise = (
        max(abs(x), abs(y)),
        f32(NOISE_REACH) * min(one.sigma[row], other.sigma[other_row], limits[3]),
    )
    lever = max(abs(x) * f32(1 / halves[0]), abs(y) * f32(1 / halves[1]), f32(1))
    return slip <= limits[0] + limits[1] * distance + noise * lever and bend <= limits[2] + f32(2) * noise


@parallel_kernel
def screen_points(
    first: int,
    stop: int,
    places: In2[i32],
    found: Solution,
    side: int,
    cells: In2[i32],
    halves: Halves,
    limits: In1[f32],
    doubtful: Out1[np.bool_],
) -> None:
    """Doubt a point that a neighbour contradicts, or that neither its own score nor a neighbour bears out."""
    for point in range(first, stop):
        doubtful[point] = False
        if found.status[point] != Status.OK:
            continue
        x, y, sigma = i64(places[point, X]), i64(places[point, Y]), found.sigma[point]
        cell_x, cell_y, seen, borne_out, contradicted = x // side, y // side, False, False, False
        for reach in (1, FURTHEST_CELL):
            for row in range(max(cell_y - reach, 0), min(cell_y + reach + 1, len(cells))):
                for column in range(max(cell_x - reach, 0), min(cell_x + reach + 1, cells.shape[1])):
                    other = i64(cells[row, column]) - 1
                    if other < 0 or other == point or found.status[other] != Status.OK:
                        continue
                    along, down = f32(places[other, X] - x), f32(places[other, Y] - y)
                    contradicted |= not agree(found, point, found, other, along, down, halves, limits)
                    contradicted |= sigma > max(f32(SIGMA_RATIO) * found.sigma[other], f32(LEAST_SIGMA))
                    seen, borne_out = True, borne_out or np.isnan(found.rival[other, 0])
            if seen:
                break
        sure = np.isnan(found.rival[point, 0]) and found.score[point] >= f32(TRUSTED_SCORE)
        doubtful[point] = contradicted or not (sure or borne_out)
