"""Many short stages of CPU work in one call for each thread.

Waking Python threads costs about a millisecond on a large machine, more than most stages of a pyramid
take. Here threads claim parts and wait for one another inside the kernel, without the GIL::

    @kernel
    def work(schedule, ...):
        stage, first, stop = first_part(schedule)
        while stage >= 0:
            ...
            stage, first, stop = next_part(schedule)

Parts are claimed in order, so the work also completes if only one thread ever starts.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from tiepoint.devices.jit import helper
from tiepoint.devices.simd.vector import INT32, call_llvm, operation
from tiepoint.devices.threads import in_parallel, thread_count

Schedule = NDArray[np.int64]
"""Rows of (stage, first, stop, parts that must be done before), after a row of counters."""

_CLAIMED, _DONE = 0, 1
_PARTS_PER_THREAD = 4
_ABANDONED = 1 << 40


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@operation
def count_up(typing: Any, counters: Any, index: Any) -> Any:
    """Add one to an int64 that threads share, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(
            "add", _element(context, builder, signature, args), ir.IntType(64)(1), "acq_rel"
        )

    return types.int64(counters, types.intp), generate


@operation
def _peek(typing: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.intp), generate


@operation
def _yield_core(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32, [], False)

    return types.void(), generate


@helper
def first_part(schedule: Schedule) -> tuple[int, int, int]:
    """Claim a part and wait until it may start: (stage, first, stop), or stage -1 if none is left."""
    row = min(count_up(schedule, _CLAIMED) + 1, len(schedule) - 1)
    while _peek(schedule, _DONE) < schedule[row, 3]:
        _yield_core()
    return schedule[row, 0], schedule[row, 1], schedule[row, 2]


@helper
def next_part(schedule: Schedule) -> tuple[int, int, int]:
    """Mark this thread's part as done, and claim another."""
    count_up(schedule, _DONE)
    return first_part(schedule)


def in_stages(
    kernel: Callable[..., None], stages: Iterable[tuple[int, int]], *args: Any, in_order: bool = True
) -> None:
    """Run ``kernel(schedule, *args)`` on every thread that is worth waking.

    Each stage is (count, grain), as for `in_parallel`. If `in_order`, it waits for those before it.
    """
    threads = thread_count()
    most_parts = 1 if threads == 1 else threads * _PARTS_PER_THREAD
    rows, widest = [(0, 0, 0, 0)], 0
    for stage, (count, grain) in enumerate(stages):
        size, before = max(-(-count // (grain * most_parts)), 1) * grain, len(rows) - 1 if in_order else 0
        rows += [(stage, first, min(first + size, count), before) for first in range(0, count, size)]
        widest = max(widest, len(rows) - 1 - before)
    schedule = np.array([*rows, (-1, 0, 0, 0)], np.int64)

    def work(*_: int) -> None:
        try:
            kernel(schedule, *args)
        except BaseException:
            schedule[0, :2] = _ABANDONED  # or the other threads would wait for this one's part for ever
            raise

    in_parallel(work, min(threads, widest))
