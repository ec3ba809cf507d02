"""Many short stages of CPU work in one call of a kernel for each thread.

Threads claim parts and wait for one another inside the kernel, and keep their scratch memory throughout::

    @kernel
    def work(schedule, ...):
        stage, first, stop = first_part(schedule)
        while stage >= 0:
            ...
            stage, first, stop = next_part(schedule)

Parts are claimed in order, so the work also completes if only one thread ever starts.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import job, system
from tiepoint.devices.cpu.jit import Kernel, helper
from tiepoint.devices.cpu.signatures import Out2
from tiepoint.devices.cpu.team import PARTS_PER_THREAD, Team
from tiepoint.devices.threads import thread_count

Schedule = tuple[int, Out2[np.int64]]
"""The team's job, and a row of counters followed by rows of (stage, first, stop, parts done before)."""

_CLAIMED, _DONE = 0, 1


@helper
def first_part(schedule: Schedule) -> tuple[int, int, int]:
    """Claim a part and wait until it may start: (stage, first, stop), or stage -1 if none is left."""
    words, rows = schedule
    row = min(system.add(rows, _CLAIMED, 1) + 1, len(rows) - 1)
    while system.peek(rows, _DONE) < rows[row, 3]:
        if system.peek(words, job.ERROR):  # another thread has raised, and will never finish its part
            return -1, 0, 0
        job.yield_core()
    return rows[row, 0], rows[row, 1], rows[row, 2]


@helper
def next_part(schedule: Schedule) -> tuple[int, int, int]:
    """Mark this thread's part as done, and claim another."""
    system.add(schedule[1], _DONE, 1)
    return first_part(schedule)


def in_stages(work: Kernel, stages: Iterable[tuple[int, int]], *args: Any, in_order: bool = True) -> None:
    """Run the kernel ``work(schedule, *args)`` on every thread that is worth waking.

    Each stage is (count, grain), as for `in_parallel`. If `in_order`, it waits for those before it.
    """
    rows, threads = _rows(tuple(stages), thread_count(), in_order)
    with Team.idle() as team:
        team.run(work, ((team.address, rows.copy()), *args), threads, 1, threads)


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
