"""Matching on a GPU.

1. `pack` puts both sets in one bank of padded rows, with their squared norms.
2. `shortlist` meets every query with every train row, but keeps only the two best bundles of eight
   consecutive rows, a bundle being as good as its best row. The two nearest rows must lie in those, and
   a distance then costs one minimum, where ranking it would cost three.
3. `rescore` ranks those sixteen rows.
4. For `match`, `judge` applies the filters and `compact` writes what passed, in order.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from tiepoint.devices.device import Array
from tiepoint.devices.gpu import Buffer, Field, Queue, ceil_div, round_up
from tiepoint.devices.program import Program
from tiepoint.matching.descriptors import MAX_WIDTH, Descriptors
from tiepoint.matching.measures import Measure
from tiepoint.matching.record import Filters

SLAB_BYTES = 128  # rows are padded to whole slabs, and multiplied a slab at a time
BUNDLE = 8
QUERY_TILE = 256  # the queries of one work-group of `shortlist`; sets are padded to whole tiles
TRAIN_TILE = 128
SHORTLIST_ITEMS = 128
ITEMS = 256  # of the other kernels
_PACK_ROWS = ITEMS // (SLAB_BYTES // 16)
_RESCORE_QUERIES = ITEMS // (2 * BUNDLE)
_MAX_SPANS = 64
_MATCH_BYTES = 40  # a pair, two positions, a distance and a ratio


@cache
def _search_program(measure: Measure, chunks: int, tensor_cores: bool) -> Program:
    files = ["bank.h", "pack.cl", "shortlist.cu" if tensor_cores else "shortlist.cl", "rescore.cl"]
    slabs = ceil_div(16 * chunks, SLAB_BYTES)
    constants = {
        **{each.name: each for each in Measure},
        "MEASURE": measure,
        "USED_CHUNKS": min(chunks, SLAB_BYTES // 16),
        "SLABS": slabs,
        "SLAB_CHUNKS": SLAB_BYTES // 16,
        "SCORE_BITS": ((255**2 if measure is Measure.BYTES else 8) * SLAB_BYTES * slabs).bit_length(),
        "BUNDLE": BUNDLE,
        "QUERY_TILE": QUERY_TILE,
        "TRAIN_TILE": TRAIN_TILE,
        "SHORTLIST_ITEMS": SHORTLIST_ITEMS,
        "ITEMS": ITEMS,
    }
    return Program([f"matching/{name}" for name in files], constants, tensor_cores)


FILTER = Program(["matching/filter.cl"], {"ITEMS": ITEMS})
PROGRAMS = [
    FILTER,
    *(
        _search_program(measure, chunks, tensor)
        for measure in (Measure.BYTES, Measure.BIT_PAIRS)
        for chunks in (4, MAX_WIDTH // 16)
        for tensor in (False, True)
    ),
]


class Rows(NamedTuple):
    """Where a set lies in a bank."""

    first: int
    length: int


class Bank(NamedTuple):
    """Packed sets on the device, and the program for their width."""

    program: Program
    rows: Buffer
    norms: Buffer


def knn(queue: Queue, query: Array, train: Array, measure: Measure, k: int) -> Sequence[Array]:
    """(N, k) indices and distances. Neither set is empty."""
    neighbours = _search(queue, *_pack(queue, query, train, measure), k)
    shape = len(query), k
    return queue.export(neighbours, Field(0, np.int64, shape), Field(8 * len(query) * k, np.float32, shape))


def match(
    queue: Queue, a: Descriptors, b: Descriptors, measure: Measure, filters: Filters
) -> list[Array | None]:
    """The fields of `Matches`. Neither set is empty."""
    bank, rows_a, rows_b = _pack(queue, a.rows, b.rows, measure)
    forward = _search(queue, bank, rows_a, rows_b, 2)
    backward = _search(queue, bank, rows_b, rows_a, 1) if filters.mutual else forward
    return _filter(queue, forward, backward, a, b, filters)


def _pack(queue: Queue, a: Array, b: Array, measure: Measure) -> tuple[Bank, Rows, Rows]:
    """A bank of two sets, and where each lies in it."""
    (count_a, width), count_b = a.shape, len(b)
    packed = 2 * width if measure is Measure.BIT_PAIRS else width
    slabs, first_b = ceil_div(packed, SLAB_BYTES), round_up(count_a, QUERY_TILE)
    total = first_b + round_up(count_b, QUERY_TILE)
    program = _search_program(
        measure, ceil_div(packed, 16) if packed <= 64 else slabs * 8, queue.gpu.tensor_cores
    )
    rows, norms = queue.allocate(total * slabs * SLAB_BYTES), queue.allocate(4 * total)
    sets = queue.borrow(a), queue.borrow(b), count_a, count_b, first_b, width
    queue.launch(program, "pack", total // _PACK_ROWS, ITEMS, *sets, rows, norms)
    return Bank(program, rows, norms), Rows(0, count_a), Rows(first_b, count_b)


def _search(queue: Queue, bank: Bank, queries: Rows, trains: Rows, k: int) -> Buffer:
    """A buffer of (N, k) int64 indices, then (N, k) float32 distances."""
    query_tiles, train_tiles = ceil_div(queries.length, QUERY_TILE), ceil_div(trains.length, TRAIN_TILE)
    spans = _span_count(query_tiles, train_tiles, queue.gpu.compute_units)
    shortlists = queue.allocate(16 * spans * query_tiles * QUERY_TILE)
    common = bank.rows, bank.norms, queries.first, trains.first, shortlists
    queue.launch(bank.program, "shortlist", (query_tiles, spans), SHORTLIST_ITEMS, *common, train_tiles)
    neighbours, groups = queue.allocate(12 * queries.length * k), ceil_div(queries.length, _RESCORE_QUERIES)
    queue.launch(bank.program, "rescore", groups, ITEMS, *common, spans, queries.length, k, neighbours)
    return neighbours


@lru_cache(1024)
def _span_count(query_tiles: int, train_tiles: int, compute_units: int) -> int:
    """Into how many spans to cut the train rows, so that the work-groups fill the device evenly."""

    def duration(spans: int) -> int:
        # A unit is kept busy by two groups, and starting one costs about as much as a tile.
        return ceil_div(query_tiles * spans, 2 * compute_units) * (ceil_div(train_tiles, spans) + 1)

    return min(range(1, min(train_tiles, _MAX_SPANS) + 1), key=duration)


def _filter(
    queue: Queue, forward: Buffer, backward: Buffer, a: Descriptors, b: Descriptors, filters: Filters
) -> list[Array | None]:
    """The fields of `Matches`, from the searches in both directions."""
    rows, groups = len(a.rows), ceil_div(len(a.rows), ITEMS)
    places, counts = queue.allocate(4 * rows), queue.allocate(4 * (1 + groups))
    common = forward, rows, places, counts
    limits = filters.ratio, filters.max_distance, int(filters.mutual)
    queue.launch(FILTER, "judge", groups, ITEMS, *common, backward, *limits)

    # A kernel needs some buffer even where it reads none.
    positions = [places if xy is None else queue.borrow(xy) for xy in (a.xy, b.xy)]
    has_a, has_b, columns = a.xy is not None, b.xy is not None, queue.allocate(_MATCH_BYTES * rows)
    queue.launch(FILTER, "compact", groups, ITEMS, *common, *positions, int(has_a), int(has_b), columns)
    count = int(queue.read(counts, Field(0, np.int32, ()))[0])
    pairs, xy_a, xy_b, distance, ratio = queue.export(
        columns,
        Field(0, np.int64, (count, 2)),
        Field(16 * count, np.float32, (count, 2)),
        Field(24 * count, np.float32, (count, 2)),
        Field(32 * count, np.float32, (count,)),
        Field(36 * count, np.float32, (count,)),
    )
    return [pairs, distance, ratio, xy_a if has_a else None, xy_b if has_b else None]
