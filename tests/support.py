"""What tests share: the devices under test, the modules, the public data sets and a synthetic image."""

import os
import re
from collections import Counter
from functools import cache

import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp
from benchmarks import harness
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.program import PACKAGE


def _devices():
    """Those in TIEPOINT_TEST_DEVICES, which then must work, or else the first of each kind that does."""
    if named := os.environ.get("TIEPOINT_TEST_DEVICES"):
        return named.split(",")
    return list(dict.fromkeys(device.kind for device in tp.available_devices()))


DEVICES = _devices()
GPUS = [device for device in DEVICES if device != "cpu"]


def skip_unless_large(device):
    """For a test that takes minutes anywhere but on CUDA."""
    if not device.startswith("cuda") and not os.environ.get("TIEPOINT_TEST_LARGE"):
        pytest.skip("takes minutes and up to 13 GB without CUDA; set TIEPOINT_TEST_LARGE=1")


def refuse_large_buffers(monkeypatch, gpu_device, most_bytes):
    """Makes a GPU run out of memory for any larger buffer, by asking its driver for 10 TB instead."""
    gpu = Call(gpu_device).gpu
    reserve = gpu.reserve
    monkeypatch.setattr(gpu, "reserve", lambda nbytes: reserve(10**13 if nbytes > most_bytes else nbytes))


def counted_transfers(monkeypatch, gpu_device):
    """Uploads, downloads and waits from now on. They are the driver's calls, so none escapes the count."""
    if Call(gpu_device).device.kind != "opencl":
        pytest.skip("counts OpenCL's calls")
    import pyopencl as cl

    counts, copy, finish = Counter(), cl.enqueue_copy, cl.CommandQueue.finish

    def counted_copy(commands, target, source, **options):
        direction = "uploads" if isinstance(source, np.ndarray) else "downloads"
        counts[direction] += isinstance(source, np.ndarray) or isinstance(target, np.ndarray)
        counts["waits"] += options.get(
            "is_blocking", isinstance(target, np.ndarray) or direction == "uploads"
        )
        return copy(commands, target, source, **options)

    tp.release_memory()
    monkeypatch.setattr(cl, "enqueue_copy", counted_copy)
    monkeypatch.setattr(
        cl.CommandQueue, "finish", lambda commands: counts.update(["waits"]) or finish(commands)
    )
    return counts


def module_name(path):
    """The dotted name of one of the package's files."""
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def modules_with(pattern):
    """The names of the package's modules that have a line which starts with the pattern."""
    names = [
        module_name(path)
        for path in sorted(PACKAGE.rglob("*.py"))
        if re.search(f"^{pattern}", path.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert names, f"no module has {pattern}, so its tests would vanish"
    return names


def data_path(relative):
    """A file or folder of the public data sets; the test is skipped without it."""
    try:
        return harness.data_path(relative)
    except harness.SkippedError as reason:
        pytest.skip(str(reason))


@cache
def texture(height, width, seed=0):
    """A read-only uint8 image with detail at every scale, like a photo of rock."""
    random = np.random.default_rng(seed)
    image = sum(
        sigma * ndimage.gaussian_filter(random.normal(size=(height, width)), sigma) for sigma in (1, 2, 4, 8)
    )
    image = np.clip(128 + 45 * image / image.std(), 0, 255).astype(np.uint8)
    image.flags.writeable = False
    return image
