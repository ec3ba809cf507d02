"""What kernels use beyond arithmetic: words that threads share, raw addresses, and functions of C.

Where an operation takes `words`, those are an int64 array, taken as flat, or the address of one.
"""

from typing import TYPE_CHECKING

from tiepoint.devices.cpu.levels import IS_COMPILER

__all__ = ["add", "byte_at", "c_function", "exchange", "peek", "run_part"]

if TYPE_CHECKING or IS_COMPILER:
    from tiepoint.devices.cpu.compiler.system import add, byte_at, c_function, exchange, peek, run_part
else:  # only the compiler runs a kernel's Python, so a name is enough here
    globals().update({name: name for name in __all__})

    def c_function(name, result):
        return name, result
