"""Threads that share a kernel's work without ever taking the GIL.

Handing the GIL round sixteen Python threads takes a millisecond or more, which is longer than many a
kernel. So workers stay in compiled code for good, watching their team's job. Numba's own ``prange`` is not
used: its threading layers either break forked children or abort when called from several threads.
"""

import ctypes
import os
import threading
from typing import Any

import numpy as np

from tiepoint.devices.cpu import job
from tiepoint.devices.cpu.jit import Kernel, kernel
from tiepoint.devices.threads import MAX_THREADS, thread_count

# More parts than threads, so that a slow core or an expensive part does not hold up the rest.
PARTS_PER_THREAD = 4

_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))


@kernel
def _work(address: int, worker: int) -> None:
    if address:
        job.follow(address, worker)


class Team:
    """A job and its workers. ``with Team.idle() as team`` lends one, so that callers never share it."""

    def __init__(self) -> None:
        _work(0, 0)  # loads it on the caller's thread, where an error can be raised
        self._job = np.zeros(job.LOCKS + 2 * MAX_THREADS, np.int64)
        self._started, self.address = 0, self._job.ctypes.data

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

    def run(self, work: Kernel, arguments: tuple[Any, ...], count: int, size: int, threads: int) -> None:
        """Call a kernel for each part of ``range(count)`` of this size, on so many threads."""
        for worker in range(self._started, threads - 1):
            self._job[job.LOCKS + 2 * worker] = _allocate_lock()
            threading.Thread(target=self._follow, args=(worker,), name="tiepoint", daemon=True).start()
            self._started += 1
        self._job[: job.KERNEL] = count, size, threads - 1, self._started
        work.run(arguments, self.address)

    def _follow(self, worker: int) -> None:
        # Never dropped, not even as Python shuts down: the worker may still be watching the job then.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._job))
        _work(self.address, worker)


_idle: list[Team] = []


def in_parallel(work: Kernel, count: int, *args: Any, grain: int = 1) -> None:
    """Run the `parallel_kernel` ``work(first, stop, *args)`` on parts of ``range(count)``.

    Parts start at multiples of `grain`, which should be some 50 µs of work or more. Where the parts end
    depends on the thread count, so a kernel's output must not.
    """
    grains = -(-count // grain)
    threads = 1 if grains <= 1 else min(thread_count(), grains)
    if threads == 1:
        return work(0, count, *args)
    with Team.idle() as team:
        team.run(work, (0, count, *args), count, -(-grains // (threads * PARTS_PER_THREAD)) * grain, threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
