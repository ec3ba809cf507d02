"""Matching many pairs on a GPU: each set is packed once and stays, and pairs go in batches.

When the bank is full, it is emptied and sets are loaded again as pairs ask for them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tiepoint.devices.call import Call
from tiepoint.devices.device import Array
from tiepoint.devices.gpu.interface import Queue
from tiepoint.devices.gpu.rows import DeviceRows
from tiepoint.errors import InputError
from tiepoint.matching.descriptors import Descriptors, DescriptorSets
from tiepoint.matching.gpu.bank import Bank, Batch, Rows, layout_for, padded
from tiepoint.matching.gpu.matches import Positions, match_batch
from tiepoint.matching.record import Filters, Matches, as_matches, no_columns

T = TypeVar("T")

BANK_SHARE = 8  # the bank may take one part in this many of the device's memory
BATCH_ROWS = 1 << 19  # pairs times their longest set
BATCH_PAIRS = 1024
_MOST_BANK_ROWS = 1 << 30


class _Stored(NamedTuple):
    rows: Rows
    has_xy: bool


_Pair = tuple[_Stored, _Stored]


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


class Fetched(NamedTuple, Generic[T]):
    """A batch's results.

    Attributes:
        columns: Those of `Matches`, for all its pairs end to end.
        ends: Where each pair's rows end.
        has_xy: For each pair, whether each of its sets has positions.
        searched: The numbers of the pairs in which neither set is empty.
        following: What the next stage returned for those pairs.
    """

    columns: Sequence[Array]
    ends: list[int]
    has_xy: list[tuple[bool, bool]]
    searched: list[int]
    following: T | None

    def each(self, call: Call) -> Iterator[Matches]:
        """Each pair's matches, as the caller's kind of array."""
        pairs, distance, ratio, xy_a, xy_b = self.columns
        for part, (has_a, has_b) in zip(starmap(slice, pairwise([0, *self.ends])), self.has_xy, strict=True):
            yield as_matches(
                call, (pairs[part], distance[part], ratio[part], xy_a[part], xy_b[part]), has_a, has_b
            )


def match_batches(
    sets: DescriptorSets,
    load: Callable[[int], Descriptors],
    count: int,
    pairs: Iterable[tuple[int, int]],
    filters: Filters,
    follow: Callable[[Queue, DeviceRows], T] | None = None,
) -> Iterator[Fetched[T]]:
    """The matches of each pair among `count` sets, which `load` gives by number, in batches.

    `follow` queues another stage on the matches of a batch's pairs in which neither set is empty. The device
    works on one batch while the caller has the one before it.
    """
    running: _Running[T] | None = None
    try:
        for store, waiting in _batches(sets, load, count, pairs):
            fetched = running.fetch() if running else None
            running = None  # its memory is freed first
            running = _Running(sets.call, store, waiting, filters, follow)
            del store  # or it would outlive its replacement's allocation
            if fetched:
                yield fetched
    except InputError:
        if running:  # the pairs before a bad one's batch still get their matches
            yield running.fetch()
        raise
    else:
        if running:
            yield running.fetch()
    finally:
        if running:
            running.queue.wait()


def _batches(
    sets: DescriptorSets, load: Callable[[int], Descriptors], count: int, pairs: Iterable[tuple[int, int]]
) -> Iterator[tuple[_Store, list[_Pair]]]:
    """Runs of pairs whose sets are all in one store."""
    store: _Store | None = None
    waiting: list[_Pair] = []
    longest = 0
    for pair in pairs:
        if not (store and pair[0] in store.sets and pair[1] in store.sets):
            missing = {
                number: load(number) for number in sorted({*pair}) if not store or number not in store.sets
            }
            if not store or store.bank.used + _room(missing) > store.bank.capacity:
                if store and waiting:
                    yield store, waiting
                waiting, longest = [], 0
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
        if waiting and (
            (len(waiting) + 1) * max(longest, length) > BATCH_ROWS or len(waiting) == BATCH_PAIRS
        ):
            yield store, waiting
            waiting, longest = [], 0
        waiting.append((a, b))
        longest = max(longest, length)
    if store and waiting:
        yield store, waiting


def _room(sets: dict[int, Descriptors]) -> int:
    return sum([padded(len(given.rows)) for given in sets.values()])


class _Running(Generic[T]):
    """A batch whose launches are queued."""

    def __init__(
        self,
        call: Call,
        store: _Store,
        pairs: list[_Pair],
        filters: Filters,
        follow: Callable[[Queue, DeviceRows], T] | None,
    ) -> None:
        self._pairs, self.queue = pairs, call.queue()
        self._searched = [at for at, (a, b) in enumerate(pairs) if a.rows.length and b.rows.length]
        self._following: T | None = None
        self.queue.waits_on_leaving = False
        if rows := [(pairs[at][0].rows, pairs[at][1].rows) for at in self._searched]:
            table, xy = np.array([(*a, *b) for a, b in rows], np.int32), Positions(store.xy)
            with self.queue as queue:
                batch = Batch(rows, queue.borrow(table), (int(table[:, 1].max()), int(table[:, 3].max())))
                self._matches = match_batch(queue, store.bank, batch, xy, xy, filters)
                self._following = follow(queue, self._matches) if follow else None

    def fetch(self) -> Fetched[T]:
        """Wait for the results."""
        with self.queue as queue:
            found, columns = self._matches.fetch(queue) if self._searched else ([], no_columns())
        end, ends = 0, dict(zip(self._searched, found, strict=True))
        every_end = [end := ends.get(at, end) for at in range(len(self._pairs))]
        has_xy = [(a.has_xy, b.has_xy) for a, b in self._pairs]
        return Fetched(columns, every_end, has_xy, self._searched, self._following)
