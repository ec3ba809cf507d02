"""Building OpenCL programs and their kernels, in such a way that no cache can stop it."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from tiepoint.devices import cache, compiling
from tiepoint.devices.gpu.program import Program, cache_name


def built(context: Any, program: Program, bit_exact: bool) -> Any:
    """A program for a context's one device, from the cache if it is there."""
    (handle,) = context.devices
    source, options = program.source(), ["-cl-std=CL1.2", "-w"]
    if bit_exact:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if "cl_nv_compiler_options" in handle.extensions:
        options.append(f"-DNVIDIA_MAJOR={handle.compute_capability_major_nv}")
    compiler = (handle.platform.version, handle.name, handle.driver_version)
    folder, name = cache.user_folder() / "opencl", cache_name(source, options, compiler)
    binary = cache.read(folder, name)
    # Some drivers log remarks on every build, and PyOpenCL makes a warning of any log.
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        if binary:
            with suppress(cl.Error):  # a driver may change without changing its version
                return cl.Program(context, [handle], [binary]).build(options)
        if binary != b"":
            compiling.announce()
        # PyOpenCL's own cache waits a minute for the lock of a process that was killed.
        result = cl.Program(context, source).build(options, cache_dir=False)
    if binary != b"":
        # For a driver that keeps its own binaries, an empty entry says that the next build will be quick.
        cache.write(folder, name, b"" if has_src_build_cache(handle) else bytes(result.binaries[0]))
    return result


def typed_kernel(program: Any, name: str, scalar_types: Sequence[Any]) -> Any:
    """A new kernel object. Without the types, PyOpenCL spends 10 µs on finding out what each scalar is."""

    def make() -> Any:
        kernel = cl.Kernel(program, name)
        kernel.set_scalar_arg_dtypes(scalar_types)
        return kernel

    try:
        return make()
    except cl.Error:
        raise
    except Exception:
        # PyOpenCL pickles the code that sets arguments into a database, and raises whatever that does if it
        # is damaged or cannot be written. It reads the public switch, PYOPENCL_NO_CACHE, only on import.
        cl._PYOPENCL_NO_CACHE = True
        return make()
