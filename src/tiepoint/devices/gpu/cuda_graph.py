"""A captured CUDA graph whose kernels keep the priorities of their streams, which CuPy's own would drop."""

import ctypes
import sys
import weakref
from functools import cache

from cupy.cuda import driver, runtime

_USE_NODE_PRIORITY = 8


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


class Graph:
    """The work that a stream has captured. Making one ends the capture.

    Attributes:
        handle: What ``cudaGraphLaunch`` takes.
    """

    def __init__(self, stream: int) -> None:
        captured, handle = runtime.streamEndCapture(stream), ctypes.c_void_p()
        status = _driver().cuGraphInstantiateWithFlags(
            ctypes.byref(handle), ctypes.c_void_p(captured), ctypes.c_ulonglong(_USE_NODE_PRIORITY)
        )
        runtime.graphDestroy(captured)
        if status:
            raise driver.CUDADriverError(status)
        self.handle = handle.value
        weakref.finalize(self, runtime.graphExecDestroy, self.handle).atexit = False
