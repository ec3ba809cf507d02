"""Threads that share a kernel's work without ever taking the GIL.

Handing the GIL round sixteen Python threads takes a millisecond or more, which is longer than many a
kernel. So aides stay in compiled code for good, watching a board. Numba's own ``prange`` is not used: its
threading layers either break forked children or abort when called from several threads.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from tiepoint.devices.cpu import atomics, board
from tiepoint.devices.cpu.atomics import exchange, peek
from tiepoint.devices.cpu.board import parallel_kernel
from tiepoint.devices.cpu.jit import helper, kernel
from tiepoint.devices.threads import MAX_THREADS, thread_count

__all__ = ["Team", "in_parallel", "parallel_kernel"]

# More parts than threads, so that a slow core or an expensive part does not hold up the rest.
PARTS_PER_THREAD = 4
# Looks at the board before an aide sleeps: enough to bridge the Python between two kernels of one call.
_PATIENCE = 512

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))


@helper
def do_parts(words: int) -> None:
    # Waking a thread is a slow system call, so each that takes part wakes only two more.
    woken = 0
    for aide in range(peek(words, board.HIRED)):
        if woken == min(2, max(peek(words, board.SEATS), 0)):
            break
        if peek(words, board.SLEEPING + 2 * aide) and exchange(words, board.SLEEPING + 2 * aide, 0):
            atomics.release(peek(words, board.LOCKS + 2 * aide))
            woken += 1
    count, size = peek(words, board.COUNT), peek(words, board.SIZE)
    while not peek(words, board.STATUS):
        first = atomics.add(words, board.CLAIMED, size)
        if first >= count:
            break
        board.run_part(words, first, min(first + size, count))


@kernel
def take_part(words: int, aide: int) -> None:
    """As aide -1, lead the posted call to its end. As any other, help with every call for ever."""
    if aide < 0:
        seats = peek(words, board.AIDES)
        for counter in (board.CLAIMED, board.FINISHED, board.STATUS):
            exchange(words, counter, 0)
        exchange(words, board.SEATS, seats)
        do_parts(words)
        # Aides that have not come yet are turned away, so a busy machine never holds up the call.
        seats -= max(exchange(words, board.SEATS, 0), 0)
        while peek(words, board.FINISHED) < seats:
            atomics.yield_core()
        return
    lock = peek(words, board.LOCKS + 2 * aide)
    atomics.acquire(lock)
    while lock:  # for ever, which Numba cannot compile as ``while True``
        looks = 0
        while looks < _PATIENCE:
            looks += 1
            if peek(words, board.SEATS) > 0 and atomics.add(words, board.SEATS, -1) > 0:
                do_parts(words)
                atomics.add(words, board.FINISHED, 1)
                looks = 0
            atomics.yield_core()
        exchange(words, board.SLEEPING + 2 * aide, 1)
        atomics.acquire(lock)


@cache
def _leader() -> int:
    """The address of `take_part`, compiled."""
    dispatcher: Any = take_part
    dispatcher.compile((types.int64, types.int64))
    compiled = dispatcher.overloads[types.int64, types.int64]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


class Team:
    """A board and its aides. ``with Team.idle() as team`` lends one, so that callers never share it."""

    def __init__(self) -> None:
        self._words = np.zeros(board.LOCKS + 2 * MAX_THREADS, np.int64)
        self._words[board.LEADER] = _leader()
        self._hired, self.address = 0, self._words.ctypes.data

    @staticmethod
    def idle() -> "Team":
        try:
            return _idle.pop()
        except IndexError:
            return Team()

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        _idle.append(self)

    def post(self, count: int, size: int, threads: int) -> int:
        """Get ready for parts of this size. Returns the `first` that makes a kernel share them out."""
        for aide in range(self._hired, threads - 1):
            self._words[board.LOCKS + 2 * aide] = _allocate_lock()
            threading.Thread(target=self._aid, args=(aide,), name="tiepoint", daemon=True).start()
            self._hired += 1
        self._words[: board.LEADER] = count, size, threads - 1, self._hired
        return -self.address

    def _aid(self, aide: int) -> None:
        # Never dropped, not even as Python shuts down: the aide may still be watching the board then.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._words))
        take_part(self.address, aide)


_idle: list[Team] = []


def in_parallel(work: Callable[..., None], count: int, *args: Any, grain: int = 1) -> None:
    """Run the `parallel_kernel` ``work(first, stop, *args)`` on parts of ``range(count)``.

    Parts start at multiples of `grain`, which should be some 50 µs of work or more. Where the parts end
    depends on the thread count, so a kernel's output must not.
    """
    grains = -(-count // grain)
    threads = 1 if grains <= 1 else min(thread_count(), grains)
    if threads == 1:
        return work(0, count, *args)
    with Team.idle() as team:
        return work(team.post(count, -(-grains // (threads * PARTS_PER_THREAD)) * grain, threads), 0, *args)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
