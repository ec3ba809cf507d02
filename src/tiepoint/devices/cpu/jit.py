"""Declaring CPU kernels: Python functions that Numba compiles, and that are kept as object code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiepoint.devices.cpu import entry
from tiepoint.devices.cpu.compiled_function import CompiledFunction
from tiepoint.devices.cpu.compiled_function import helper as helper
from tiepoint.devices.cpu.signatures import described, dtypes_fit

# Numba widens mixed arithmetic to 64 bits, so constants are given their type. To mypy they are untyped.
f32: Any = np.float32
f64: Any = np.float64
i8: Any = np.int8
i16: Any = np.int16
i32: Any = np.int32
i64: Any = np.int64
u8: Any = np.uint8
u16: Any = np.uint16
u32: Any = np.uint32
u64: Any = np.uint64


class Kernel(CompiledFunction):
    """A compiled function that Python calls. It runs without the GIL, and writes its results to arrays."""

    def __init__(self, function: Callable[..., None], ranged: bool) -> None:
        super().__init__(function, ranged)
        self._callers: dict[int, Callable[[tuple[Any, ...], int], int]] = {}
        self._latest: Callable[[tuple[Any, ...], int], int] = lambda arguments, job: entry.MISMATCH

    def __call__(self, *arguments: Any) -> None:
        """Run it on this thread."""
        if outcome := self._latest(arguments, 0):
            self._settle(outcome, arguments, 0)

    def run(self, arguments: tuple[Any, ...], job: int) -> None:
        """Run it on the team that has this job."""
        if outcome := self._latest(arguments, job):
            self._settle(outcome, arguments, job)

    def _settle(self, outcome: int, arguments: tuple[Any, ...], job: int) -> None:
        """Try the signature that the arguments have, if the last call's was another, and raise any error."""
        for variant in self.variants:
            if outcome == entry.MISMATCH and dtypes_fit(variant.signature, arguments):
                if variant.number not in self._callers:
                    self._callers[variant.number] = entry.caller(self.address(variant), variant.signature)
                self._latest = call = self._callers[variant.number]
                outcome = call(arguments, job)
        if outcome == entry.MISMATCH:
            signatures = " or ".join(described(variant.signature) for variant in self.variants)
            raise TypeError(f"the kernel {self.function.__name__} takes {signatures}")
        if outcome:
            raise entry.exception_at(outcome)


def kernel(function: Callable[..., None]) -> Kernel:
    """Declare a kernel. Its annotations are its signatures: see `signatures`. Nothing is contracted."""
    return Kernel(function, ranged=False)


def parallel_kernel(function: Callable[..., None]) -> Kernel:
    """Declare a kernel for `in_parallel`. Its first two parameters are where a part starts and stops."""
    return Kernel(function, ranged=True)
