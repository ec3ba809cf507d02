"""Many short stages of CPU work in one call of a kernel for each thread.

Threads claim parts and wait for one another inside the kernel, and keep their scratch memory throughout::

    @parallel_kernel
    def work(schedule, ...):
        stage, first, stop = first_part(schedule)
        while stage >= 0:
            ...
            stage, first, stop = next_part(schedule)

Parts are claimed in order, so the work also completes if only one thread ever starts.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import atomics, board
from tiepoint.devices.cpu.jit import helper
from tiepoint.devices.cpu.team import PARTS_PER_THREAD, Team
from tiepoint.devices.threads import thread_count

Schedule = tuple[int, int, int, NDArray[np.int64]]
"""The two numbers of any `parallel_kernel`, which count threads here; the team's board; and rows of
(stage, first, stop, parts that must be done before), after a row of counters."""

_CLAIMED, _DONE = 0, 1


@helper
def first_part(schedule: Schedule) -> tuple[int, int, int]:
    """Claim a part and wait until it may start: (stage, first, stop), or stage -1 if none is left."""
    _, _, words, rows = schedule
    row = min(atomics.add(rows, _CLAIMED, 1) + 1, len(rows) - 1)
    while atomics.peek(rows, _DONE) < rows[row, 3]:
        if atomics.peek(words, board.STATUS):  # another thread has raised, and will never finish its part
            return -1, 0, 0
        atomics.yield_core()
    return rows[row, 0], rows[row, 1], rows[row, 2]


@helper
def next_part(schedule: Schedule) -> tuple[int, int, int]:
    """Mark this thread's part as done, and claim another."""
    atomics.add(schedule[3], _DONE, 1)
    return first_part(schedule)


def in_stages(
    work: Callable[..., None], stages: Iterable[tuple[int, int]], *args: Any, in_order: bool = True
) -> None:
    """Run the `parallel_kernel` ``work(schedule, *args)`` on every thread that is worth waking.

    Each stage is (count, grain), as for `in_parallel`. If `in_order`, it waits for those before it.
    """
    rows, threads = _rows(tuple(stages), thread_count(), in_order)
    with Team.idle() as team:
        work((team.post(threads, 1, threads), 0, team.address, rows.copy()), *args)


@lru_cache(maxsize=64)
def _rows(stages: tuple[tuple[int, int], ...], threads: int, in_order: bool) -> tuple[NDArray[np.int64], int]:
    """A schedule's rows, and how many threads they can keep busy."""
    most_parts = 1 if threads == 1 else threads * PARTS_PER_THREAD
    rows, widest = [(0, 0, 0, 0)], 1
    for stage, (count, grain) in enumerate(stages):
        size, before = max(-(-count // (grain * most_parts)), 1) * grain, len(rows) - 1 if in_order else 0
        rows += [(stage, first, min(first + size, count), before) for first in range(0, count, size)]
        widest = max(widest, len(rows) - 1 - before)
    return np.array([*rows, (-1, 0, 0, 0)], np.int64), min(threads, widest)
