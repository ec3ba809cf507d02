"""The CUDA runtime: CuPy for NVRTC, memory pools, streams and graphs."""

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, Self

import cupy
import numpy as np
from cupy.cuda import nvrtc, runtime
from numpy.typing import NDArray

from tiepoint.devices.device import Array, Device
from tiepoint.devices.gpu.interface import FORKED, Argument, Buffer, Field, Gpu, Queue, size_class
from tiepoint.devices.gpu.pinned import stage
from tiepoint.devices.gpu.program import CUDA_OPTIONS, WGMMA_ARCHITECTURE, Program
from tiepoint.devices.plans import take_memory
from tiepoint.errors import DeviceError

# Pinned memory is taken from the system for good, so a larger upload goes in parts, and a read without it.
_LARGEST_STAGED = 64 << 20
# An upload goes in pieces, so that the host's copy of one overlaps the transfer of the last.
_UPLOAD_PIECE = 1 << 20
_OUT_OF_MEMORY = (cupy.cuda.memory.OutOfMemoryError, runtime.CUDARuntimeError)
# What both the driver and the runtime answer in a forked child, whoever used CUDA in its parent.
_NOT_INITIALISED = 3


def find_devices() -> list[Device]:
    """The CUDA devices, or DeviceError with the reason why there are none."""
    try:
        count = runtime.getDeviceCount()
        cupy.cuda.driver.ctxGetCurrent()  # the runtime may have answered from memory
        names = [runtime.getDeviceProperties(index)["name"].decode() for index in range(count)]
    except RuntimeError as error:
        if getattr(error, "status", None) == _NOT_INITIALISED:
            raise DeviceError(FORKED) from error
        raise DeviceError(
            f"CuPy finds no GPU ({error}); install an NVIDIA driver that is as new as CuPy's CUDA version"
        ) from error
    try:
        nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            "CuPy finds no NVRTC; install tiepoint's extra cuda13 or cuda12, which brings it"
        ) from error
    return [Device("cuda", index, name) for index, name in enumerate(names)]


def _module_with_wgmma(source: str) -> Any:
    """CuPy cannot name that architecture, so this goes to NVRTC, which has a cache on disk of its own."""
    handle, module = nvrtc.createProgram(source, "program.cu", [], []), cupy.cuda.Module()
    try:
        nvrtc.compileProgram(handle, [*CUDA_OPTIONS, "-ftz=true", f"-arch={WGMMA_ARCHITECTURE}"])
        module.load(nvrtc.getCUBIN(handle))
    finally:
        nvrtc.destroyProgram(handle)
    return module


class CudaGpu(Gpu):
    """An NVIDIA GPU."""

    graphs = True

    def __init__(self, device: Device) -> None:
        properties = runtime.getDeviceProperties(device.index)
        self.device = device
        self.compute_units = properties["multiProcessorCount"]
        self.memory = properties["totalGlobalMem"]
        self.tensor_cores = "wgmma" if (major := properties["major"]) == 9 else "mma" if major >= 8 else ""
        self._modules: dict[Program, Any] = {}
        self.kernels: dict[tuple[Program, str], Any] = {}

    def queue(self, resident: bool = False) -> Queue:
        return CudaQueue(self, resident)

    def side_queue(self) -> Queue:
        with cupy.cuda.Device(self.device.index):
            return _SideQueue(self)

    def reserve(self, nbytes: int) -> Buffer:
        with cupy.cuda.Device(self.device.index):
            memory = take_memory(self, cupy.cuda.Memory, max(nbytes, 1), _OUT_OF_MEMORY)
        return cupy.cuda.MemoryPointer(memory, 0)

    def empty_pool(self) -> None:
        with cupy.cuda.Device(self.device.index):
            cupy.get_default_memory_pool().free_all_blocks()

    def load(self, program: Program, kernel: str) -> Any:
        """Compile a kernel, or take it from a cache on disk."""
        direct = program.tensor_cores == "wgmma"
        if program not in self._modules:
            source = program.source()
            module = (
                _module_with_wgmma(source) if direct else cupy.RawModule(code=source, options=CUDA_OPTIONS)
            )
            self._modules[program] = module
        found = self._modules[program].get_function(kernel)
        function = self.kernels[program, kernel] = found if direct else found.kernel
        return function


class CudaQueue(Queue):
    """Work on the caller's current CuPy stream."""

    gpu: CudaGpu
    # The driver itself stages a small upload, in less time than we can.
    _smallest_staged = 64 << 10
    # Beyond this, copying the whole on several threads gains more than pieces do.
    _largest_in_pieces = 4 << 20

    def __init__(self, gpu: CudaGpu, resident: bool) -> None:
        self.gpu = gpu
        self.resident = resident
        self._stream = cupy.cuda.get_current_stream(gpu.device.index)
        self._busy = False
        self._in_flight: list[Any] = []

    def __enter__(self) -> Self:
        self._callers_device = runtime.getDevice()
        runtime.setDevice(self.gpu.device.index)  # also gives a new thread its context
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._leave()
        finally:
            if self._callers_device != self.gpu.device.index:
                runtime.setDevice(self._callers_device)

    def _leave(self) -> None:
        self.wait()

    def allocate(self, nbytes: int) -> Buffer:
        return take_memory(self.gpu, self._from_pool, nbytes, _OUT_OF_MEMORY)

    def _from_pool(self, nbytes: int) -> Buffer:
        return cupy.cuda.alloc(size_class(nbytes))

    def _transfer(self, target: int, source: int, nbytes: int) -> None:
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self._stream.ptr)
        self._busy = True

    def write(self, buffer: Buffer, array: Array, offset: int = 0) -> None:
        nbytes, target = array.nbytes, buffer.ptr + offset
        if not nbytes:
            return
        if not isinstance(array, np.ndarray):
            self._transfer(target, array.data.ptr, nbytes)
        elif nbytes < self._smallest_staged:
            self._transfer(target, array.ctypes.data, nbytes)
        else:
            source = array.reshape(-1).view(np.uint8)
            for start in range(0, nbytes, _LARGEST_STAGED):
                if start:
                    self.wait()  # frees the pinned memory for the next part
                self._upload(target + start, source[start : start + _LARGEST_STAGED])

    def _upload(self, target: int, source: NDArray[np.uint8]) -> None:
        nbytes = len(source)
        pinned = cupy.cuda.alloc_pinned_memory(nbytes)
        self._in_flight.append(pinned)
        staged = np.frombuffer(pinned, np.uint8, nbytes)
        piece = _UPLOAD_PIECE if nbytes <= self._largest_in_pieces else nbytes
        for start in range(0, nbytes, piece):
            stop = min(start + piece, nbytes)
            stage(staged[start:stop], source[start:stop])
            self._transfer(target + start, pinned.ptr + start, stop - start)

    def borrow(self, array: Array) -> Buffer:
        if isinstance(array, np.ndarray) or array.data.ptr % 16:
            return super().borrow(array)
        return array.data

    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None:
        self._transfer(target.ptr, source.ptr, nbytes)

    def zero(self, buffer: Buffer, nbytes: int) -> None:
        runtime.memsetAsync(buffer.ptr, 0, nbytes, self._stream.ptr)
        self._busy = True

    def launch(
        self, program: Program, kernel: str, groups: int | tuple[int, ...], items: int, *args: Argument
    ) -> None:
        function = self.gpu.kernels.get((program, kernel)) or self.gpu.load(program, kernel)
        # CuPy passes a Python int as 64 bits, of which an int parameter reads the low half.
        values = tuple([np.float32(arg) if type(arg) is float else arg for arg in args])
        function(groups if isinstance(groups, tuple) else (groups,), (items,), values, 0, self._stream)
        self._busy = True

    def _record(self, enqueue: Callable[[Queue], None]) -> Any:
        return _Recorder(self.gpu).capture(enqueue)

    def _play(self, compiled: Any) -> None:
        compiled.launch(self._stream)
        self._busy = True

    def read(self, buffer: Buffer, *fields: Field) -> list[NDArray[Any]]:
        if len(fields) == 1:  # the usual read of a few counters, where every microsecond shows
            start, stop = fields[0].offset, fields[0].end
        else:
            start, stop = min([field.offset for field in fields]), max([field.end for field in fields])
        if stop > _LARGEST_STAGED:
            arrays = [np.empty(field.shape, field.dtype) for field in fields]
            for field, array in zip(fields, arrays, strict=True):
                self._transfer(array.ctypes.data, buffer.ptr + field.offset, array.nbytes)
            self.wait()
            return arrays
        pinned = cupy.cuda.alloc_pinned_memory(max(stop, 1))
        self._transfer(pinned.ptr + start, buffer.ptr + start, stop - start)
        self.wait()
        staged = np.frombuffer(pinned, np.uint8, stop)
        return [field.view(staged).copy() for field in fields]

    def download(self, buffer: Buffer, nbytes: int) -> NDArray[np.uint8]:
        pinned = cupy.cuda.alloc_pinned_memory(nbytes)
        self._in_flight.append(pinned)
        self._transfer(pinned.ptr, buffer.ptr, nbytes)
        return np.frombuffer(pinned, np.uint8, nbytes)

    def export(self, buffer: Buffer, *fields: Field) -> Sequence[Array]:
        if not self.resident:
            return self.read(buffer, *fields)
        return [cupy.ndarray(shape, dtype, buffer + offset) for offset, dtype, shape in fields]

    def wait(self) -> None:
        if self._busy:
            self._stream.synchronize()
            self._busy = False
            self._in_flight.clear()


class _SideQueue(CudaQueue):
    """Work with its own stream and pool. A block from CuPy's pool may be in use on the caller's stream."""

    # If the caller's array is pinned already, the driver would read it later.
    _smallest_staged = 0
    # Its transfers overlap later work anyway.
    _largest_in_pieces = 0

    def __init__(self, gpu: CudaGpu) -> None:
        super().__init__(gpu, resident=False)
        self._stream, self._pool = cupy.cuda.Stream(non_blocking=True), cupy.cuda.MemoryPool()

    def _leave(self) -> None:
        pass

    def _from_pool(self, nbytes: int) -> Buffer:
        return self._pool.malloc(size_class(nbytes))


class _Recorder(CudaQueue):
    """Makes a graph, on a stream of its own: the caller's may be the default, which cannot be captured."""

    def __init__(self, gpu: CudaGpu) -> None:
        super().__init__(gpu, resident=False)
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def capture(self, enqueue: Callable[[Queue], None]) -> Any:
        self._stream.begin_capture()
        try:
            enqueue(self)
        finally:
            graph = self._stream.end_capture()
        return graph

    def _follow(self, other: "_Recorder") -> None:
        event = other._stream.record()
        self._stream.wait_event(event)
        self._in_flight += [event, other._stream]

    def fork(self) -> Queue:
        branch = _Recorder(self.gpu)
        branch._follow(self)
        return branch

    def join(self, branch: Queue) -> None:
        assert isinstance(branch, _Recorder)
        self._follow(branch)
        self._in_flight.append(branch)
