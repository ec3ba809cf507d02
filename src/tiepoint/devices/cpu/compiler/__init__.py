"""The compiler of CPU kernels, which runs only in the processes that `compilers` starts.

Numba turns a kernel into LLVM's IR. The rest is done here: linking, optimising, and emitting object code.
"""
