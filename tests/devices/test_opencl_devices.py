"""OpenCL devices that cannot be used, a driver's failures, and caches that cannot be used."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tiepoint as tp
from support import GPUS
from tiepoint.devices import registry
from tiepoint.devices.call import Call
from tiepoint.devices.gpu import hardware
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.registry import choose_device, unusable_devices

cl = pytest.importorskip("pyopencl")
PROBES = Program([str(Path(__file__).with_name("probes.cl"))], {"ITEMS": 64})
SHIFT = """
import numpy as np, tiepoint as tp
print(tp.warp(np.uint8([[10, 20, 30]]), [[1, 0, 1], [0, 1, 0], [0, 0, 1]], (1, 3), device="{}").tolist())
"""


@pytest.fixture
def opencl():
    """An OpenCL device under test."""
    return next((name for name in GPUS if name.startswith("opencl")), None) or pytest.skip("needs OpenCL")


def card(**changes):
    """What a driver says of a discrete GPU that has just enough of everything."""
    usual = {
        "name": "Card",
        "type": cl.device_type.GPU,
        "host_unified_memory": False,
        "single_fp_config": 0,
        "version": "OpenCL 1.2 Maker",
        "opencl_c_version": "OpenCL C 1.2 ",
        "available": True,
        "compiler_available": True,
        "profile": "FULL_PROFILE",
        "extensions": "",
        "max_work_group_size": 256,
        "max_work_item_sizes": [256] * 3,
        "local_mem_size": 32768,
    }
    return SimpleNamespace(**usual | changes)


@pytest.fixture
def drivers(unprobed, monkeypatch):
    """Installs a platform for each function that lists devices."""
    from tiepoint.devices.gpu import opencl_devices

    def install(*listings):
        monkeypatch.setattr(
            cl, "get_platforms", lambda: [SimpleNamespace(get_devices=one) for one in listings]
        )

    monkeypatch.setattr(opencl_devices, "handles", opencl_devices.handles.__wrapped__)
    monkeypatch.setattr(hardware, "may_have_opencl_gpu", lambda: True)
    registry._found["cuda"] = "there is none"
    return install


@pytest.mark.parametrize(
    ("lack", "reason"),
    [
        ({"version": "OpenCL 1.1 Mesa 22.3.6"}, "OpenCL 1.1 Mesa.*Rusticl"),
        ({"opencl_c_version": "OpenCL C 1.1 "}, "OpenCL C 1.1"),
        ({"available": False}, "not available"),
        ({"compiler_available": False}, "no compiler"),
        ({"profile": "EMBEDDED_PROFILE"}, "64-bit"),
        ({"max_work_group_size": 128}, "128 items.*256"),
        ({"max_work_item_sizes": [64, 64, 64]}, "64 items"),
        ({"local_mem_size": 16384}, "16 KB.*32"),
    ],
)
def test_an_unusable_device_is_skipped_and_keeps_its_number(drivers, lack, reason):
    drivers(lambda: [card(**lack)], lambda: [card()])
    assert [str(device) for device in tp.available_devices()] == ["cpu", "opencl:1"]
    assert str(choose_device("auto")) == str(choose_device("opencl")) == "opencl:1"
    assert list(map(str, unusable_devices())) == ["opencl:0"]
    with pytest.raises(tp.DeviceError, match=f"opencl:0 .*{reason}"):
        choose_device("opencl:0")


def test_a_broken_driver_hides_no_other_and_auto_takes_no_integrated_gpu(drivers):
    def broken():
        raise cl.LogicError("clGetDeviceIDs failed: INVALID_VALUE")

    drivers(broken, lambda: [card(host_unified_memory=True), card(local_mem_size=0)])
    assert [str(device) for device in tp.available_devices()] == ["cpu", "opencl:1"]
    assert choose_device("auto") == registry.CPU


def run(*arguments, **variables):
    unset = ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "PYOPENCL_NO_CACHE") if "HOME" in variables else ()
    environment = {name: value for name, value in os.environ.items() if name not in unset} | variables
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def test_the_command_says_why_pocl_with_small_groups_is_unusable(opencl):
    if "Portable" not in Call(opencl).gpu.handle.platform.name:
        pytest.skip("needs PoCL")
    listing = run("-m", "tiepoint", "devices", POCL_MAX_WORK_GROUP_SIZE="128", TIEPOINT_DEVICE="")
    (line,) = [line for line in listing.splitlines() if line.startswith(str(choose_device(opencl)))]
    assert "cannot be used: its work-groups hold 128 items" in line


def test_a_drivers_failures_are_device_errors_and_the_device_stays_usable(opencl, tmp_path):
    (tmp_path / "wrong.cl").write_text("KERNEL(32) wrong() { undeclared = 1; }")
    failures = {
        "BUILD_PROGRAM": lambda queue: queue.launch(Program([str(tmp_path / "wrong.cl")]), "wrong", 1, 32),
        "WORK_GROUP_SIZE": lambda queue: queue.launch(
            PROBES, "reductions", 1, 32, *[queue.allocate(4096)] * 3
        ),
        "INVALID_VALUE": lambda queue: queue.write(queue.allocate(8), np.zeros(1 << 20)),
    }
    for status, work in failures.items():
        with (
            pytest.raises(tp.DeviceError, match=rf"^opencl:\d+ failed .*{status}"),
            Call(opencl).queue() as queue,
        ):
            work(queue)
    with Call(opencl).queue() as queue:
        assert queue.read(queue.borrow(np.array([3])), Field(0, np.int64, (1,)))[0] == 3


def test_a_context_that_is_refused_is_a_device_error(opencl, monkeypatch):
    def refuse(devices):
        raise cl.RuntimeError("clCreateContext failed: DEVICE_NOT_AVAILABLE")

    monkeypatch.setattr(registry, "opened", {})
    monkeypatch.setattr(cl, "Context", refuse)
    with pytest.raises(tp.DeviceError, match="DEVICE_NOT_AVAILABLE"):
        Call(opencl)


@pytest.mark.parametrize("driver_caches", [True, False])
def test_a_program_is_compiled_once_and_again_if_its_entry_is_damaged(
    opencl, compilations, monkeypatch, tmp_path, driver_caches
):
    from tiepoint.devices.gpu import opencl_compiler

    def scaled():
        with registry._start(choose_device(opencl)).queue() as queue:
            buffer = queue.borrow(np.float32([2]))
            queue.launch(PROBES, "scale_and_add", 1, 64, buffer, 1, 3.0, np.int64(1 << 32))
            return queue.read(buffer, Field(0, np.float32, (1,)))[0].item(), len(compilations)

    monkeypatch.setattr(opencl_compiler, "has_src_build_cache", lambda handle: driver_caches)
    assert scaled() == scaled() == (7, 1)
    (entry,) = (tmp_path / "opencl").iterdir()
    assert (entry.stat().st_size < 100) == driver_caches
    entry.write_bytes(entry.read_bytes()[:-3])
    assert scaled() == scaled() == (7, 2)


def test_it_runs_without_a_home_and_leaves_nothing_behind(opencl, tmp_path):
    (tmp_path / "home").touch()  # not even root can write below a file
    nowhere = {"HOME": str(tmp_path / "home"), "TIEPOINT_CACHE": "", "TMPDIR": str(tmp_path)}
    assert run("-c", SHIFT.format(opencl), **nowhere) == "[[0, 10, 20]]\n"
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_it_runs_with_our_cache_and_pyopencls_damaged(opencl, tmp_path):
    home = {"HOME": str(tmp_path), "TIEPOINT_CACHE": ""}
    run("-c", SHIFT.format(opencl), **home)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and "kcache" not in path.parts]
    assert any(path.suffix == ".sqlite" for path in files)
    for path in files:
        path.write_bytes(b"damaged" * 20)
    assert run("-c", SHIFT.format(opencl), **home) == "[[0, 10, 20]]\n"
