"""Everything that compiling needs from Numba's private parts. tests/devices/test_numba_private.py guards it.

By itself Numba optimises, emits and loads each helper before it inlines it, for the CPU that it runs on.
Importing this module stops that for the whole process: Numba then only writes IR, for `objects` to finish.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import callconv, cgutils, codegen, cpu
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

from tiepoint.devices.cpu.levels import IS_COMPILER

__all__ = ["AbstractTemplate", "cgutils", "infer_global"]

assert IS_COMPILER, "this would break any other use of Numba in the process"


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The IR of one function, and the libraries of those that it calls."""

    def __init__(self, generator: Any, name: str) -> None:
        codegen.CodeLibrary.__init__(self, generator, name)
        self.modules: list[Any] = []
        self.callees: list[_Library] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def add_linking_library(self, library: "_Library") -> None:
        if library.name != "nrt":  # allocator.ll takes the place of Numba's runtime
            self.callees.append(library)

    def finalize(self) -> None:
        self._finalized = True

    @property
    def has_dynamic_globals(self) -> bool:
        return False  # `objects` refuses them


def _replace(owner: type, name: str, replacement: Any) -> None:
    getattr(owner, name)  # fails if Numba no longer has it
    setattr(owner, name, replacement)


_replace(codegen.JITCPUCodegen, "_library_class", _Library)
_replace(cpu.CPUContext, "get_executable", lambda *_: [].clear)  # any new built-in function; none is called
# An exception is pickled without the path of its source file: see `entry.exception_at`.
_replace(callconv.CPUCallConv, "build_excinfo_struct", lambda _, kind, arguments, *__: (kind, arguments))


def _load_context() -> Any:
    """Numba would import SciPy's linear algebra too, which takes longer than all the rest."""
    hidden = "scipy.linalg" not in sys.modules
    if hidden:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
    if hidden:
        del sys.modules["scipy.linalg"]
    return cpu_target.target_context


CONTEXT = _load_context()
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}


def inlined(function: Callable[..., Any]) -> Any:
    """A helper, which is compiled without reference counting."""
    return numba.njit(_nrt=False, **_OPTIONS)(function)


class Lowered:
    """A kernel as IR, for arguments of the given Numba types."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        dispatcher = numba.njit(**_OPTIONS)(function)
        dispatcher.compile(tuple(arguments))
        self._result = dispatcher.overloads[tuple(arguments)]

    def modules(self) -> list[Any]:
        """LLVM's modules for it and all that it calls. Other kernels share them, so link copies."""
        libraries = [self._result.library]
        for library in libraries:
            libraries += [callee for callee in dict.fromkeys(library.callees) if callee not in libraries]
        return [module for library in libraries for module in library.modules]

    def call(self, builder: Any, values: Sequence[Any]) -> tuple[Any, Any, Any]:
        """Emit a call. Returns whether it raised, a pointer to the exception, and any result."""
        signature, callee = (
            self._result.signature,
            CONTEXT.declare_function(builder.module, self._result.fndesc),
        )
        status, result = CONTEXT.call_conv.call_function(
            builder, callee, signature.return_type, signature.args, values
        )
        return status.is_error, status.excinfoptr, None if signature.return_type == numba.none else result


def array_value(builder: Any, kind: Any, data: Any, shape: Sequence[Any]) -> Any:
    """Emit a C-contiguous array of the Numba type `kind` over memory that it does not own."""
    array = CONTEXT.make_array(kind)(CONTEXT, builder)
    strides: list[Any] = []
    itemsize = stride = cgutils.intp_t(CONTEXT.get_abi_sizeof(CONTEXT.get_data_type(kind.dtype)))
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)
    data = builder.bitcast(data, array.data.type)
    CONTEXT.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()
