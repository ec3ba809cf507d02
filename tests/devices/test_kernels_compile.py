"""Every GPU kernel compiles for real cards, which needs NVRTC but no GPU."""

import hashlib
import importlib
import os
import re

import pytest

from support import modules_with
from tiepoint.devices import cache
from tiepoint.devices.gpu.program import CUDA_OPTIONS, MOST_SHARED_BYTES, PACKAGE, PRELUDE, WGMMA_ARCHITECTURE

PROGRAMS = {
    f"{module}-{number}": program
    for module in modules_with(r"PROGRAMS\b")
    for number, program in enumerate(importlib.import_module(module).PROGRAMS)
}
ARCHITECTURES = {"": ("sm_75", "sm_90"), "mma": ("sm_80", "sm_90"), "wgmma": (WGMMA_ARCHITECTURE,)}
# Optimising less is several times as fast, and still assembles each kernel and lays out its shared memory.
OPTIONS = (*CUDA_OPTIONS, "--Ofast-compile=mid", "--ptxas-options=-v")


@pytest.fixture(scope="module")
def nvrtc():
    load = importlib.import_module if os.environ.get("CI") else pytest.importorskip
    return load("cuda.bindings.nvrtc")


def compiled(nvrtc, source, architecture):
    """NVRTC's log of a source that compiles. It is kept, and stands for NVRTC until anything changes."""
    options = [option.encode() for option in (*OPTIONS, f"-arch={architecture}")]
    folder = cache.user_folder() / "nvrtc-logs"
    name = hashlib.sha256(repr((nvrtc.nvrtcVersion()[1:], options, source)).encode()).hexdigest()
    if (log := cache.read(folder, name)) is None:
        _, handle = nvrtc.nvrtcCreateProgram(source.encode(), b"program.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(handle)[1]
        nvrtc.nvrtcGetProgramLog(handle, log)
        nvrtc.nvrtcDestroyProgram(handle)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
        cache.write(folder, name, log)
    return log.decode()


def shared_bytes(log):
    """The most shared memory that one of the kernels takes."""
    assert "registers" in log, "the assembler has not run"
    return max(map(int, re.findall(r"(\d+) bytes smem", log)), default=0)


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
def test_nvrtc_compiles_it(nvrtc, name, architecture):
    program = PROGRAMS[name]
    needed = shared_bytes(compiled(nvrtc, program.source(), architecture))
    assert program.tensor_cores or needed <= MOST_SHARED_BYTES


def test_only_an_unchanged_source_that_compiled_is_spared(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("TIEPOINT_CACHE", str(tmp_path))
    calls, compile_program = [], nvrtc.nvrtcCompileProgram
    monkeypatch.setattr(
        nvrtc, "nvrtcCompileProgram", lambda *given: calls.append(1) or compile_program(*given)
    )
    source = (
        "__global__ void swap(int *at) { __shared__ int kept[SIZE]; kept[at[0]] = 1; *at = kept[at[1]]; }"
    )
    for size in (100, 9000, 100, 9000):
        assert shared_bytes(compiled(nvrtc, source.replace("SIZE", str(size)), "sm_75")) == 4 * size
        with pytest.raises(AssertionError, match='"SIZE" is undefined'):
            compiled(nvrtc, source, "sm_75")
    assert len(calls) == 2 + 4
