"""Runs a program under qemu-aarch64 whose CPU kernels are compiled natively, which is many times as quick.

An emulated Python runs this with a script and its arguments, and CROSS_PYTHON names the native one. It is
also what that one runs in place of ``-m tiepoint.devices.cpu.compiler``.
"""

import os
import platform
import runpy
import subprocess
import sys
from unittest import mock


def serve():
    """Numba's IR suits any 64-bit processor, so only the level and LLVM's target have to change."""
    import llvmlite.binding as llvm

    with mock.patch.object(platform, "machine", lambda: "aarch64"):
        import tiepoint.devices.cpu.levels  # noqa: F401
    from tiepoint.devices.cpu.compiler import objects

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with mock.patch.object(llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu"):
        machine, optimise = objects._machine(), objects._optimise

    def optimise_for_arm(module):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        optimise(module)

    objects._optimise = optimise_for_arm
    runpy.run_module("tiepoint.devices.cpu.compiler", run_name="__main__")


def start_natively(command, *, cwd, env, **options):
    command = [os.environ["CROSS_PYTHON"], __file__]
    return subprocess.Popen(command, cwd=cwd, env=env | {"PYTHONPATH": str(cwd)}, **options)


if "_TIEPOINT_COMPILER" in os.environ:
    serve()
else:
    from tiepoint.devices.cpu import compilers

    compilers.subprocess = mock.Mock(Popen=start_natively, PIPE=subprocess.PIPE, DEVNULL=subprocess.DEVNULL)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
