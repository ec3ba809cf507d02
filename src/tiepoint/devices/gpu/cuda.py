"""The CUDA runtime: CuPy for modules, memory pools, streams and graphs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from tiepoint.devices.device import Array, Device
from tiepoint.devices.gpu import relay
from tiepoint.devices.gpu.cuda_compiler import compiled, target_for
from tiepoint.devices.gpu.cuda_devices import architecture_of
from tiepoint.devices.gpu.cuda_graph import Graph
from tiepoint.devices.gpu.failures import device_error, driver_errors
from tiepoint.devices.gpu.interface import (
    LARGEST_PINNED,
    Argument,
    Buffer,
    Field,
    Gpu,
    Input,
    Queue,
    Recording,
)
from tiepoint.devices.gpu.pinned import PinnedPool, is_pinned, stage
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import take_memory
from tiepoint.devices.sizes import ceil_div, size_class

# An upload goes in pieces, so that the host's copy of one overlaps the transfer of the last.
_SMALLEST_PIECE, _MOST_PIECES = 2 << 20, 8
_PORTABLE = 1  # memory that is pinned for every GPU
_FOREGROUND, _BACKGROUND = -1, 0  # as priorities of streams
# In a graph, kernels copy and clear up to so many bytes.
_LARGEST_COPIED, _LARGEST_CLEARED = 64 << 10, 4 << 10


class CudaGpu(Gpu):
    """An NVIDIA GPU."""

    graphs = True

    def __init__(self, device: Device) -> None:
        properties = runtime.getDeviceProperties(device.index)
        self.device = device
        self.compute_units = properties["multiProcessorCount"]
        self.memory = self.largest_buffer = properties["totalGlobalMem"]
        target = target_for(architecture_of(properties))
        assert target is not None
        self._target, self.tensor_cores = target, target.tensor_cores
        self.host = PinnedPool(self._pin)
        self._modules: dict[Program, Any] = {}
        self.kernels: dict[tuple[Program, str], Any] = {}

    def queue(self, resident: bool = False) -> Queue:
        return CudaQueue(self, resident)

    def side_queue(self) -> Queue:
        with driver_errors(self.device), cupy.cuda.Device(self.device.index):
            return _SideQueue(self)

    def reserve(self, nbytes: int) -> Buffer:
        with driver_errors(self.device), cupy.cuda.Device(self.device.index):
            memory = take_memory(self, cupy.cuda.Memory, max(nbytes, 1))
        return cupy.cuda.MemoryPointer(memory, 0)

    def _pin(self, nbytes: int) -> tuple[int, Any]:
        with driver_errors(self.device), cupy.cuda.Device(self.device.index):
            memory = cupy.cuda.PinnedMemory(nbytes, _PORTABLE)
        return memory.ptr, memory

    def empty_pool(self) -> None:
        with driver_errors(self.device), cupy.cuda.Device(self.device.index):
            cupy.get_default_memory_pool().free_all_blocks()

    def build(self, program: Program) -> Any:
        if program not in self._modules:
            with driver_errors(self.device), cupy.cuda.Device(self.device.index):
                module = cupy.cuda.Module()
                module.load(compiled(program, self._target))
            self._modules[program] = module
        return self._modules[program]

    def load(self, program: Program, kernel: str) -> Any:
        """A kernel, whose program is built on first use."""
        function = self.kernels[program, kernel] = self.build(program).get_function(kernel)
        return function


class CudaQueue(Queue):
    """Work on the caller's current CuPy stream."""

    gpu: CudaGpu
    # The driver itself stages a small upload, in less time than we can.
    _smallest_staged = 64 << 10

    def __init__(self, gpu: CudaGpu, resident: bool) -> None:
        self.gpu = gpu
        self.resident = resident
        self._stream = cupy.cuda.get_current_stream(gpu.device.index)
        self._busy = False
        self._in_flight: list[Any] = []

    def __enter__(self) -> Self:
        try:
            self._callers_device = runtime.getDevice()
            runtime.setDevice(self.gpu.device.index)  # also gives a new thread its context
        except runtime.CUDARuntimeError as error:
            raise device_error(self.gpu.device, error) from error
        return self

    def _leave(self) -> None:
        try:
            if self.waits_on_leaving:
                self.wait()
        finally:
            if self._callers_device != self.gpu.device.index:
                runtime.setDevice(self._callers_device)

    def _from_pool(self, nbytes: int) -> Buffer:
        return take_memory(self.gpu, self._pooled, nbytes)

    def _pooled(self, nbytes: int) -> Buffer:
        return cupy.cuda.alloc(size_class(nbytes))

    def _transfer(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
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
        elif self.waits_on_leaving and is_pinned(array):
            self.upload(buffer, array, offset)
        else:
            source = array.reshape(-1).view(np.uint8)
            for start in range(0, nbytes, LARGEST_PINNED):
                if start:
                    self.wait()  # frees the pinned memory for the next part
                self._stage_and_upload(target + start, source[start : start + LARGEST_PINNED])

    def _stage_and_upload(self, target: int, source: NDArray[np.uint8]) -> None:
        nbytes = len(source)
        self._in_flight.append(pinned := self.gpu.pinned(nbytes))
        address, piece = pinned.ctypes.data, max(_SMALLEST_PIECE, ceil_div(nbytes, _MOST_PIECES))
        for start in range(0, nbytes, piece):
            stop = min(start + piece, nbytes)
            stage(pinned[start:stop], source[start:stop])
            self._transfer(target + start, address + start, stop - start)

    def upload(self, buffer: Buffer, pinned: NDArray[Any], offset: int = 0) -> None:
        self._in_flight.append(pinned)
        self._transfer(buffer.ptr + offset, pinned.ctypes.data, pinned.nbytes)

    def download(self, pinned: NDArray[Any], buffer: Buffer, offset: int = 0) -> None:
        self._in_flight.append(pinned)
        self._transfer(pinned.ctypes.data, buffer.ptr + offset, pinned.nbytes)

    def borrow(self, array: Array) -> Buffer:
        if isinstance(array, np.ndarray) or array.data.ptr % 16:
            return super().borrow(array)
        return array.data

    def copy(
        self, target: Buffer, source: Buffer, nbytes: int, target_offset: int = 0, source_offset: int = 0
    ) -> None:
        self._transfer(target.ptr + target_offset, source.ptr + source_offset, nbytes)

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

    def replay(
        self,
        recording: Recording,
        enqueue: Callable[[Queue], Any],
        inputs: Sequence[Input] = (),
        result_bytes: int = 0,
    ) -> Any:
        if not (self.resident and (inputs or result_bytes)):
            return super().replay(recording, enqueue, inputs)
        if not recording.used:  # and it may never be again, so it gets no relay yet
            result = super().replay(recording, enqueue, inputs)
            if result_bytes:
                self.copy(own := self._from_pool(result_bytes), result, result_bytes)
            return own if result_bytes else result
        own_relay = recording.relay = recording.relay or relay.Relay(self, len(inputs))
        copies: list[int] = []
        for buffer, array, offset in inputs:
            if isinstance(array, np.ndarray):
                self.write(buffer, array, offset)
                copies += 0, 0, 0
            else:
                copies += buffer.ptr + offset, array.data.ptr, array.nbytes
        if result_bytes:
            own = self._from_pool(result_bytes)
            copies += own.ptr, 0, result_bytes
        else:
            copies += 0, 0, 0
        own_relay.copies[:] = copies
        self._in_flight += own_relay, inputs
        result = self._replay(recording, partial(own_relay.around, enqueue))
        return own if result_bytes else result

    def _record(self, enqueue: Callable[[Queue], object]) -> Any:
        return _Recorder(self.gpu).capture(enqueue)

    def _play(self, compiled: Any) -> None:
        runtime.graphLaunch(compiled.handle, self._stream.ptr)
        self._busy = True

    def export(self, buffer: Buffer, *fields: Field) -> Sequence[Array]:
        if not self.resident:
            return self.read(buffer, *fields)
        return [cupy.ndarray(shape, dtype, buffer + offset) for offset, dtype, shape in fields]

    def wait(self) -> None:
        if self._busy:
            try:
                self._stream.synchronize()
            except runtime.CUDARuntimeError as error:
                raise device_error(self.gpu.device, error) from error
            self._busy = False
            self._in_flight.clear()


class _SideQueue(CudaQueue):
    """Work with its own stream and pool. A block from CuPy's pool may be in use on the caller's stream."""

    # If the caller's array is pinned already, the driver would read it later.
    _smallest_staged = 0
    waits_on_leaving = False

    def __init__(self, gpu: CudaGpu) -> None:
        super().__init__(gpu, resident=False)
        self._stream, self._pool = cupy.cuda.Stream(non_blocking=True), cupy.cuda.MemoryPool()

    def _pooled(self, nbytes: int) -> Buffer:
        return self._pool.malloc(size_class(nbytes))


class _Recorder(CudaQueue):
    """Makes a graph, on a stream of its own: the caller's may be the default, which cannot be captured."""

    def __init__(self, gpu: CudaGpu, priority: int = _FOREGROUND) -> None:
        super().__init__(gpu, resident=False)
        self._stream = cupy.cuda.Stream(non_blocking=True, priority=priority)

    def capture(self, enqueue: Callable[[Queue], object]) -> Any:
        for kernel in relay.KERNELS:  # the run before this one has loaded all others
            if (relay.PROGRAM, kernel) not in self.gpu.kernels:
                self.gpu.load(relay.PROGRAM, kernel)
        self._stream.begin_capture()
        try:
            enqueue(self)
        finally:
            graph = Graph(self._stream.ptr)
        return graph

    def _transfer(self, target: int, source: int, nbytes: int) -> None:
        if 0 < nbytes <= _LARGEST_COPIED:
            relay.copy_fixed(self, target, source, nbytes)
        else:
            super()._transfer(target, source, nbytes)

    def zero(self, buffer: Buffer, nbytes: int) -> None:
        if nbytes <= _LARGEST_CLEARED:
            relay.clear(self, buffer, nbytes)
        else:
            super().zero(buffer, nbytes)

    def _follow(self, other: "_Recorder") -> None:
        event = other._stream.record()
        self._stream.wait_event(event)
        self._in_flight += [event, other._stream]

    def fork(self, background: bool = False) -> Queue:
        branch = _Recorder(self.gpu, _BACKGROUND if background else _FOREGROUND)
        branch._follow(self)
        branch._recordings_memory = self._recordings_memory
        return branch

    def join(self, branch: Queue) -> None:
        assert isinstance(branch, _Recorder)
        self._follow(branch)
        self._in_flight.append(branch)
