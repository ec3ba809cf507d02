"""A job: the words through which a team of threads shares one call of a kernel, and each thread's share."""

import sys

import numpy as np

from tiepoint.devices.cpu.compiled_function import helper
from tiepoint.devices.cpu.system import add, c_function, exchange, peek, run_part

# Set from Python. A part is SIZE of the numbers below COUNT. WORKERS threads may help, of those STARTED.
COUNT, SIZE, WORKERS, STARTED = range(4)
# Set by kernels: the kernel's address, that of its arguments, and that of an exception which a part raised.
KERNEL, ARGUMENTS, ERROR = range(4, 7)
# Counters, on cache lines of their own: of the workers that may still join, the numbers that have been
# claimed, and the workers that have finished.
VACANCIES, CLAIMED, FINISHED = 16, 32, 48
# For each worker from here on: its lock, and whether it sleeps on that.
LOCKS, SLEEPING = 64, 65

# Looks at the job before a worker sleeps: enough to bridge the Python between two kernels of one call.
_PATIENCE = 512

yield_core = c_function("SwitchToThread" if sys.platform == "win32" else "sched_yield", np.int32)
# Python's own locks, which need no GIL.
_acquire, _release = c_function("PyThread_acquire_lock", np.int32), c_function("PyThread_release_lock", None)


@helper
def _do_parts(job: int) -> None:
    # Waking a thread is a slow system call, so each that takes part wakes only two more.
    woken = 0
    for worker in range(peek(job, STARTED)):
        if woken >= 2 or woken >= peek(job, VACANCIES):
            break
        if peek(job, SLEEPING + 2 * worker) and exchange(job, SLEEPING + 2 * worker, 0):
            _release(peek(job, LOCKS + 2 * worker))
            woken += 1
    count, size = peek(job, COUNT), peek(job, SIZE)
    while not peek(job, ERROR):
        first = add(job, CLAIMED, size)
        if first >= count:
            break
        stop = first + size if first + size < count else count
        error = run_part(peek(job, KERNEL), peek(job, ARGUMENTS), first, stop)
        if error:
            exchange(job, ERROR, error)


@helper
def lead(job: int, kernel: int, arguments: int) -> int:
    """See every part of a call done. Returns the address of an exception, or 0."""
    workers = peek(job, WORKERS)
    for word in (CLAIMED, FINISHED, ERROR):
        exchange(job, word, 0)
    exchange(job, KERNEL, kernel)
    exchange(job, ARGUMENTS, arguments)
    exchange(job, VACANCIES, workers)
    _do_parts(job)
    # Workers that have not come yet are turned away, so a busy machine never holds up the call.
    absent = exchange(job, VACANCIES, 0)
    while peek(job, FINISHED) < (workers - absent if absent > 0 else workers):
        yield_core()
    return int(peek(job, ERROR))


@helper
def follow(job: int, worker: int) -> None:
    """Help with every call of a team, for ever."""
    lock = peek(job, LOCKS + 2 * worker)
    _acquire(lock, 1)
    while lock:  # Numba cannot compile this as ``while True``
        looks = 0
        while looks < _PATIENCE:
            looks += 1
            if peek(job, VACANCIES) > 0 and add(job, VACANCIES, -1) > 0:
                _do_parts(job)
                add(job, FINISHED, 1)
                looks = 0
            yield_core()
        exchange(job, SLEEPING + 2 * worker, 1)
        _acquire(lock, 1)
