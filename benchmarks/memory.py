"""The memory that a call takes, for the tests and the benchmarks."""

import re
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from tiepoint.devices.call import Call


def host_peak(run: Callable[[], Any]) -> int:
    """The most bytes that a call has allocated on the host at one time."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def resident_peak(status: str) -> int:
    """The most bytes that a process has had in memory, from its ``/proc/self/status``."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


@contextmanager
def gpu_requests(device: str) -> Iterator[list[int]]:
    """A list that gains the bytes of each buffer that is asked of the device. The CPU's stays empty."""
    gpu, asked = Call(device).gpu, []

    def counted(method: Callable[[Any, int], Any]) -> Callable[[Any, int], Any]:
        return lambda owner, nbytes: asked.append(nbytes) or method(owner, nbytes)

    with ExitStack() as stack:
        for owner, name in ((type(gpu), "reserve"), (type(gpu.queue()), "allocate")) if gpu else ():
            stack.enter_context(patch.object(owner, name, counted(getattr(owner, name))))
        yield asked
