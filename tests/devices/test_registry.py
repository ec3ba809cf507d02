import importlib
import sys

import pytest

import tiepoint as tp
from tiepoint.devices import registry
from tiepoint.devices.gpu import hardware
from tiepoint.devices.registry import choose_device, missing_devices


@pytest.fixture
def no_runtimes(unprobed, monkeypatch):
    for kind, package in (("cuda", "cupy"), ("opencl", "pyopencl")):
        monkeypatch.setitem(sys.modules, package, None)
        monkeypatch.delitem(sys.modules, f"tiepoint.devices.gpu.{kind}_devices", raising=False)
    monkeypatch.delitem(sys.modules, "cupy.cuda", raising=False)


def test_each_device_is_chosen_by_itself_and_by_its_name():
    for device in tp.available_devices():
        assert choose_device(device) == choose_device(str(device).upper()) == device


@pytest.mark.parametrize("name", ["gpu", "", "cuda:", "cuda:-1", "opencl:a", 0, None])
def test_a_bad_name_lists_the_good_ones(name):
    with pytest.raises(tp.InputError, match="'auto', 'cpu'"):
        choose_device(name)


def test_an_index_too_high_lists_the_devices(device):
    with pytest.raises(tp.DeviceError, match="use one of cpu"):
        choose_device(f"{choose_device(device).kind}:99")


def test_the_environment_chooses_only_for_auto(device, monkeypatch):
    monkeypatch.setenv("TIEPOINT_DEVICE", device)
    assert choose_device("auto") == choose_device(device)
    assert str(choose_device("cpu")) == "cpu"


def test_a_bad_name_in_the_environment_is_traced_to_it(monkeypatch):
    monkeypatch.setenv("TIEPOINT_DEVICE", "gpu")
    with pytest.raises(tp.InputError, match=r"TIEPOINT_DEVICE.*'gpu'"):
        choose_device("auto")


def test_without_runtimes_there_is_the_cpu(no_runtimes):
    assert tp.available_devices() == [choose_device("auto")] == [registry.CPU]
    assert list(missing_devices()) == ["cuda", "opencl"]


@pytest.mark.parametrize("kind", ["cuda", "opencl"])
def test_a_missing_runtime_is_never_replaced_silently(no_runtimes, monkeypatch, kind):
    with pytest.raises(tp.DeviceError, match=f"pip install .*{kind}"):
        choose_device(kind)
    monkeypatch.setenv("TIEPOINT_DEVICE", kind)
    with pytest.raises(tp.DeviceError, match=f"TIEPOINT_DEVICE.*pip install .*{kind}"):
        choose_device("auto")


def test_a_runtime_without_a_driver_says_so(unprobed, monkeypatch):
    pytest.importorskip("pyopencl")
    monkeypatch.setattr(importlib.import_module("tiepoint.devices.gpu.opencl_devices"), "handles", list)
    assert "OpenCL driver" in missing_devices()["opencl"]


def test_a_runtime_that_breaks_on_import_leaves_the_cpu(no_runtimes, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise OSError('libcudart.so: file too short')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert tp.available_devices() == [choose_device("auto")] == [registry.CPU]
    with pytest.raises(tp.DeviceError, match="file too short"):
        choose_device("cuda")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows its GPUs as files")
@pytest.mark.parametrize(
    ("file", "asked"), [("dri/card0", []), ("dri/renderD128", ["opencl"]), ("kfd", ["opencl"])]
)
def test_auto_starts_no_runtime_that_can_have_no_gpu(no_runtimes, monkeypatch, tmp_path, file, asked):
    (tmp_path / "dri").mkdir()
    (tmp_path / file).touch()
    monkeypatch.setattr(hardware, "DEVICE_FILES", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto") == registry.CPU
    assert list(registry._found) == asked


def test_a_forked_child_refuses_its_parents_gpu(gpu_device, in_a_fork):
    def refuses():
        with pytest.raises(tp.DeviceError, match="spawn"):
            choose_device(gpu_device)

    registry.open_gpu(choose_device(gpu_device))
    in_a_fork(refuses)
