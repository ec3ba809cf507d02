"""Compiling for CUDA with NVRTC, and keeping the result on disk."""

from typing import NamedTuple

from cupy.cuda import nvrtc

from tiepoint.devices import cache, compiling
from tiepoint.devices.gpu.failures import one_line
from tiepoint.devices.gpu.program import CUDA_OPTIONS, WGMMA_ARCHITECTURE, Program, cache_name
from tiepoint.errors import DeviceError


class Target(NamedTuple):
    """What to compile for.

    Attributes:
        architecture: Ten times a compute capability, such as 86.
        ptx: Whether it is older than the card's, so that the driver has to finish the code.
    """

    architecture: int
    ptx: bool

    @property
    def tensor_cores(self) -> str:
        """As `Gpu.tensor_cores`."""
        return "wgmma" if self == (90, False) else "mma" if self.architecture >= 80 else ""


def target_for(architecture: int) -> Target | None:
    """A card's own architecture if NVRTC knows it, else the nearest older one, or None if there is none."""
    known = [one for one in nvrtc.getSupportedArchs() if one <= architecture]
    return Target(max(known), architecture not in known) if known else None


def compiled(program: Program, target: Target) -> bytes:
    """A program as a cubin or PTX, from the cache if it is there."""
    architecture = f"{'compute' if target.ptx else 'sm'}_{target.architecture}"
    options = [
        *CUDA_OPTIONS,
        f"-arch={WGMMA_ARCHITECTURE if program.tensor_cores == 'wgmma' else architecture}",
    ]
    source = program.source()
    folder, name = cache.user_folder() / "cuda", cache_name(source, options, nvrtc.getVersion())
    if (code := cache.read(folder, name)) is None:
        compiling.announce()
        code = _compile(source, options, target.ptx)
        cache.write(folder, name, code)
    return code


def _compile(source: str, options: list[str], ptx: bool) -> bytes:
    handle = nvrtc.createProgram(source, "program.cu", [], [])
    try:
        nvrtc.compileProgram(handle, options)
        return bytes(nvrtc.getPTX(handle) if ptx else nvrtc.getCUBIN(handle))
    except nvrtc.NVRTCError as error:
        raise DeviceError(
            f"NVRTC cannot compile a kernel ({one_line(nvrtc.getProgramLog(handle) or error)}); "
            "install tiepoint's extra cuda13 or cuda12 again, or use another device"
        ) from error
    finally:
        nvrtc.destroyProgram(handle)
