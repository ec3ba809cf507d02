"""Whole-array arithmetic, for the few jobs that a library does better than a kernel of ours."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tiepoint.devices.device import Device
from tiepoint.errors import out_of_memory


@contextmanager
def memory_errors(device: str = "the GPU") -> Iterator[None]:
    """Turns CuPy's failure to allocate into a DeviceError. It also decorates a function."""
    try:
        yield
    except MemoryError as error:
        if not type(error).__module__.startswith("cupy"):
            raise
        nbytes = int(re.findall(r"\d[\d,]*", str(error))[0].replace(",", ""))  # only its message has the size
        raise out_of_memory(device, nbytes) from error


@contextmanager
def array_library(device: Device) -> Iterator[Any]:
    """A GPU's NumPy-like module, with float64 and FFTs; None if it has no such library."""
    if device.kind == "cuda":
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(device.index), memory_errors(str(device)):
            yield cupy
    else:
        yield None
