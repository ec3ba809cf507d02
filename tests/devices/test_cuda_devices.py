"""Choosing a CUDA card and compiling for it, with a stand-in for the few calls of CuPy that this takes."""

import os
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

import tiepoint as tp
from tiepoint.devices import registry
from tiepoint.devices.gpu import hardware
from tiepoint.devices.gpu.library_caches import cupy_cache
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.registry import choose_device, unusable_devices

KNOWN = {(12, 4): (50, 52, 60, 61, 70, 75, 80, 86, 89, 90), (13, 0): (75, 80, 86, 89, 90, 100, 120)}
PROGRAM = Program([], {"SIZE": 1})
CupyError = type("CUDARuntimeError", (RuntimeError,), {"__module__": "cupy_backends.cuda.api.runtime"})


def fail(message):
    def call(*arguments):
        raise CupyError(message)

    return call


@pytest.fixture
def machine(unprobed, monkeypatch):
    """Makes a machine with cards of some architectures. Its NVRTC's code is the options that it was given."""

    def make(*cards, version=(13, 0), driver=13000):
        def properties(index):
            major, minor = divmod(cards[index], 10)
            sizes = {"multiProcessorCount": 8, "totalGlobalMem": 1 << 30}
            return {"name": b"Card %d" % cards[index], "major": major, "minor": minor, **sizes}

        class Module:
            def load(self, code):
                self.code = code.decode().split()

            def get_function(self, name):
                return fail("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: too many resources requested")

        cuda = SimpleNamespace(
            Module=Module,
            Device=nullcontext,
            get_current_stream=lambda index: SimpleNamespace(ptr=0),
            driver=SimpleNamespace(ctxGetCurrent=int),
            runtime=SimpleNamespace(
                CUDARuntimeError=CupyError,
                getDeviceCount=lambda: len(cards),
                getDeviceProperties=properties,
                driverGetVersion=lambda: driver,
                getDevice=int,
                setDevice=int,
            ),
            nvrtc=SimpleNamespace(
                NVRTCError=CupyError,
                getVersion=lambda: version,
                getSupportedArchs=lambda: KNOWN[version],
                createProgram=lambda *source: [],
                compileProgram=list.extend,
                getCUBIN=lambda options: " ".join(["cubin", *options]).encode(),
                getPTX=lambda options: " ".join(["ptx", *options]).encode(),
                getProgramLog=lambda options: "failed to open\nlibnvrtc-builtins.so",
                destroyProgram=list.clear,
            ),
        )
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
        monkeypatch.setitem(sys.modules, "cupy.cuda", cuda)
        return cuda

    monkeypatch.setattr(hardware, "may_have_cuda", lambda: True)
    monkeypatch.setattr(registry, "opened", {})
    registry._found["opencl"] = "there is none"
    # These are imported afresh, and afterwards are as they were, present or not.
    for name in ("cuda", "cuda_compiler", "cuda_devices"):
        module = f"tiepoint.devices.gpu.{name}"
        for names, key in ((sys.modules, module), (vars(sys.modules["tiepoint.devices.gpu"]), name)):
            monkeypatch.setitem(names, key, None)
            del names[key]
    return make


def first_card():
    return registry._start(choose_device("cuda"))


def test_a_card_that_is_too_old_is_skipped_and_keeps_its_number(machine):
    machine(61, 86)
    assert [str(device) for device in tp.available_devices()] == ["cpu", "cuda:1"]
    assert choose_device("auto") == choose_device("cuda") == choose_device("cuda:1")
    assert [device.name for device in unusable_devices()] == ["Card 61"]
    with pytest.raises(tp.DeviceError, match=r"cuda:0 \(Card 61\).*6\.1.*CUDA 13\.0.*\[cuda12\]"):
        choose_device("cuda:0")


@pytest.mark.parametrize(
    ("card", "version", "driver", "remedy"),
    [
        (70, (13, 0), 13000, "cuda12"),
        (35, (13, 0), 13000, "opencl"),
        (130, (13, 0), 12080, "driver for CUDA 13"),
    ],
)
def test_without_a_usable_card_auto_is_the_cpu(machine, card, version, driver, remedy):
    machine(card, version=version, driver=driver)
    assert choose_device("auto") == registry.CPU
    with pytest.raises(tp.DeviceError, match=remedy):
        choose_device("cuda")


def test_without_nvrtc_no_card_is_usable(machine):
    machine(90).nvrtc.getVersion = fail("libnvrtc.so.13: cannot open shared object file")
    assert choose_device("auto") == registry.CPU
    assert ["finds no NVRTC" in problem for problem in unusable_devices().values()] == [True]


@pytest.mark.parametrize(
    ("card", "version", "tensor_cores", "form", "architecture"),
    [
        (60, (12, 4), "", "cubin", "sm_60"),
        (89, (13, 0), "mma", "cubin", "sm_89"),
        (90, (13, 0), "wgmma", "cubin", "sm_90a"),
        (120, (13, 0), "mma", "cubin", "sm_120"),
        (120, (12, 4), "mma", "ptx", "compute_90"),
    ],
)
def test_each_card_gets_code_that_it_runs(
    machine, compilations, card, version, tensor_cores, form, architecture
):
    machine(card, version=version)
    gpu = first_card()
    code = gpu.build(Program([], tensor_cores=gpu.tensor_cores)).code
    assert (gpu.tensor_cores, code[0]) == (tensor_cores, form)
    assert {f"-arch={architecture}", "-ftz=true", "--fmad=false"} <= set(code)


def test_code_is_compiled_once_for_each_source_card_and_nvrtc(machine, compilations):
    cuda = machine(86, 89)
    code = first_card().build(PROGRAM).code
    assert (first_card().build(Program([], {"SIZE": 1})).code, len(compilations)) == (code, 1)
    first_card().build(Program([], {"SIZE": 2}))
    registry._start(choose_device("cuda:1")).build(PROGRAM)
    cuda.nvrtc.getVersion = lambda: (13, 1)
    first_card().build(PROGRAM)
    assert len(compilations) == 4


def test_a_damaged_or_unwritable_cache_only_costs_time(machine, compilations, monkeypatch, tmp_path):
    machine(86)
    code = first_card().build(PROGRAM).code
    (entry,) = (tmp_path / "cuda").iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert first_card().build(PROGRAM).code == first_card().build(PROGRAM).code == code
    monkeypatch.setenv("TIEPOINT_CACHE", str(entry / "below a file"))
    assert first_card().build(PROGRAM).code == code
    assert len(compilations) == 3


def test_cupy_compiles_in_memory_only_without_a_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    with cupy_cache():
        assert list(os.environ) == ["HOME"]
    (tmp_path / ".cupy").touch()
    with cupy_cache():
        os.makedirs(os.environ["CUPY_CACHE_DIR"], exist_ok=True)  # noqa: PTH103, as CuPy's import does
    assert os.environ == {"HOME": str(tmp_path), "CUPY_CACHE_IN_MEMORY": "1"}


@pytest.mark.parametrize(
    ("part", "function", "message"),
    [
        ("runtime", "getDeviceProperties", "cuda:0 failed .*cudaErrorUnknown"),
        ("runtime", "setDevice", "cuda:0 failed .*cudaErrorUnknown"),
        ("nvrtc", "compileProgram", "failed to open libnvrtc-builtins"),
        ("Module", "load", "cuda:0 failed .*cudaErrorUnknown"),
        ("nvrtc", "unused", "cuda:0 failed .*too many resources"),
    ],
    ids=["start", "context", "compile", "load", "launch"],
)
def test_cupys_failures_are_device_errors(machine, compilations, part, function, message):
    cuda, device = machine(86), choose_device("cuda")
    setattr(getattr(cuda, part), function, fail("cudaErrorUnknown"))
    with pytest.raises(tp.DeviceError, match=message), registry.open_gpu(device).queue() as queue:
        queue.launch(PROGRAM, "kernel", 1, 32)
