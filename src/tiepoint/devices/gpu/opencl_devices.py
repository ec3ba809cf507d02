"""The OpenCL devices, and which of them can run the portable kernels."""

import re
import signal
from contextlib import suppress
from functools import cache
from typing import Any

import pyopencl as cl

from tiepoint.devices.device import Device, Found
from tiepoint.devices.gpu.failures import one_line
from tiepoint.devices.gpu.program import MOST_GROUP_ITEMS, MOST_SHARED_BYTES
from tiepoint.errors import DeviceError
from tiepoint.signals import handlers_kept

_DISCRETE_GPU, _OTHER_GPU, _OTHER = range(3)
_NEWER_DRIVER = "install its maker's OpenCL driver, or Mesa's Rusticl in place of Clover"


def _rank(handle: Any) -> int:
    with suppress(cl.Error):
        if handle.type & cl.device_type.GPU:
            return _OTHER_GPU if handle.host_unified_memory else _DISCRETE_GPU
    return _OTHER


@cache
def handles() -> list[Any]:
    """Every OpenCL device, usable or not: discrete GPUs first, then other GPUs, then the rest."""
    found = []
    # A driver's LLVM takes SIGINT, SIGTERM and more. PoCL needs SIGFPE, to let a kernel divide by zero.
    with handlers_kept(but=[signal.SIGFPE]), suppress(cl.Error):  # which the loader raises without a driver
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # a driver that is broken, or has no card, must not hide the others
                found += platform.get_devices()
    return sorted(found, key=_rank)


def find_devices() -> list[Found]:
    """The OpenCL devices, or DeviceError with the reason why there are none."""
    if not handles():
        raise DeviceError(
            "PyOpenCL finds no device; install your GPU's OpenCL driver, or pocl-opencl-icd to use the CPU"
        )
    return [_examine(index, handle) for index, handle in enumerate(handles())]


def _examine(index: int, handle: Any) -> Found:
    try:
        exact = bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        device, problem = Device("opencl", index, handle.name.strip(), exact), _problem(handle)
    except cl.Error as error:
        device = Device("opencl", index, "an unknown device")
        problem = f"its driver does not describe it ({one_line(error)}); {_NEWER_DRIVER}"
    return Found(device, problem, discrete=_rank(handle) == _DISCRETE_GPU)


def _is_before_1_2(version: str) -> bool:
    return re.match(r"OpenCL (C )?1\.[01]\b", version) is not None


def _problem(handle: Any) -> str:
    if _is_before_1_2(version := handle.version):
        return f"its driver has {version.strip()}, and tiepoint needs 1.2; {_NEWER_DRIVER}"
    if not handle.available:
        return "its driver says that it is not available; see whether another program has it to itself"
    if not handle.compiler_available:
        return f"its driver has no compiler; {_NEWER_DRIVER}"
    if _is_before_1_2(version := handle.opencl_c_version):
        return f"its compiler has {version.strip()}, and tiepoint needs 1.2; {_NEWER_DRIVER}"
    if handle.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in handle.extensions:
        return "it has no 64-bit integers; use another device"
    if (items := min(handle.max_work_group_size, handle.max_work_item_sizes[0])) < MOST_GROUP_ITEMS:
        return (
            f"its work-groups hold {items} items, and tiepoint needs {MOST_GROUP_ITEMS}; use another device, "
            "or raise the limit if a setting of its driver makes it"
        )
    if (nbytes := handle.local_mem_size) < MOST_SHARED_BYTES:
        return (
            f"it has {nbytes // 1024} KB of local memory, and tiepoint needs {MOST_SHARED_BYTES // 1024}; "
            "use another device"
        )
    return ""
