"""Plans own the buffers and recordings for one algorithm, shape and device, and are kept between calls."""

import math
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.gpu.failures import driver_errors, is_from_driver
from tiepoint.devices.gpu.interface import Buffer, Gpu, Input, Queue, Recording, opened
from tiepoint.errors import DeviceMemoryError, out_of_memory

# The plan that was used last is kept whatever its size: a run of large photos needs it most.
MAX_CACHED_BYTES = 1 << 30
MAX_CACHED_PLANS = 16
_MOST_RECORDINGS = 4
_CACHE_LINE = 64

T = TypeVar("T")


def _refusal(gpu: Gpu, buffer_bytes: int, all_bytes: int) -> DeviceMemoryError:
    """The error for a buffer that was refused, with which the work would have had `all_bytes`."""
    if all_bytes > gpu.memory:
        return out_of_memory(str(gpu.device), all_bytes, f", and it has {gpu.memory / 1e6:,.0f}")
    if buffer_bytes > gpu.largest_buffer:
        limit = f" in one buffer, and its driver allows {gpu.largest_buffer / 1e6:,.0f}"
        return out_of_memory(str(gpu.device), buffer_bytes, limit)
    return out_of_memory(str(gpu.device), all_bytes)


class Plan:
    """Memory that outlives a call. Subclasses take it through `reserve`, so that the cache can count it."""

    nbytes = 0

    def reserve(self, gpu: Gpu, nbytes: int) -> Buffer:
        """Uninitialised device memory that lives as long as the plan."""
        try:
            buffer = gpu.reserve(nbytes)
        except DeviceMemoryError as error:
            raise _refusal(gpu, nbytes, self.nbytes + nbytes) from error
        self.nbytes += nbytes
        return buffer

    def constant(self, queue: Queue, array: NDArray[Any]) -> Buffer:
        """A copy of a C-contiguous table that lives as long as the plan."""
        buffer = self.reserve(queue.gpu, array.nbytes)
        queue.write(buffer, array)
        return buffer

    def replay(
        self,
        queue: Queue,
        recording: Recording,
        enqueue: Callable[[Queue], T],
        inputs: Sequence[Input] = (),
        result_bytes: int = 0,
    ) -> T:
        """`Queue.replay`, counting the recording's scratch as the plan's."""
        before, result = recording.nbytes, queue.replay(recording, enqueue, inputs, result_bytes)
        self.nbytes += recording.nbytes - before
        return result


class VariedPlan(Plan):
    """A plan whose work depends on options. It keeps a recording for each of the last few sets of them."""

    def __init__(self) -> None:
        self._recordings: dict[Hashable, Recording] = {}

    def replay_for(
        self,
        queue: Queue,
        options: Hashable,
        enqueue: Callable[[Queue], T],
        inputs: Sequence[Input] = (),
        result_bytes: int = 0,
    ) -> T:
        """`replay` with the recording for these options."""
        key = options, queue.resident, len(inputs)
        if (recording := self._recordings.get(key)) is None:
            if len(self._recordings) == _MOST_RECORDINGS:
                self.nbytes -= self._recordings.pop(next(iter(self._recordings))).nbytes
            recording = self._recordings[key] = Recording()
        return self.replay(queue, recording, enqueue, inputs, result_bytes)


def _size_in_bytes(shape: int | tuple[int, ...], dtype: DTypeLike) -> int:
    return int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that vector loads do not straddle two."""
    nbytes = _size_in_bytes(shape, dtype)
    try:
        memory = np.empty(nbytes + _CACHE_LINE, np.uint8)
    except MemoryError as error:
        raise out_of_memory("cpu", nbytes) from error
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


class Workspace(Plan):
    """The CPU's plan: scratch arrays that only grow. Reuse spares the page faults of fresh memory."""

    def __init__(self) -> None:
        self._memory: dict[str, NDArray[np.uint8]] = {}

    def array(self, name: str, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """An uninitialised, aligned array. It shares memory with earlier arrays of the same name."""
        nbytes = _size_in_bytes(shape, dtype)
        if name not in self._memory or len(self._memory[name]) < nbytes:
            self.nbytes -= len(self._memory.pop(name, ()))
            self._memory[name] = aligned_empty(nbytes, np.uint8)
            self.nbytes += nbytes
        return np.ndarray(shape, dtype, self._memory[name])


P = TypeVar("P", bound=Plan)

# Idle plans, the longest unused first.
_idle: list[tuple[Hashable, Any]] = []
_inherited: list[object] = []
_lock = threading.Lock()


class checkout(Generic[P]):
    """Lends the plan for `key` to a ``with`` block, making one if none is idle.

    A lent plan is out of the cache, so threads never share one. On a GPU, the block must wait for its
    queue before it ends.
    """

    __slots__ = ("_key", "_make", "_plan")

    def __init__(self, key: Hashable, make: Callable[[], P]) -> None:
        self._key, self._make = key, make

    def __enter__(self) -> P:
        plan: P | None = None
        with _lock:
            for at in range(len(_idle) - 1, -1, -1):
                if _idle[at][0] == self._key:
                    plan = _idle.pop(at)[1]
                    break
        self._plan = self._make() if plan is None else plan
        return self._plan

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            return  # its state is unknown, and work may still be queued on it
        with _lock:
            _idle.append((self._key, self._plan))
            while len(_idle) > MAX_CACHED_PLANS or (len(_idle) > 1 and cached_bytes() > MAX_CACHED_BYTES):
                del _idle[0]


def cached_bytes() -> int:
    """The memory of all idle plans."""
    return sum([plan.nbytes for _, plan in _idle])


def release_memory() -> None:
    """Free the working memory that tiepoint keeps between calls, on every device. Results stay valid."""
    with _lock:
        _idle.clear()
    for gpu in list(opened.values()):
        gpu.empty_pool()
        gpu.host.empty()


def take_memory(gpu: Gpu, allocator: Callable[[int], Buffer], nbytes: int) -> Buffer:
    """Memory from an allocator. If that refuses, it is asked again once all idle memory is freed."""
    try:
        return allocator(nbytes)
    except Exception as error:
        if not is_from_driver(error):
            raise
    release_memory()
    try:
        with driver_errors(gpu.device, nbytes):
            return allocator(nbytes)
    except DeviceMemoryError as error:
        raise _refusal(gpu, nbytes, nbytes) from error.__cause__


def _disown_plans() -> None:
    """A forked child must not free its parent's device memory."""
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_idle)
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_plans)
