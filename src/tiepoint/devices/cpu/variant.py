"""One version of a kernel, and the name under which its object code is stored.

The name is a hash of all that decides the code: the signature, the level, the compiler's source, the source
of each module that has a function which the kernel reaches, and the value of each constant that those read.
It does not depend on Numba's version, since the code needs nothing of Numba's to run.
"""

import hashlib
import platform
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tiepoint.devices.cpu.levels import CHECKS_BOUNDS, LEVEL
from tiepoint.devices.cpu.signatures import Group, described

IMPORTED_AT = time.time()
"""Source that is newer than this may not be what this process has read."""


@dataclass(frozen=True, eq=False)
class Variant:
    """A kernel's signature of this `number`. If `ranged`, its first two parameters are a part's."""

    function: Callable[..., Any]
    ranged: bool
    number: int
    signature: Group

    @cached_property
    def name(self) -> str:
        """The name of its file, and of its one symbol."""
        target = sys.platform, platform.machine(), LEVEL.name, CHECKS_BOUNDS, _compiler_digest()
        facts = *target, self.ranged, described(self.signature), *_facts(self.function, (), set())
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
        return f"{self.function.__name__.lstrip('_')}-{LEVEL.name}-{digest}"


@cache
def _digest(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@cache
def _compiler_digest() -> list[str]:
    folder = Path(__file__).parent
    files = sorted(path for path in (folder / "compiler").iterdir() if path.suffix in (".py", ".ll"))
    return [_digest(path) for path in (*files, folder / "levels.py")]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(one) for one in code.co_consts if isinstance(one, CodeType)))


def _facts(value: Any, names: tuple[str, ...], seen: set[object]) -> Iterator[object]:
    """What a kernel takes from a global value. Of a module, it can take only the `names` in its code."""
    if isinstance(value, FunctionType):
        yield value.__qualname__
        if value not in seen:
            seen.add(value)
            yield _digest(sys.modules[value.__module__].__file__ or "")
            names = tuple(sorted(_names(value.__code__)))
            reached = [value.__globals__[name] for name in names if name in value.__globals__]
            for other in (*reached, *(cell.cell_contents for cell in value.__closure__ or ())):
                yield from _facts(other, names, seen)
    elif isinstance(value, ModuleType):
        members = vars(value) if value.__name__.startswith("tiepoint") else {}
        for name in names:
            if name in members and not isinstance(members[name], ModuleType):
                yield from _facts(members[name], names, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__name__, getattr(value, "_fields", ())
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for member in value:
            yield from _facts(member, names, seen)
    elif isinstance(value, int | float | str | None):
        yield value
    elif not callable(value):  # such as a kernel, which only shares its name with an attribute
        raise TypeError(f"a kernel reads {value!r}, and a change to that could go unnoticed")
