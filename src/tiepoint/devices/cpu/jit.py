"""How CPU kernels are compiled and cached. Importing Numba is slow, so only CPU modules import this."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from tiepoint.devices import compiling
from tiepoint.devices.gpu.program import PACKAGE

F = TypeVar("F", bound=Callable[..., Any])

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

_IMPORT = re.compile(r"^from (tiepoint[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _source(module: str) -> str:
    stem = PACKAGE.parent.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source and of every module of ours that it imports, directly or not."""
    reached, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in reached:
            reached.add(name)
            for parent, names in _IMPORT.findall(_source(name)):
                waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(map(_source, sorted(reached))).encode()).hexdigest()


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, which by itself misses a change to a helper or constant in another file."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        digest = source_digest(self._py_func.__module__)
        return (*super()._index_key(signature, codegen), digest, numba.config.BOUNDSCHECK)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba's own method first imports its whole compiler and scipy.linalg, which takes a second.
        # Compiled code needs only the runtime.
        rtsys.initialize(target_context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, target_context)
        if compiled is None:
            compiling.announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Numba numbers its files, so of two processes saving at once, one could get the other's code.
        key = repr(self._index_key(signature, compiled.codegen)).encode()
        name = f"{self._impl.filename_base}.{hashlib.sha256(key).hexdigest()[:16]}"
        self._cache_file._data_name_pattern = name + ".{number}.nbc"
        super().save_overload(signature, compiled)


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls: without the GIL, without contraction, cached on disk."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """Compile a function that only kernels call. It is inlined, and can take and return vectors.

    It cannot allocate or return arrays; in exchange, passing it one costs no reference counting.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(F, numba.njit(error_model="numpy", **options)(function))
