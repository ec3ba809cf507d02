"""The interface that the CUDA and OpenCL runtimes share. Algorithms see a GPU only through it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.device import Array, Device
from tiepoint.devices.gpu.failures import device_error, is_from_driver
from tiepoint.devices.gpu.pinned import PinnedPool
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import round_up

Buffer = Any
"""Device memory. It has no views: a kernel takes a whole buffer and, if it must, an offset."""

Argument = Buffer | int | float | np.generic
"""A kernel's argument. A Python int is passed as int and a float as float; NumPy scalars keep their type."""

Input = tuple[Buffer, Array, int]
"""The arguments of one `Queue.write`."""

FORKED = "its driver was started before this process forked; start workers with the 'spawn' method"

opened: dict[str, "Gpu"] = {}
"""The GPUs that this process has started, by name."""

T = TypeVar("T")

# Pinned memory is scarce, so a larger upload goes in parts, and a larger read without it.
LARGEST_PINNED = 64 << 20
# Skipping a smaller gap between two arrays is not worth another transfer.
_SMALLEST_GAP = 256 << 10


class Field(NamedTuple):
    """An array that lies in a buffer, `offset` bytes from its start."""

    offset: int
    dtype: DTypeLike
    shape: tuple[int, ...]

    @property
    def end(self) -> int:
        """The offset of the first byte after it."""
        return self.offset + np.dtype(self.dtype).itemsize * math.prod(self.shape)

    def view(self, memory: NDArray[np.uint8]) -> NDArray[Any]:
        """The array in a host copy of its buffer."""
        return np.ndarray(self.shape, self.dtype, memory, self.offset)


class Recording:
    """A fixed series of launches on a plan's own buffers, which `Queue.replay` makes cheap to repeat.

    Attributes:
        nbytes: The scratch memory that the series has allocated. It lives as long as the recording.
    """

    def __init__(self) -> None:
        self.used, self.nbytes = False, 0
        self.compiled: Any = None
        self.result: Any = None
        self.relay: Any = None
        self._scratch: list[Buffer] = []

    def allocator(self, gpu: "Gpu") -> Callable[[int], Buffer]:
        """For one pass through the series. Every pass gets the same buffers, in the same order."""
        if self.used:
            earlier = iter(self._scratch)
            return lambda _: next(earlier)
        self._scratch, self.nbytes = [], 0

        def reserve(nbytes: int) -> Buffer:
            self._scratch.append(gpu.reserve(nbytes))
            self.nbytes += nbytes
            return self._scratch[-1]

        return reserve


class Queue(ABC):
    """The ordered work of one call. Leaving its ``with`` block waits for whatever is still running.

    What a driver raises in the block leaves it as a DeviceError, so the methods need not catch anything.
    Only `wait` is also called outside the block.

    Attributes:
        resident: Whether the caller's arrays are on this device, so that results stay there.
        waits_on_leaving: If set to False, work goes on after the block, and its owner must call `wait`.
    """

    gpu: "Gpu"
    resident = False
    waits_on_leaving = True
    _recordings_memory: Callable[[int], Buffer] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._leave()
        except Exception as late:
            if error is None and not is_from_driver(late):
                raise
            error = late if error is None else error  # a failure makes the wait fail too, and says more
        if error is not None and is_from_driver(error):
            raise device_error(self.gpu.device, error) from error

    def _leave(self) -> None:
        self.wait()

    def allocate(self, nbytes: int) -> Buffer:
        """Uninitialised, 256-byte aligned memory for this call's scratch or results, or a recording's."""
        return self._from_pool(nbytes) if self._recordings_memory is None else self._recordings_memory(nbytes)

    @abstractmethod
    def _from_pool(self, nbytes: int) -> Buffer: ...

    @abstractmethod
    def write(self, buffer: Buffer, array: Array, offset: int = 0) -> None:
        """Copy a C-contiguous array from the host, or from this device, to `offset` bytes into a buffer."""

    def borrow(self, array: Array) -> Buffer:
        """A C-contiguous array as a 16-byte aligned buffer to read: its own memory if it can be."""
        buffer = self.allocate(array.nbytes)
        self.write(buffer, array)
        return buffer

    @abstractmethod
    def copy(
        self, target: Buffer, source: Buffer, nbytes: int, target_offset: int = 0, source_offset: int = 0
    ) -> None:
        """Copy a part of one buffer to another."""

    @abstractmethod
    def upload(self, buffer: Buffer, pinned: NDArray[Any], offset: int = 0) -> None:
        """Copy an array in `Gpu.pinned` memory into a buffer. It is read at any time up to `wait`."""

    @abstractmethod
    def download(self, pinned: NDArray[Any], buffer: Buffer, offset: int = 0) -> None:
        """Fill an array in `Gpu.pinned` memory from a part of a buffer. It is there after `wait`."""

    @abstractmethod
    def zero(self, buffer: Buffer, nbytes: int) -> None:
        """Clear the start of a buffer."""

    @abstractmethod
    def launch(
        self, program: Program, kernel: str, groups: int | tuple[int, ...], items: int, *args: Argument
    ) -> None:
        """Run a kernel on a grid of work-groups (up to three axes, none empty), each a row of `items`."""

    def replay(
        self,
        recording: Recording,
        enqueue: Callable[["Queue"], T],
        inputs: Sequence[Input] = (),
        result_bytes: int = 0,
    ) -> T:
        """Write the inputs, do what `enqueue` does, and return what it returned the first time.

        It must do the same every time, and must not `write`, `borrow`, `read` or `wait`. With `result_bytes`
        it returns a buffer, of which a `resident` queue gives a copy of that size, for `export`.

        A `resident` queue makes these copies a part of the recording. Such a recording then serves no other
        kind of queue and no other number of inputs, and must be waited for before it is replayed.
        """
        assert recording.relay is None
        for buffer, array, offset in inputs:
            self.write(buffer, array, offset)
        return self._replay(recording, enqueue)

    def _replay(self, recording: Recording, enqueue: Callable[["Queue"], T]) -> T:
        if recording.compiled is None:
            # Recording costs more than a run, so a shape that is seen once does not pay for it.
            if not recording.used:
                recording.result, recording.used = self._enqueue_for(recording, enqueue), True
                return cast(T, recording.result)
            recording.compiled = self._record(lambda recorder: recorder._enqueue_for(recording, enqueue))
        self._play(recording.compiled)
        result: T = recording.result
        return result

    def _enqueue_for(self, recording: Recording, enqueue: Callable[["Queue"], T]) -> T:
        self._recordings_memory = recording.allocator(self.gpu)
        try:
            return enqueue(self)
        finally:
            self._recordings_memory = None

    def fork(self, background: bool = False) -> "Queue":
        """A queue whose work follows what is queued here so far, and may run beside what comes next.

        It must be given to `join`. Only a CUDA recording really runs the two side by side. Work in the
        `background` gets what the rest leaves of the card, so that it does not hold up a chain of launches.
        """
        return self

    def join(self, branch: "Queue") -> None:
        """Make what comes next follow the work of a queue from `fork`."""
        assert branch is self

    @abstractmethod
    def _record(self, enqueue: Callable[["Queue"], object]) -> Any: ...

    @abstractmethod
    def _play(self, compiled: Any) -> None: ...

    def read(self, buffer: Buffer, *fields: Field) -> list[NDArray[Any]]:
        """Wait, and copy arrays to the host, in one transfer if they lie close together."""
        if len(fields) == 1:  # the usual read of a few counters, where every microsecond shows
            start, stop, gaps = fields[0].offset, fields[0].end, 0
        else:
            ends = [field.end for field in fields]
            start, stop = min([field.offset for field in fields]), max(ends)
            gaps = stop - start - sum(ends) + sum([field.offset for field in fields])
        if gaps < _SMALLEST_GAP * len(fields):
            size, spans = stop - start, [(0, start, stop)]
            places = [field.offset - start for field in fields]
        else:
            *places, size = accumulate(
                [round_up(field.end - field.offset, 64) for field in fields], initial=0
            )
            spans = [(place, field.offset, field.end) for place, field in zip(places, fields, strict=True)]
        memory = self.gpu.pinned(size) if size <= LARGEST_PINNED else np.empty(size, np.uint8)
        for place, start, stop in spans:
            self.download(memory[place : place + stop - start], buffer, start)
        self.wait()
        memory = self.gpu.host.as_result(memory) if size <= LARGEST_PINNED else memory
        return [
            np.ndarray(field.shape, field.dtype, memory, place)
            for place, field in zip(places, fields, strict=True)
        ]

    def export(self, buffer: Buffer, *fields: Field) -> Sequence[Array]:
        """Results, from a buffer that came from `allocate` and is not used again.

        They are views of it if `resident`, else as from `read`.
        """
        return self.read(buffer, *fields)

    @abstractmethod
    def wait(self) -> None:
        """Wait until everything queued has run."""


class Gpu(ABC):
    """An opened GPU.

    Attributes:
        device: Its public description.
        compute_units: How many multiprocessors it has, for sizing grids.
        memory: Its memory in bytes.
        host: Its pinned memory on the host.
        largest_buffer: The most bytes that its driver promises to give as one buffer.
        tensor_cores: "mma" if it runs ``mma.sync`` on int8 and float16 with ``cp.async`` (sm_80 and later),
            "wgmma" if it runs that instruction too (sm_90 only), and otherwise "".
        graphs: Whether a recording is replayed in one call of the driver, with its branches side by side.
        inherited: Whether it was opened before this process forked, and so must not be used.
    """

    device: Device
    compute_units: int
    memory: int
    host: PinnedPool
    largest_buffer: int
    tensor_cores = ""
    graphs: bool = False
    inherited: bool = False

    @abstractmethod
    def queue(self, resident: bool = False) -> Queue:
        """A queue for one call."""

    @abstractmethod
    def side_queue(self) -> Queue:
        """A queue for host arrays that runs beside all others, and that a plan may keep.

        Leaving its ``with`` block does not wait, and an array may change as soon as `write` returns.
        """

    @abstractmethod
    def reserve(self, nbytes: int) -> Buffer:
        """Uninitialised memory for a plan. It goes back to the system, not to a pool, when dropped."""

    def pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Uninitialised host memory for `Queue.upload` and `Queue.download`. It is reused once dropped."""
        return self.host.take(nbytes)

    @abstractmethod
    def empty_pool(self) -> None:
        """Give the memory that is idle in the pool back to the system."""

    @abstractmethod
    def build(self, program: Program) -> Any:
        """The runtime's own form of a program, compiled now unless this process or the cache has it."""
