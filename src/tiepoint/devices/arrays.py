"""Whole-array arithmetic, for the few jobs that a library does better than a kernel of ours."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tiepoint.devices.device import Device
from tiepoint.devices.gpu import out_of_memory


@contextmanager
def memory_errors(device: str) -> Iterator[None]:
    """Turns CuPy's failure to allocate into a DeviceError. Only its message has the size."""
    try:
        yield
    except sys.modules["cupy"].cuda.memory.OutOfMemoryError as error:
        nbytes = int(re.findall(r"\d[\d,]*", str(error))[0].replace(",", ""))
        raise out_of_memory(device, nbytes) from error


@contextmanager
def array_library(device: Device) -> Iterator[tuple[Any, Any] | None]:
    """A device's NumPy-like module with float64, and its module of FFTs; None if it has no such library."""
    if device.kind == "cpu":
        from scipy import fft

        from tiepoint.devices.threads import thread_count

        with fft.set_workers(thread_count()):
            yield np, fft
    elif device.kind == "cuda":
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(device.index), memory_errors(str(device)):
            yield cupy, cupy.fft
    else:
        yield None
