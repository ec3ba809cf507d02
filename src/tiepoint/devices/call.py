"""Arrays in and out: a call takes NumPy, CuPy or torch arrays, and answers in kind."""

import os
import sys
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiepoint.devices.device import Array, DeviceLike
from tiepoint.devices.gpu.failures import driver_errors
from tiepoint.devices.gpu.interface import FORKED, Field, Queue
from tiepoint.devices.registry import choose_device, open_gpu, require_runtime
from tiepoint.errors import DeviceError, InputError


def _library(value: object) -> str:
    """Which of "cupy" and "torch" made it, or "". Neither is imported for the asking."""
    if type(value) is np.ndarray:
        return ""
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return "cupy"
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return "torch"
    return ""


def _from_torch(tensor: Any) -> Array:
    """A tensor's values, in place if they can be. DLPack makes CuPy's current stream wait for torch's."""
    torch, tensor = sys.modules["torch"], tensor.detach()
    if tensor.dtype is torch.bfloat16:  # the upper half of a float32, and unknown to NumPy
        bits = _from_torch(tensor.view(torch.int16)).astype(np.int32)
        bits <<= 16
        return bits.view(np.float32)
    if not tensor.is_cuda:
        return tensor.numpy(force=True)
    require_runtime("cuda")
    return sys.modules["cupy"].from_dlpack(tensor.resolve_neg())


def _to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array)
    tensor, index = torch.from_dlpack(array), array.data.device_id
    stream = torch.cuda.current_stream(index)
    if stream.cuda_stream != sys.modules["cupy"].cuda.get_current_stream(index).ptr:
        # CuPy would reuse the memory of a dropped tensor while work on torch's stream still reads it.
        tensor = tensor.clone()
        stream.synchronize()
    return tensor


def _refuse_mistakes(name: str, value: Any) -> None:
    """A file's name and a whole result are the usual things to be given for an array."""
    if isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be an array, not {value!r}; for a file, use read_image or read_poses")
    if is_dataclass(value) and not hasattr(value, "__array__"):
        parts = ", ".join(f".{field.name}" for field in fields(value))
        raise InputError(f"{name} must be an array, not {type(value).__name__}; give one of its {parts}")


def as_array(name: str, value: Any) -> Array:
    """A real NumPy or CuPy array for any array-like, without moving or, if it can be helped, copying it."""
    library = _library(value)
    if not library and type(value) is not np.ndarray:
        _refuse_mistakes(name, value)
    try:
        array = _from_torch(value) if library == "torch" else value if library else np.asarray(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InputError(f"{name} must be a dense array of numbers: {error}") from error
    if array.dtype.kind not in "buif":
        raise InputError(
            f"{name} must be an array of real numbers, not {type(value).__name__} of {array.dtype}"
        )
    return array


def _download(array: Array) -> NDArray[Any]:
    with driver_errors(f"cuda:{array.data.device_id}"):
        return np.asarray(array.get())


def to_host(value: Any) -> NDArray[Any]:
    """A NumPy array for any array-like, downloaded if it must be."""
    array = as_array("the array", value) if _library(value) else np.asarray(value)
    return array if isinstance(array, np.ndarray) else _download(array)


def array_module(array: Array) -> Any:
    """NumPy or CuPy, whichever made the array."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def contiguous(array: Array, dtype: DTypeLike) -> Array:
    """The array in C order with the given dtype, where it is: itself if it is so already."""
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    if not isinstance(array, np.ndarray):
        with driver_errors(f"cuda:{array.data.device_id}"), array.device:
            return array.astype(dtype, order="C")
    # Values too large for the dtype become infinite, which callers report with their place.
    with np.errstate(over="ignore"):
        return array.astype(dtype, order="C")


class Call:
    """One public call: its device, and the kind of array that it answers with.

    The answer is on the GPU if any of `inputs` is, and a torch tensor if any of them is.

    Example:
        call = Call(device, points)
        points = contiguous(call.take("points", points), np.float32)
        if call.gpu is None:
            return call.give(on_cpu(points))
        with call.queue() as queue:
            return call.give(on_gpu(queue, points))
    """

    __slots__ = ("_arrays_on", "_torch", "device", "gpu", "resident")

    def __init__(self, device: DeviceLike, *inputs: object) -> None:
        self._arrays_on: int | None = None
        self._torch = False
        value: Any
        for value in inputs:
            library = _library(value)
            if library == "torch":
                self._torch = True
                self._arrays_on = value.device.index if value.is_cuda else self._arrays_on
            elif library == "cupy":
                self._arrays_on = value.data.device_id
        self.device = choose_device(device, self._arrays_on)
        self.gpu = None if self.device.kind == "cpu" else open_gpu(self.device)
        self.resident = self.device.kind == "cuda" and self.device.index == self._arrays_on

    def is_like(self, other: "Call") -> bool:
        """Whether another call has the same device, and answers with the same kind of array."""
        return (self.device, self._arrays_on, self._torch) == (other.device, other._arrays_on, other._torch)

    @property
    def answers_with_numpy(self) -> bool:
        """Whether `give` leaves a NumPy array as it is."""
        return self._arrays_on is None and not self._torch

    def take(self, name: str, value: Any) -> Array:
        """An input as a CuPy array if it is on the call's device already, else as a NumPy array."""
        array = as_array(name, value)
        if isinstance(array, np.ndarray) or (self.resident and array.data.device_id == self._arrays_on):
            return array
        return _download(array)

    def queue(self) -> Queue:
        """A queue on the call's GPU, for a ``with`` block."""
        assert self.gpu is not None
        if self.gpu.inherited:
            raise DeviceError(f"{self.device} cannot be used: {FORKED}")
        return self.gpu.queue(self.resident)

    def give(self, array: Array) -> Array:
        """A NumPy array, or one from `Queue.export`, as the caller's kind of array."""
        if self._arrays_on is not None and isinstance(array, np.ndarray):
            cupy = sys.modules["cupy"]
            with driver_errors(f"cuda:{self._arrays_on}"), cupy.cuda.Device(self._arrays_on):
                array = cupy.asarray(array, blocking=True)
        return _to_torch(array) if self._torch else array

    def give_together(self, *arrays: NDArray[Any]) -> list[Array]:
        """As `give`, but with one wait for all. They are C-contiguous, and by falling size of element."""
        if not self.resident:
            return list(map(self.give, arrays))
        with self.queue() as queue:
            buffer, places, offset = queue.allocate(sum([array.nbytes for array in arrays])), [], 0
            for array in arrays:
                queue.write(buffer, array, offset)
                places.append(Field(offset, array.dtype, array.shape))
                offset += array.nbytes
            uploaded = queue.export(buffer, *places)
        return list(map(self.give, uploaded))
