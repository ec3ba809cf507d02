"""GPU source files, joined to the prelude and to constants from Python."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

PACKAGE = Path(__file__).parents[2]
PRELUDE = "devices/gpu/prelude.h"
# Contraction would round differently from the CPU; kernels call fma where they mean it.
CUDA_OPTIONS = ("--fmad=false", "--std=c++17", "-ftz=true")
WGMMA_ARCHITECTURE = "sm_90a"
# What a portable kernel may ask for a work-group.
MOST_GROUP_ITEMS, MOST_SHARED_BYTES = 256, 32 << 10

Scalar = bool | int | float | np.integer | np.floating
Constant = Scalar | NDArray[np.generic]


@dataclass(frozen=True, eq=False)
class Program:
    """Kernel files that are compiled together, once for each device.

    Programs are told apart by identity: make each once, at module level or in a cached function. A module
    that launches kernels lists a sample of its programs in ``PROGRAMS``, which CI compiles.

    Attributes:
        files: Paths below the package, joined in order.
        constants: Each becomes a macro: an int, an exact float32 literal, or for an array a braced list.
        tensor_cores: If the source is CUDA only, the kind of `Gpu.tensor_cores` that it needs.
    """

    files: Sequence[str]
    constants: Mapping[str, Constant] = field(default_factory=dict)
    tensor_cores: str = ""

    def source(self) -> str:
        """One text with nothing left to include, so that compilers' caches see every edit."""
        macros = [f"#define {name} {_literal(value)}" for name, value in self.constants.items()]
        texts = [
            f'#line 1 "{name}"\n' + (PACKAGE / name).read_text(encoding="utf-8")
            for name in (PRELUDE, *self.files)
        ]
        return "\n".join(macros + texts)


def cache_name(source: str, options: Sequence[str], compiler: object) -> str:
    """The name to keep compiled code under. `compiler` is whatever tells its version and its target."""
    return hashlib.sha256(repr((source, options, compiler)).encode()).hexdigest()[:32]


def constants_of(module: ModuleType) -> dict[str, Constant]:
    """The public constants of a module, so that kernels know them by the same names."""
    return {name: value for name, value in vars(module).items() if name.isupper() and name[0] != "_"}


def _literal(value: Constant) -> str:
    if isinstance(value, np.ndarray):
        return "{" + ", ".join(_literal(item) for item in value.ravel().tolist()) + "}"
    if isinstance(value, float | np.floating):
        # Nine digits identify a float32.
        return f"({float(np.float32(value)):.9e}f)"
    return f"({int(value)})"
