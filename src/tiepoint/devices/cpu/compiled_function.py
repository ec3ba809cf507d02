"""Functions that are compiled to object code, and the helpers that are inlined in them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from tiepoint.devices.cpu import store
from tiepoint.devices.cpu.levels import IS_COMPILER
from tiepoint.devices.cpu.signatures import signatures_of
from tiepoint.devices.cpu.variant import Variant

F = TypeVar("F", bound=Callable[..., Any])

declared: list["CompiledFunction"] = []
"""Those of every module that has been imported, in that order."""


class CompiledFunction:
    """Each of its variants is the C function ``int64 part(int64 *words, int64 first, int64 stop)``.

    The words hold the arguments in order: a number's bits, or an array's address and then its shape. If it
    is `ranged`, `first` and `stop` take the place of the first two. The result is the address of the
    exception that it raised, or else what it returned, or 0.
    """

    def __init__(self, function: Callable[..., Any], ranged: bool) -> None:
        self.function, self._ranged = function, ranged
        declared.append(self)

    @cached_property
    def variants(self) -> list[Variant]:
        """One for each signature, the usual one first."""
        signatures = enumerate(signatures_of(self.function))
        return [Variant(self.function, self._ranged, *numbered) for numbered in signatures]

    def address(self, variant: Variant) -> int:
        """Where a variant's function is, once it has been found or compiled."""
        if (code := store.find(variant)) is None:
            from tiepoint.devices.cpu.compilers import compile_missing

            store.require_runnable()
            # Callers tend to ask in the order of the imports, so guesses start from the other end.
            compile_missing([variant], [other.variants[0] for other in reversed(declared)])
            code = store.find(variant)
        assert code is not None
        return store.load(variant, code)


def helper(function: F) -> F:
    """Declare a function that only kernels call. It is inlined, and can take and return vectors.

    It cannot allocate or return arrays; in exchange, passing it one costs no reference counting.
    """
    if not IS_COMPILER:
        return function
    from tiepoint.devices.cpu.compiler.numba_private import inlined

    return cast(F, inlined(function))
