"""Every GPU kernel compiles for real cards, which needs NVRTC but no GPU."""

import importlib
import os
import re

import pytest

from support import modules_with
from tiepoint.devices.gpu.program import CUDA_OPTIONS, MOST_SHARED_BYTES, PACKAGE, PRELUDE, WGMMA_ARCHITECTURE

PROGRAMS = {
    f"{module}-{number}": program
    for module in modules_with(r"PROGRAMS\b")
    for number, program in enumerate(importlib.import_module(module).PROGRAMS)
}
ARCHITECTURES = {"": ("sm_75", "sm_90"), "mma": ("sm_80", "sm_90"), "wgmma": (WGMMA_ARCHITECTURE,)}


def test_every_kernel_file_is_in_a_listed_program():
    files = {
        path.relative_to(PACKAGE).as_posix()
        for suffix in ("cl", "cu", "h")
        for path in PACKAGE.rglob(f"*.{suffix}")
    }
    assert files == {PRELUDE, *(name for program in PROGRAMS.values() for name in program.files)}


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        (name, architecture)
        for name, program in PROGRAMS.items()
        for architecture in ARCHITECTURES[program.tensor_cores]
    ],
)
def test_nvrtc_compiles_it(name, architecture):
    load = importlib.import_module if os.environ.get("CI") else pytest.importorskip
    nvrtc = load("cuda.bindings.nvrtc")
    program = PROGRAMS[name]
    _, handle = nvrtc.nvrtcCreateProgram(program.source().encode(), b"program.cu", 0, [], [])
    options = [option.encode() for option in (*CUDA_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v")]
    (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(handle)[1]
    nvrtc.nvrtcGetProgramLog(handle, log)
    print(log.decode())  # registers, spills and shared memory, with pytest -s
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS
    if not program.tensor_cores:
        assert all(int(size) <= MOST_SHARED_BYTES for size in re.findall(rb"(\d+) bytes smem", log))
