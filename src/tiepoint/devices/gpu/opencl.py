"""The OpenCL runtime, on PyOpenCL."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl import tools

from tiepoint.devices.device import Array, Device
from tiepoint.devices.gpu.failures import device_error, driver_errors
from tiepoint.devices.gpu.interface import Argument, Buffer, Gpu, Queue
from tiepoint.devices.gpu.opencl_compiler import built, typed_kernel
from tiepoint.devices.gpu.opencl_devices import handles
from tiepoint.devices.gpu.pinned import PinnedPool, stage
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.plans import take_memory
from tiepoint.devices.sizes import size_class

# The pools seldom shrink, so larger buffers go without them.
_LARGEST_POOLED = 64 << 20
_SCALAR_TYPES: dict[type, type] = {int: np.int32, bool: np.int32, float: np.float32}


class OpenClGpu(Gpu):
    """An OpenCL device, with one in-order command queue that the calls of all threads share."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.handle = handles()[device.index]
        self.compute_units = self.handle.max_compute_units
        self.memory, self.largest_buffer = self.handle.global_mem_size, self.handle.max_mem_alloc_size
        self.context = cl.Context([self.handle])
        self.commands = cl.CommandQueue(self.context)
        self._allocator = tools.ImmediateAllocator(self.commands)
        self.pool = tools.MemoryPool(self._allocator)
        # Held for every call of the driver. Arguments are state of a kernel object, and NVIDIA's driver
        # crashes if one thread queues work while another waits for a read.
        self.lock = threading.RLock()
        self.kernels: dict[tuple[Program, str], Any] = {}
        self._programs: dict[Program, Any] = {}
        self.host = PinnedPool(self._pin)

    def queue(self, resident: bool = False) -> Queue:
        return OpenClQueue(self)

    def side_queue(self) -> Queue:
        with self.lock, driver_errors(self.device):
            return _SideQueue(self)

    def reserve(self, nbytes: int) -> Buffer:
        with self.lock, driver_errors(self.device):
            buffer = take_memory(self, self._allocator, max(nbytes, 1))
            self.commands.finish()  # the allocator queues a command, which a side queue must not overtake
        return buffer

    def empty_pool(self) -> None:
        with self.lock:
            self.pool.free_held()

    def _pin(self, nbytes: int) -> tuple[int, Any]:
        with self.lock, driver_errors(self.device):
            buffer = cl.Buffer(self.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            mapped, _ = cl.enqueue_map_buffer(self.commands, buffer, access, 0, nbytes, np.uint8)
        return mapped.ctypes.data, mapped

    def build(self, program: Program) -> Any:
        if program not in self._programs:
            with self.lock, driver_errors(self.device):
                self._programs[program] = built(self.context, program, self.device.bit_exact)
        return self._programs[program]

    def load(self, program: Program, kernel: str, args: tuple[Argument, ...]) -> Any:
        """A new kernel object for arguments of these types, whose program is built on first use."""
        types = [arg.dtype if isinstance(arg, np.generic) else _SCALAR_TYPES.get(type(arg)) for arg in args]
        return typed_kernel(self.build(program), kernel, types)


class OpenClQueue(Queue):
    """Work on the device's command queue. While it records, commands are collected and not run."""

    gpu: OpenClGpu

    def __init__(self, gpu: OpenClGpu) -> None:
        self.gpu, self._commands, self._pool = gpu, gpu.commands, gpu.pool
        self._recorded: list[Callable[[], object]] | None = None
        self._in_flight: list[Any] = []

    def _submit(self, command: Callable[..., object], *args: Any, **options: Any) -> None:
        if self._recorded is None:
            # Dropping the event of a transfer would wait for it.
            with self.gpu.lock:
                self._in_flight.append(command(self._commands, *args, **options))
        else:
            self._recorded.append(partial(command, self._commands, *args, **options))

    def _from_pool(self, nbytes: int) -> Buffer:
        if nbytes > _LARGEST_POOLED:
            return self.gpu.reserve(nbytes)
        with self.gpu.lock:
            return take_memory(self.gpu, self._pool.allocate, size_class(nbytes))

    def write(self, buffer: Buffer, array: Array, offset: int = 0) -> None:
        self.upload(buffer, array, offset)  # the driver takes any host memory

    def copy(
        self, target: Buffer, source: Buffer, nbytes: int, target_offset: int = 0, source_offset: int = 0
    ) -> None:
        if nbytes:
            offsets = {"dst_offset": target_offset, "src_offset": source_offset}
            self._submit(cl.enqueue_copy, target, source, byte_count=nbytes, **offsets)

    def upload(self, buffer: Buffer, pinned: NDArray[Any], offset: int = 0) -> None:
        if pinned.nbytes:
            self._submit(cl.enqueue_copy, buffer, pinned, dst_offset=offset, is_blocking=False)

    def download(self, pinned: NDArray[Any], buffer: Buffer, offset: int = 0) -> None:
        if pinned.nbytes:
            self._submit(cl.enqueue_copy, pinned, buffer, src_offset=offset, is_blocking=False)

    def zero(self, buffer: Buffer, nbytes: int) -> None:
        if nbytes:
            self._submit(cl.enqueue_fill_buffer, buffer, np.uint8(0), 0, nbytes)

    def launch(
        self, program: Program, kernel: str, groups: int | tuple[int, ...], items: int, *args: Argument
    ) -> None:
        first, *others = groups if isinstance(groups, tuple) else (groups,)
        with self.gpu.lock:
            if self._recorded is not None:
                function = self.gpu.load(program, kernel, args)  # its own object, which keeps its arguments
            elif (function := self.gpu.kernels.get((program, kernel))) is None:
                function = self.gpu.kernels[program, kernel] = self.gpu.load(program, kernel, args)
            function.set_args(*args)
            grid, group = (first * items, *others), (items, *[1] * len(others))
            self._submit(cl.enqueue_nd_range_kernel, function, grid, group)

    def _record(self, enqueue: Callable[[Queue], object]) -> Any:
        recorder = OpenClQueue(self.gpu)
        recorder._commands, recorder._recorded = self._commands, []
        enqueue(recorder)
        return recorder._recorded

    def _play(self, compiled: Any) -> None:
        with self.gpu.lock:
            self._in_flight += [command() for command in compiled]

    def _leave(self) -> None:
        if self.waits_on_leaving:
            self.wait()
        else:
            with self.gpu.lock:
                self._commands.flush()

    def wait(self) -> None:
        if not self._in_flight:
            return
        with self.gpu.lock:
            try:
                self._commands.finish()
            except cl.Error as error:
                raise device_error(self.gpu.device, error) from error
            self._in_flight.clear()


class _SideQueue(OpenClQueue):
    """Work with its own command queue, and its own pool, whose blocks are reused in that queue's order."""

    waits_on_leaving = False

    def __init__(self, gpu: OpenClGpu) -> None:
        super().__init__(gpu)
        self._commands = cl.CommandQueue(gpu.context)
        self._pool = tools.MemoryPool(tools.ImmediateAllocator(self._commands))

    def write(self, buffer: Buffer, array: Array, offset: int = 0) -> None:
        if array.nbytes > _LARGEST_POOLED:
            super().write(buffer, array, offset)
            self.wait()
        else:
            staged = self.gpu.pinned(array.nbytes)
            stage(staged, array.reshape(-1).view(np.uint8))
            super().write(buffer, staged, offset)
