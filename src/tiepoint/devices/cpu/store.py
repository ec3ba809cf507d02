"""The store of compiled CPU kernels: those that were installed with the package, then the user's cache."""

import ctypes
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from tiepoint.devices import cache as disk
from tiepoint.devices.cpu.levels import LEVEL, RUNNABLE
from tiepoint.devices.cpu.variant import Variant
from tiepoint.errors import DeviceError

INSTALLED = Path(__file__).with_name("compiled")

# What this process had compiled, since its cache may be read-only.
_fresh: dict[str, bytes] = {}
_addresses: dict[str, int] = {}
_loading = threading.Lock()


def find(variant: Variant) -> bytes | None:
    """Its object code, unless it must be compiled."""
    return _fresh.get(variant.name) or find_on_disk(variant)


def find_on_disk(variant: Variant) -> bytes | None:
    """Its object code, if another process would find it too."""
    return disk.read(INSTALLED, variant.name) or disk.read(disk.user_folder(), variant.name)


def keep(variant: Variant, code: bytes) -> None:
    """Store object code, for later processes too if that can be done."""
    disk.write(disk.user_folder(), variant.name, code)
    _fresh[variant.name] = code


def require_runnable() -> None:
    """Refuse a level whose instructions this CPU lacks."""
    if LEVEL not in RUNNABLE:
        names = ", ".join(level.name for level in RUNNABLE)
        raise DeviceError(f"this CPU cannot run TIEPOINT_CPU_LEVEL={LEVEL.name}; unset it, or use {names}")


def load(variant: Variant, code: bytes) -> int:
    """The address of its function in this process, where it stays for good."""
    require_runnable()
    with _loading:
        if variant.name not in _addresses:
            _linker().add_object_file(llvm.ObjectFileRef.from_data(code))
            _linker().finalize_object()
            _addresses[variant.name] = _linker().get_function_address(variant.name)
        return _addresses[variant.name]


@cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    # Never dropped, not even as Python shuts down: workers are still in its code then.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))
    return linker


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )
