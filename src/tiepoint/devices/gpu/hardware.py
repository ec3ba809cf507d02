"""Whether the machine can have a GPU at all. That is far quicker to learn than to import a runtime."""

import ctypes
import os
import sys
from pathlib import Path

DEVICE_FILES = Path("/dev")


def may_have_cuda() -> bool:
    """False if NVIDIA's driver is absent, or told to show no card."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if sys.platform == "linux":
        try:
            ctypes.CDLL("libcuda.so.1")  # loading does not start it
        except OSError:
            return False
    return True


def may_have_opencl_gpu() -> bool:
    """False without any file through which a driver reaches a card: AMD's, WSL's or a render node."""
    files = (file for pattern in ("kfd", "dxg", "dri/renderD*") for file in DEVICE_FILES.glob(pattern))
    return sys.platform != "linux" or any(files) or may_have_cuda()
