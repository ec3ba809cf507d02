"""Finding devices, and turning a ``device=`` into one."""

import importlib
import os
import platform
import re
import sys
import threading
from functools import cache

from tiepoint.devices.device import Device, DeviceLike, Found
from tiepoint.devices.gpu import hardware
from tiepoint.devices.gpu.failures import driver_errors, one_line
from tiepoint.devices.gpu.interface import FORKED, Gpu, opened
from tiepoint.errors import DeviceError, InputError

CPU = Device("cpu", 0, platform.machine())

_INSTALL = {
    "cuda": "CuPy cannot be imported ({}); with an NVIDIA GPU, install the extra for your driver's CUDA "
    "version: in tiepoint's folder, pip install '.[cuda13]' or '.[cuda12]'",
    "opencl": "PyOpenCL cannot be imported ({}); in tiepoint's folder, pip install '.[opencl]'",
}

# For each runtime that was probed, its devices or the reason why it has none.
_found: dict[str, list[Found] | str] = {}
_inherited: list[Gpu] = []
_lock = threading.Lock()


def _probe(kind: str) -> list[Found] | str:
    if kind not in _found:
        with _lock:
            if kind not in _found:
                _found[kind] = _ask_driver(kind)
    return _found[kind]


def _ask_driver(kind: str) -> list[Found] | str:
    from tiepoint.devices.gpu.library_caches import cupy_cache, pocl_cache

    try:
        with cupy_cache() if kind == "cuda" else pocl_cache():
            return list(importlib.import_module(f"tiepoint.devices.gpu.{kind}_devices").find_devices())
    except ImportError as error:
        return _INSTALL[kind].format(str(error).strip().partition("\n")[0])
    except DeviceError as error:
        return str(error)
    except Exception as error:  # a broken library can raise anything, and must not stop work on the CPU
        return f"it does not start ({type(error).__name__}: {one_line(error)}); install its extra again"


def require_runtime(kind: str, name: str = "") -> list[Found]:
    """Import a kind's library and list its devices, usable or not. A DeviceError says what is missing."""
    if isinstance(found := _probe(kind), str):
        raise DeviceError(f"{name or kind} cannot be used: {found}")
    return found


def _listed(kind: str) -> list[Found]:
    found = _probe(kind)
    return [] if isinstance(found, str) else found


def _usable(kind: str) -> list[Device]:
    return [one.device for one in _listed(kind) if not one.problem]


def available_devices() -> list[Device]:
    """Every device that can be used, the CPU first. ``str(device)`` is a valid ``device=``.

    Example:
        >>> str(available_devices()[0])
        'cpu'
    """
    return [CPU, *_usable("cuda"), *_usable("opencl")]


def discrete_gpus() -> list[Device]:
    """The usable devices that are cards with memory of their own."""
    return [one.device for kind in _INSTALL for one in _listed(kind) if one.discrete and not one.problem]


def missing_devices() -> dict[str, str]:
    """For each kind of which there is no device, the reason and what to install."""
    return {kind: found for kind in _INSTALL if isinstance(found := _probe(kind), str)}


def unusable_devices() -> dict[Device, str]:
    """For each device that a driver lists but that cannot run the kernels, the reason and the remedy."""
    return {one.device: one.problem for kind in _INSTALL for one in _listed(kind) if one.problem}


@cache
def _fastest() -> Device:
    for kind, may_exist in (("cuda", hardware.may_have_cuda), ("opencl", hardware.may_have_opencl_gpu)):
        for one in _listed(kind) if kind in _found or may_exist() else []:
            if one.discrete and not one.problem:
                return one.device
    return CPU


@cache
def _named(name: str) -> Device:
    parsed = re.fullmatch(r"(cpu|cuda|opencl)(?::(\d+))?", name.strip().lower())
    if not parsed:
        raise InputError(f"there is no device {name!r}; use 'auto', 'cpu', 'cuda[:n]' or 'opencl[:n]'")
    found = [Found(CPU)] if parsed[1] == "cpu" else require_runtime(parsed[1], name)
    # Without a number it is the first that works. Those that do not keep theirs.
    index = int(parsed[2] or next((one.device.index for one in found if not one.problem), 0))
    if index >= len(found):
        raise DeviceError(f"there is no {name}; use one of {', '.join(map(str, available_devices()))}")
    device, problem, _ = found[index]
    if problem:
        raise DeviceError(f"{device} ({device.name}) cannot be used: {problem}")
    return device


def _default() -> Device:
    name = os.environ.get("TIEPOINT_DEVICE") or "auto"
    try:
        return _fastest() if name == "auto" else _named(name)
    except (InputError, DeviceError) as error:
        raise type(error)(f"TIEPOINT_DEVICE is set, but {error}") from None


def choose_device(device: DeviceLike, arrays_on: int | None = None) -> Device:
    """The device that ``device=`` means, for arrays on the host or on CUDA device `arrays_on`."""
    name = str(device)
    if name in ("auto", "cuda") and arrays_on is not None:
        name = f"cuda:{arrays_on}"
    return _default() if name == "auto" else _named(name)


def open_gpu(device: Device) -> Gpu:
    """The runtime of a GPU, started on first use."""
    name = str(device)
    if name not in opened:
        with _lock, driver_errors(device):
            if name not in opened:
                opened[name] = _start(device)
    return opened[name]


def _start(device: Device) -> Gpu:
    if device.kind == "cuda":
        from tiepoint.devices.gpu.cuda import CudaGpu

        return CudaGpu(device)
    from tiepoint.devices.gpu.opencl import OpenClGpu

    return OpenClGpu(device)


def _disown_drivers() -> None:
    """A driver's threads do not survive a fork: using it in the child, or closing it, would hang."""
    global _lock
    _lock = threading.Lock()
    # NVIDIA's CUDA and OpenCL are one driver, and the program may have used PyOpenCL without us.
    started = any(not isinstance(found, str) for found in _found.values())
    for kind, lost in (("cuda", started), ("opencl", started or "pyopencl" in sys.modules)):
        if lost and not isinstance(_found.get(kind), str):
            _found[kind] = FORKED
    for gpu in opened.values():
        gpu.inherited = True
        _inherited.append(gpu)
    opened.clear()
    _fastest.cache_clear()
    _named.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_drivers)
