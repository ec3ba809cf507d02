"""Sets of descriptors on a GPU, packed for searching, and the programs that suit their layout."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from tiepoint.devices.gpu.interface import Buffer, Field, Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.gpu.rows import DeviceRows
from tiepoint.devices.sizes import ceil_div
from tiepoint.matching.descriptors import MAX_VALUE, MAX_WIDTH, Descriptors, refuse_rows
from tiepoint.matching.measures import Measure

CHUNK_BYTES = 16
SLAB_CHUNKS = 8  # rows are padded to whole slabs, and multiplied a slab at a time
BUNDLE = 8
QUERY_TILE = 256  # the queries of a work-group that sweeps the train rows; sets are padded to whole tiles
TRAIN_TILE = 128
SWEEP_ITEMS = 128
ITEMS = 256  # of the other kernels
MEASURES = {measure.name: measure.value for measure in Measure}

_MOST_SLABS = 32  # of which a bundle fits the shared memory of a portable kernel
_ONE_PASS_SCORE_BITS = 25  # they leave a key six for a query's place in its warp
_POOLED_BYTES = 64 << 20
_BUSY_QUERIES = 1024
UNUSABLE = Field(16, np.int32, (1,))  # after the table of one pair: whether a float could not be used


class Layout(NamedTuple):
    """How descriptors of one measure and width are packed and searched on one device.

    Attributes:
        row_chunks: The length of a packed row.
        used_chunks: The part of it that is not padding.
        program: `pack`, and the kernels for the two nearest rows if there are any.
        finds_two: Whether there are.
        one_pass: Whether they can search both ways at once.
    """

    measure: Measure
    row_chunks: int
    used_chunks: int
    program: Program
    finds_two: bool
    one_pass: bool

    @property
    def row_bytes(self) -> int:
        """The most memory that a row takes in a bank, with its norm and its copy in float16."""
        return self.row_chunks * CHUNK_BYTES * (3 if self.measure.on_floats else 2) // 2 + 4


@cache
def layout_for(measure: Measure, width: int, tensor_cores: str) -> Layout:
    """The layout for descriptors of this width."""
    value_bytes = 4 if measure.on_floats else 2 if measure is Measure.BIT_PAIRS else 1
    used_chunks = ceil_div(width * value_bytes, CHUNK_BYTES)
    shrink = 2 if measure.on_floats else 1  # slabs are those of the copy in float16
    half_slabs = ceil_div(used_chunks, shrink * SLAB_CHUNKS // 2)
    slabs = ceil_div(half_slabs, 2)
    kernels = _kernels(measure, slabs, half_slabs == 1, tensor_cores)
    return Layout(measure, shrink * slabs * SLAB_CHUNKS, used_chunks, *kernels)


@cache
def _kernels(measure: Measure, slabs: int, half_slab: bool, tensor_cores: str) -> tuple[Program, bool, bool]:
    row_bytes = slabs * SLAB_CHUNKS * CHUNK_BYTES
    if tensor_cores and (measure is not Measure.BYTES or slabs > 1):
        tensor_cores = "mma"
    sweep = ["sweep.h", f"sweep_{tensor_cores}.cu"]
    if measure.on_floats:
        score_bits, finds_two = 31, bool(tensor_cores) and measure is not Measure.MAGNITUDES
        pack, search = "pack_floats.cl", [*sweep, "bounds.cu"]
    else:
        score_bits = ((255**2 if measure is Measure.BYTES else 8) * row_bytes).bit_length()
        finds_two, pack = slabs <= _MOST_SLABS, "pack.cl"
        search = [*([*sweep, "shortlist.cu"] if tensor_cores else ["shortlist.cl"]), "rescore.cl"]
    tensor_cores = tensor_cores if finds_two else ""
    one_pass, columns = bool(tensor_cores) and score_bits <= _ONE_PASS_SCORE_BITS, row_bytes // 2
    constants = {
        **MEASURES,
        "MEASURE": measure,
        "SLABS": slabs,
        "SLAB_CHUNKS": SLAB_CHUNKS,
        "USED_CHUNKS": SLAB_CHUNKS // 2 if half_slab else SLAB_CHUNKS,
        "SCORE_BITS": score_bits,
        "ONE_PASS": one_pass,
        "BUNDLE": BUNDLE,
        "QUERY_TILE": QUERY_TILE,
        "TRAIN_TILE": TRAIN_TILE,
        "SWEEP_ITEMS": SWEEP_ITEMS,
        "ITEMS": ITEMS,
        "HALVES": bool(tensor_cores),
        "MAX_VALUE": MAX_VALUE,
        "RELATIVE_SLACK": 1.25 / 2**10 + columns / 2**20,  # see bounds.cu
        "SLACK": columns / 2**36,
    }
    files = ["measure.h", "batch.h", "bank.h", pack, "pack_sets.cl", *(search if finds_two else [])]
    return Program([f"matching/gpu/{name}" for name in files], constants, tensor_cores), finds_two, one_pass


PROGRAMS = [
    layout_for(measure, width, tensor_cores).program
    for measure, width in [
        (Measure.BYTES, 128),
        (Measure.BYTES, MAX_WIDTH),
        (Measure.BIT_PAIRS, 32),
        (Measure.COSINE, 128),
    ]
    for tensor_cores in ("", "mma")
] + [layout_for(Measure.BYTES, 128, "wgmma").program]


class Rows(NamedTuple):
    """Where a set lies in a bank."""

    first: int
    length: int


class Batch(NamedTuple):
    """Pairs of sets in a bank, none empty: their `Rows`, the same on the device, and each side's longest."""

    pairs: Sequence[tuple[Rows, Rows]]
    table: Buffer
    longest: tuple[int, int]


def padded(count: int) -> int:
    """The rows that a set takes in a bank."""
    return count + -count % QUERY_TILE


def block_length(queue: Queue, query_bytes: int, multiple: int) -> int:
    """How many queries to take at a time, if each needs this much scratch: few, yet enough to fill a GPU."""
    busy = min(_BUSY_QUERIES, queue.gpu.memory // 32 // query_bytes)
    return max(max(_POOLED_BYTES // query_bytes, busy) // multiple, 1) * multiple


class Bank:
    """Room on the device for `capacity` packed rows, of which the first `used` are taken."""

    def __init__(self, queue: Queue, layout: Layout, capacity: int) -> None:
        self.layout, self.capacity, self.used = layout, capacity, 0
        nbytes = capacity * layout.row_chunks * CHUNK_BYTES
        self.rows, self.norms = queue.allocate(nbytes), queue.allocate(4 * capacity)
        self._packed = [self.rows, self.norms]
        if layout.measure.on_floats:
            self.halves = queue.allocate(nbytes // 2 if layout.finds_two else 1)
            self._packed.append(self.halves)

    @classmethod
    def of_rows(cls, queue: Queue, measure: Measure, a: DeviceRows, b: DeviceRows) -> tuple[Self, Batch]:
        """A bank of two sets' "descriptors". Its batch has their capacities for lengths on the host."""
        width, first_b = a.columns["descriptors"].shape[1], padded(a.longest)
        bank = cls(queue, layout_for(measure, width, queue.gpu.tensor_cores), first_b + padded(b.longest))
        bank.used, table = bank.capacity, bank._table(queue)
        sets = [
            value
            for buffer, ends, columns, room in (a, b)
            for value in (buffer, ends.offset, np.int64(columns["descriptors"].offset), room)
        ]
        groups = bank.used // (ITEMS // SLAB_CHUNKS)
        queue.launch(
            bank.layout.program, "pack_counted", groups, ITEMS, *sets, first_b, width, table, *bank._packed
        )
        return bank, Batch([(Rows(0, a.longest), Rows(first_b, b.longest))], table, (a.longest, b.longest))

    def add(self, queue: Queue, a: Descriptors, b: Descriptors) -> Batch:
        """Pack two sets, of which one may be empty, in one launch."""
        (count_a, width), count_b = a.rows.shape, len(b.rows)
        rows_a, rows_b = Rows(self.used, count_a), Rows(self.used + padded(count_a), count_b)
        self.used = rows_b.first + padded(count_b)
        groups, table = (self.used - rows_a.first) // (ITEMS // SLAB_CHUNKS), self._table(queue)
        sets = queue.borrow(a.rows), queue.borrow(b.rows), *rows_a, *rows_b, width
        queue.launch(self.layout.program, "pack", groups, ITEMS, *sets, table, *self._packed)
        return Batch([(rows_a, rows_b)], table, (count_a, count_b))

    def _table(self, queue: Queue) -> Buffer:
        table = queue.allocate(UNUSABLE.end)
        if self.layout.measure.on_floats:
            queue.zero(table, UNUSABLE.end)
        return table

    def check_values(self, queue: Queue, added: Batch, a: Descriptors, b: Descriptors) -> None:
        """Refuse the sets of `add` if they have floats that cannot be used. It waits, so call it late."""
        if self.layout.measure.on_floats and queue.read(added.table, UNUSABLE)[0].item():
            fields = [Field(4 * first, np.float32, (length,)) for first, length in added.pairs[0]]
            for given, norms in zip((a, b), queue.read(self.norms, *fields), strict=True):
                refuse_rows(given.name, np.isnan(norms))
