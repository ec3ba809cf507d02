"""What CuPy and PyOpenCL raise, as a DeviceError. Neither is imported for that."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from tiepoint.errors import DeviceError, out_of_memory

_LIBRARIES = ("cupy", "cupy_backends", "pyopencl")
# How both CUDA libraries, cuFFT and OpenCL name a refusal of memory.
_REFUSAL = re.compile(
    "MemoryAllocation|OUT_OF_MEMORY|ALLOC_FAILED|ALLOCATION_FAILURE|OUT_OF_HOST_MEMORY|INVALID_BUFFER_SIZE"
)
_MOST_CHARACTERS = 300  # a compiler's log may run to pages


def is_from_driver(error: BaseException) -> bool:
    """Whether it is the failure of a GPU library. A warning that was made an error is not."""
    return type(error).__module__.partition(".")[0] in _LIBRARIES and not isinstance(error, Warning)


def one_line(error: object) -> str:
    """The start of a driver's message."""
    return " ".join(str(error).split())[:_MOST_CHARACTERS]


def device_error(device: object, error: BaseException, nbytes: int | None = None) -> DeviceError:
    """The error to raise for a driver's own. `nbytes` is what was asked for, if it was allocating."""
    text = str(error)
    if isinstance(error, MemoryError) and (size := re.search(r"\d[\d,]*", text)):
        return out_of_memory(str(device), nbytes or int(size[0].replace(",", "")))  # only CuPy's text has it
    # OpenCL's lack of resources is also how NVIDIA's driver reports a kernel that crashed.
    if _REFUSAL.search(text) or (nbytes is not None and "OUT_OF_RESOURCES" in text):
        return out_of_memory(str(device), nbytes)
    return DeviceError(
        f"{device} failed ({one_line(error)}). Use another device, or if a new process fails too, "
        "update this one's driver"
    )


@contextmanager
def driver_errors(device: object = "the GPU", nbytes: int | None = None) -> Iterator[None]:
    """Turns a GPU library's failure into a DeviceError. It also decorates a function.

    The ``with`` block of a `Queue` does the same, and at no cost.
    """
    try:
        yield
    except Exception as error:
        if is_from_driver(error):
            raise device_error(device, error, nbytes) from error
        raise
