"""The interface that the CUDA and OpenCL runtimes share. Algorithms see a GPU only through it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.device import Array, Device
from tiepoint.devices.gpu.failures import device_error, is_from_driver
from tiepoint.devices.gpu.program import Program
from tiepoint.devices.sizes import round_up

Buffer = Any
"""Device memory. It has no views: a kernel takes a whole buffer and, if it must, an offset."""

Argument = Buffer | int | float | np.generic
"""A kernel's argument. A Python int is passed as int and a float as float; NumPy scalars keep their type."""

FORKED = "its driver was started before this process forked; start workers with the 'spawn' method"

opened: dict[str, "Gpu"] = {}
"""The GPUs that this process has started, by name."""

_ALIGNMENT = 256
_LARGEST_SIZE_STEP = 32 << 20


def size_class(nbytes: int) -> int:
    """A size to ask of a memory pool. With few distinct sizes, changing shapes do not grow the pool."""
    if nbytes > _LARGEST_SIZE_STEP:
        return round_up(nbytes, _LARGEST_SIZE_STEP)
    return 1 << (max(nbytes, _ALIGNMENT) - 1).bit_length()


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
    """A fixed series of launches on a plan's own buffers, which `Queue.replay` makes cheap to repeat."""

    def __init__(self) -> None:
        self.used = False
        self.compiled: Any = None


class Queue(ABC):
    """The ordered work of one call. Leaving its ``with`` block waits for whatever is still running.

    What a driver raises in the block leaves it as a DeviceError, so the methods need not catch anything.
    Only `wait` is also called outside the block.

    Attributes:
        resident: Whether the caller's arrays are on this device, so that results stay there.
    """

    gpu: "Gpu"
    resident = False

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

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """Uninitialised memory from a pool, for this call's scratch or results. It is 256-byte aligned."""

    @abstractmethod
    def write(self, buffer: Buffer, array: Array, offset: int = 0) -> None:
        """Copy a C-contiguous array from the host, or from this device, to `offset` bytes into a buffer."""

    def borrow(self, array: Array) -> Buffer:
        """A C-contiguous array as a 16-byte aligned buffer to read: its own memory if it can be."""
        buffer = self.allocate(array.nbytes)
        self.write(buffer, array)
        return buffer

    @abstractmethod
    def copy(self, target: Buffer, source: Buffer, nbytes: int) -> None:
        """Copy the start of one buffer to the start of another."""

    @abstractmethod
    def zero(self, buffer: Buffer, nbytes: int) -> None:
        """Clear the start of a buffer."""

    @abstractmethod
    def launch(
        self, program: Program, kernel: str, groups: int | tuple[int, ...], items: int, *args: Argument
    ) -> None:
        """Run a kernel on a grid of work-groups (up to three axes, none empty), each a row of `items`."""

    def replay(self, recording: Recording, enqueue: Callable[["Queue"], None]) -> None:
        """Do what `enqueue` does: the same launches, copies and clears every time, and nothing else."""
        if recording.compiled is None:
            # Recording costs more than a run, so a shape that is seen once does not pay for it.
            if not recording.used:
                enqueue(self)
                recording.used = True
                return
            recording.compiled = self._record(enqueue)
        self._play(recording.compiled)

    def fork(self) -> "Queue":
        """A queue whose work follows what is queued here so far, and may run beside what comes next.

        It must be given to `join`. Only a CUDA recording really runs the two side by side.
        """
        return self

    def join(self, branch: "Queue") -> None:
        """Make what comes next follow the work of a queue from `fork`."""
        assert branch is self

    @abstractmethod
    def _record(self, enqueue: Callable[["Queue"], None]) -> Any: ...

    @abstractmethod
    def _play(self, compiled: Any) -> None: ...

    @abstractmethod
    def read(self, buffer: Buffer, *fields: Field) -> list[NDArray[Any]]:
        """Wait, and copy arrays to the host. One transfer spans them all, so keep them close together."""

    @abstractmethod
    def download(self, buffer: Buffer, nbytes: int) -> NDArray[np.uint8]:
        """Queue a copy of the start of a buffer to pinned memory. It is there after `wait`."""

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
        tensor_cores: "mma" if it runs ``mma.sync`` on int8 and float16 with ``cp.async`` (sm_80 and later),
            "wgmma" if it runs that instruction too (sm_90 only), and otherwise "".
        graphs: Whether a recording is replayed in one call of the driver, with its branches side by side.
        inherited: Whether it was opened before this process forked, and so must not be used.
    """

    device: Device
    compute_units: int
    memory: int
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

    @abstractmethod
    def empty_pool(self) -> None:
        """Give the memory that is idle in the pool back to the system."""

    @abstractmethod
    def build(self, program: Program) -> Any:
        """The runtime's own form of a program, compiled now unless this process or the cache has it."""
