"""L2, L1 and cosine between a panel of queries and a train row, on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In2, In3
from tiepoint.devices.cpu.simd import Vector
from tiepoint.devices.plans import Workspace
from tiepoint.matching.cpu.l2 import QUERY_FLIP, pack, products
from tiepoint.matching.cpu.lists import Lists, Scanner, agreeing, as_panels, offer
from tiepoint.matching.cpu.nearest_two import PANEL, TRAIN_ROWS
from tiepoint.matching.measures import Measure

Floats = NDArray[np.float32]


@parallel_kernel
def scan_bytes(
    start: int,
    stop: int,
    lists: Lists,
    panels: In3[i32],
    query_terms: In1[i32],
    train: In2[i32],
    train_terms: In1[i32],
) -> None:
    for first_query in range(start, stop, PANEL):
        panel = panels[first_query // PANEL]
        for first in range(0, len(train_terms), TRAIN_ROWS):
            sums = products(panel, train, first)
            for row in range(first, min(first + TRAIN_ROWS, len(train_terms))):
                scores = (
                    simd.load(query_terms, first_query, PANEL) + train_terms[row] - (sums[row - first] << 1)
                )
                offer(lists, first_query, row, agreeing(lists, first_query, row), scores)


@helper
def float_scores(panel: Floats, train: Floats, row: int, squared: bool) -> Vector:
    width = train.shape[1]
    sums = simd.splat(f32(0), PANEL)
    for column in range(width):
        gaps = simd.load(panel, column * PANEL, PANEL) - simd.load_one(train, row * width + column)
        sums = simd.fma(gaps, gaps, sums) if squared else sums + simd.absolute(gaps)
    return simd.reinterpret(simd.select(sums >= 0, sums, f32(2)), i32)  # NaN: see `unit_rows`


@parallel_kernel
def scan_floats(
    start: int, stop: int, lists: Lists, panels: In3[f32], train: In2[f32], squared: bool
) -> None:
    for first_query in range(start, stop, PANEL):
        panel = panels[first_query // PANEL]
        for row in range(len(train)):
            lanes = agreeing(lists, first_query, row)
            if lanes:
                offer(lists, first_query, row, lanes, float_scores(panel, train, row, squared))


def unit_rows(rows: Floats) -> Floats:
    """Rows of length 1. A row of zeros becomes NaN, which is scored as being at right angles to all."""
    with np.errstate(invalid="ignore"):
        units: Floats = rows / np.abs(rows).max(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", units, units, dtype=float)).astype(np.float32)
    np.divide(units, lengths[:, None], out=units)
    return units


def scanner(query: NDArray[Any], train: NDArray[Any], measure: Measure) -> Scanner:
    if measure is Measure.BYTES:
        queries, query_terms = pack(Workspace(), query, as_train=False)
        trains, train_terms = pack(Workspace(), train, as_train=True)
        return scan_bytes, (as_panels(queries ^ QUERY_FLIP), query_terms, trains, train_terms[: len(train)])
    if measure is Measure.COSINE:
        query, train = unit_rows(query), unit_rows(train)
    return scan_floats, (as_panels(query), train, measure is not Measure.MAGNITUDES)
