"""Whole-array arithmetic, for the few jobs that a library does better than a kernel of ours."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tiepoint.devices.device import Device
from tiepoint.devices.gpu.failures import driver_errors


@contextmanager
def array_library(device: Device) -> Iterator[Any]:
    """A GPU's NumPy-like module, with float64 and FFTs; None if it has no such library."""
    if device.kind == "cuda":
        cupy = sys.modules["cupy"]
        with driver_errors(device), cupy.cuda.Device(device.index):
            yield cupy
    else:
        yield None
