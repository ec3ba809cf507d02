"""The two nearest rows on a GPU, without storing a score for each pair.

Both ways judge bundles of eight consecutive train rows, a bundle being as good as its best row. A pair then
costs one minimum, where ranking it would cost three.

- Integers: `shortlist` keeps each query's two best bundles, in which its two nearest rows must lie, and
  `rescore` ranks those sixteen rows.
- Floats: `bound` gives every bundle a lower bound from float16 products, and `confirm` measures the rows of
  those that might hold one of the nearest.
"""

from functools import lru_cache

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Queue
from tiepoint.devices.sizes import ceil_div, round_up
from tiepoint.matching.gpu.bank import (
    BUNDLE,
    ITEMS,
    QUERY_TILE,
    SWEEP_ITEMS,
    TRAIN_TILE,
    Bank,
    Batch,
    block_length,
    padded,
)
from tiepoint.matching.gpu.lists import Results

_RESCORE_QUERIES = ITEMS // (2 * BUNDLE)
_CONFIRM_QUERIES = ITEMS // 32
_MAX_SPANS = 64


def search_integers(
    queue: Queue, bank: Bank, batch: Batch, side: int, k: int, result: Buffer, backward: Buffer | None = None
) -> None:
    """Search from one side of every pair. The same pass can fill `backward`, as `judge` reads it."""
    pairs, count, program = len(batch.pairs), batch.longest[side], bank.layout.program
    query_tiles = ceil_div(count, QUERY_TILE)
    train_tiles = ceil_div(min([pair[1 - side].length for pair in batch.pairs]), TRAIN_TILE)
    spans = span_count(pairs * query_tiles, train_tiles, queue.gpu.compute_units)
    common = bank.rows, bank.norms, batch.table, queue.allocate(16 * pairs * spans * padded(count))
    grid = query_tiles, spans, pairs
    if backward is None:
        queue.launch(program, "shortlist", grid, SWEEP_ITEMS, *common, side)
    else:
        queue.launch(
            program, "shortlist_both_ways", grid, SWEEP_ITEMS, *common, backward, padded(batch.longest[1])
        )
    grid = ceil_div(count, _RESCORE_QUERIES), 1, pairs
    queue.launch(program, "rescore", grid, ITEMS, *common, side, spans, count, k, result)


def search_floats(queue: Queue, bank: Bank, batch: Batch, pair: int, side: int, results: Results) -> None:
    """Search from one side of one pair, in blocks of queries."""
    queries, trains = batch.pairs[pair][side], batch.pairs[pair][1 - side]
    program, query_bytes = bank.layout.program, 4 * round_up(trains.length, TRAIN_TILE) // BUNDLE
    block = min(block_length(queue, query_bytes, QUERY_TILE), padded(queries.length))
    bounds, k = queue.allocate(block * query_bytes), results.k
    for start in range(0, queries.length, block):
        count = min(block, queries.length - start)
        query_tiles = ceil_div(count, QUERY_TILE)
        spans = span_count(query_tiles, ceil_div(trains.length, TRAIN_TILE), queue.gpu.compute_units)
        common = bank.norms, batch.table, 2 * pair + side, start, bounds
        queue.launch(program, "bound", (query_tiles, spans), SWEEP_ITEMS, bank.halves, *common)
        place = np.int64(results.first + k * start), np.int64(results.total), results.buffer
        queue.launch(
            program, "confirm", ceil_div(count, _CONFIRM_QUERIES), ITEMS, bank.rows, *common, k, *place
        )


@lru_cache(1024)
def span_count(query_tiles: int, train_tiles: int, compute_units: int) -> int:
    """Into how many spans to cut the train rows, so that the work-groups fill the device evenly."""

    def duration(spans: int) -> int:
        # A unit is kept busy by two groups, and starting one costs about as much as a tile.
        return ceil_div(query_tiles * spans, 2 * compute_units) * (ceil_div(train_tiles, spans) + 1)

    return min(range(1, min(train_tiles, _MAX_SPANS) + 1), key=duration)
