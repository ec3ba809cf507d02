"""The CUDA devices, and which of them NVRTC can compile for."""

from typing import Any

from cupy.cuda import driver, nvrtc, runtime

from tiepoint.devices.device import Device, Found
from tiepoint.devices.gpu.cuda_compiler import target_for
from tiepoint.devices.gpu.failures import one_line
from tiepoint.devices.gpu.interface import FORKED
from tiepoint.errors import DeviceError

# What both the driver and the runtime answer in a forked child, whoever used CUDA in its parent.
_NOT_INITIALISED = 3
_OLDEST_IN_CUDA_12 = 50


def architecture_of(properties: dict[str, Any]) -> int:
    """Ten times a card's compute capability."""
    return int(10 * properties["major"] + properties["minor"])


def find_devices() -> list[Found]:
    """The CUDA devices, or DeviceError with the reason why there are none."""
    try:
        count = runtime.getDeviceCount()
        driver.ctxGetCurrent()  # the runtime may have answered from memory
        cards = [runtime.getDeviceProperties(index) for index in range(count)]
    except RuntimeError as error:
        if getattr(error, "status", None) == _NOT_INITIALISED:
            raise DeviceError(FORKED) from error
        raise DeviceError(
            f"CuPy finds no GPU ({one_line(error)}); install an NVIDIA driver that is as new as CuPy's CUDA "
            "version"
        ) from error
    if not cards:
        raise DeviceError("CuPy finds no GPU; see that CUDA_VISIBLE_DEVICES does not hide it")
    return [
        Found(Device("cuda", index, card["name"].decode()), _problem(architecture_of(card)), discrete=True)
        for index, card in enumerate(cards)
    ]


def _problem(architecture: int) -> str:
    try:
        major, minor = nvrtc.getVersion()
    except (RuntimeError, OSError, ImportError):
        return "CuPy finds no NVRTC; install tiepoint's extra cuda13 or cuda12, which brings it"
    target, card = target_for(architecture), f"its compute capability, {architecture / 10},"
    if target is None:
        remedy = (
            f"pip uninstall cupy-cuda{major}x nvidia-cuda-nvrtc, and then in tiepoint's folder, "
            "pip install '.[cuda12]'"
            if architecture >= _OLDEST_IN_CUDA_12 and major > 12
            else "try it through OpenCL: in tiepoint's folder, pip install '.[opencl]'"
        )
        return f"{card} is too old for CUDA {major}.{minor}; {remedy}"
    # A driver loads the cubins of a somewhat later NVRTC, but never its PTX.
    if target.ptx and runtime.driverGetVersion() < 1000 * major + 10 * minor:
        return (
            f"{card} is unknown to NVRTC {major}.{minor}; install an NVIDIA driver for CUDA {major}.{minor}"
        )
    return ""
