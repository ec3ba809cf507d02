"""A forked child gets the right answer or a DeviceError, whoever started a driver in its parent."""

import os
import subprocess
import sys

import pytest

from support import GPUS

SCRIPT = """
import os, signal, sys
import numpy as np
{parent}
if os.fork():
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
import tiepoint as tp

def shifted(device):
    right = [[1, 0, 1], [0, 1, 0], [0, 0, 1]]
    return tp.warp(np.uint8([[10, 20, 30]]), right, (1, 3), device=device).tolist()

assert shifted("auto") == [[0, 10, 20]]
for device in {gpus}:
    try:
        assert shifted(device) == [[0, 10, 20]]
    except tp.DeviceError as error:
        assert "spawn" in str(error), error
{child}
os._exit(0)
"""
UNFINISHED = """
try:
    next(matches)
except tp.DeviceError as error:
    os._exit(0 if "spawn" in str(error) else 1)
os._exit(1)
"""

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def fork_after(monkeypatch):
    monkeypatch.delenv("TIEPOINT_DEVICE", raising=False)

    def run(parent, child=""):
        script = SCRIPT.format(parent=parent, child=child, gpus=GPUS)
        subprocess.run([sys.executable, "-c", script], check=True, timeout=300)

    return run


def test_after_our_own_work(fork_after, gpu_device):
    parent = f"""
import tiepoint as tp
list(tp.FAST().extract_many(np.zeros((9, 20, 20), np.uint8), device={gpu_device!r}))
matches = tp.match_many([np.zeros((5, 8), np.uint8)], [(0, 0)], metric="l2", device={gpu_device!r})
"""
    fork_after(parent, UNFINISHED)


def test_after_the_programs_own_opencl(fork_after):
    if not any(device.startswith("opencl") for device in GPUS):
        pytest.skip("needs an OpenCL device")
    fork_after("import tiepoint, pyopencl as cl; queue = cl.CommandQueue(cl.create_some_context(False))")


@pytest.mark.parametrize(
    "parent", ["import cupy; cupy.zeros(3)", "import tiepoint, torch; torch.cuda.is_available()"]
)
def test_after_the_programs_own_cuda(fork_after, cupy, parent):
    if "torch" in parent:
        pytest.importorskip("torch")
    fork_after(parent)
