"""Matching many pairs on a GPU: each set is packed once and stays, and pairs go in batches.

When the bank is full, it is emptied and sets are loaded again as pairs ask for them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tiepoint.devices.gpu.interface import Queue
from tiepoint.matching.constraint import UNCONSTRAINED
from tiepoint.matching.descriptors import Descriptors, DescriptorSets
from tiepoint.matching.gpu import search as gpu
from tiepoint.matching.gpu.bank import Bank, Batch, Rows, layout_for, padded
from tiepoint.matching.record import Filters, Matches, as_matches, no_columns

BANK_SHARE = 8  # the bank may take one part in this many of the device's memory
BATCH_ROWS = 1 << 19  # pairs times their longest set
BATCH_PAIRS = 1024
_MOST_BANK_ROWS = 1 << 30


class _Stored(NamedTuple):
    rows: Rows
    has_xy: bool


class _Store:
    """A bank with the positions of its rows, and which sets it holds."""

    def __init__(self, queue: Queue, sets: DescriptorSets, needed: int, wanted: int) -> None:
        layout = layout_for(sets.measure, sets.width, queue.gpu.tensor_cores)
        most = min(queue.gpu.memory // BANK_SHARE // (layout.row_bytes + 8), _MOST_BANK_ROWS)
        self.bank = Bank(queue, layout, max(needed, min(wanted, most), 1))
        self.xy = queue.allocate(8 * self.bank.capacity)
        self.sets: dict[int, _Stored] = {}

    def add(self, queue: Queue, number: int, given: Descriptors) -> None:
        rows = Rows(self.bank.used, len(given.rows))
        if rows.length:
            alone = given, given._replace(rows=given.rows[:0])
            self.bank.check_values(queue, self.bank.add(queue, *alone), *alone)
            if given.xy is not None:
                queue.write(self.xy, given.xy, 8 * rows.first)
        self.sets[number] = _Stored(rows, given.xy is not None)


def match_many(
    sets: DescriptorSets,
    load: Callable[[int], Descriptors],
    count: int,
    pairs: Iterable[tuple[int, int]],
    filters: Filters,
) -> Iterator[Matches]:
    """The matches of each pair among `count` sets, which `load` gives by number."""
    store: _Store | None = None
    waiting: list[tuple[_Stored, _Stored]] = []
    longest = 0

    def run_batch() -> list[Matches]:
        nonlocal waiting, longest
        batch, waiting, longest = waiting, [], 0
        return _match(sets, store, batch, filters) if store else []

    for pair in pairs:
        missing = {
            number: load(number) for number in sorted({*pair}) if not store or number not in store.sets
        }
        if not store or (missing and store.bank.used + _room(missing) > store.bank.capacity):
            yield from run_batch()
            missing = {number: missing.get(number) or load(number) for number in sorted({*pair})}
            # Room for all if they are like these two, and otherwise twice as much as before.
            wanted = max(count * _room(missing) // len(missing), 2 * store.bank.capacity if store else 0)
            store = None  # freed first
            with sets.call.queue() as queue:
                store = _Store(queue, sets, _room(missing), wanted)
        for number, given in missing.items():
            with sets.call.queue() as queue:
                store.add(queue, number, given)

        a, b = store.sets[pair[0]], store.sets[pair[1]]
        length = max(a.rows.length, b.rows.length)
        if (len(waiting) + 1) * max(longest, length) > BATCH_ROWS or len(waiting) == BATCH_PAIRS:
            yield from run_batch()
        waiting.append((a, b))
        longest = max(longest, length)
    yield from run_batch()


def _room(sets: dict[int, Descriptors]) -> int:
    return sum([padded(len(given.rows)) for given in sets.values()])


def _match(
    sets: DescriptorSets, store: _Store, waiting: list[tuple[_Stored, _Stored]], filters: Filters
) -> list[Matches]:
    pairs, call = [(a.rows, b.rows) for a, b in waiting if a.rows.length and b.rows.length], sets.call
    found = []
    if pairs:
        table = np.array([(*a, *b) for a, b in pairs], np.int32)
        with call.queue() as queue:
            batch = Batch(pairs, queue.borrow(table), (int(table[:, 1].max()), int(table[:, 3].max())))
            found = gpu.match_batch(
                queue, store.bank, batch, gpu.Positions(store.xy, store.xy, 0), filters, UNCONSTRAINED
            )
    columns = iter(found)
    return [
        as_matches(
            call, next(columns) if a.rows.length and b.rows.length else no_columns(), a.has_xy, b.has_xy
        )
        for a, b in waiting
    ]
