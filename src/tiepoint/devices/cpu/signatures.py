"""The types that a kernel declares for its parameters, as annotations.

- ``In2[f32]`` is a C-contiguous array of two dimensions that the kernel only reads, and ``Out2[f32]`` one
  that it may also write.
- ``int``, ``float``, ``bool`` and ``f32`` are numbers. The first two have 64 bits.
- A ``tuple[...]`` or a `NamedTuple` holds any of these.
- A `TypeVar` with constraints stands for a dtype, and gives a signature for each. Put the usual one first.
"""

from collections.abc import Callable
from itertools import product
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

T = TypeVar("T", bound=np.generic)

AnyPixel = TypeVar("AnyPixel", np.uint8, np.uint16, np.float32)
ByteOrFloat = TypeVar("ByteOrFloat", np.uint8, np.float32)

_Array = np.ndarray[Any, np.dtype[T]]  # not NDArray, whose arguments differ between versions of NumPy
In1 = Annotated[_Array[T], 1, False]
In2 = Annotated[_Array[T], 2, False]
In3 = Annotated[_Array[T], 3, False]
In4 = Annotated[_Array[T], 4, False]
Out1 = Annotated[_Array[T], 1, True]
Out2 = Annotated[_Array[T], 2, True]
Out3 = Annotated[_Array[T], 3, True]
Out4 = Annotated[_Array[T], 4, True]


class Number(NamedTuple):
    """A scalar parameter."""

    dtype: np.dtype[Any]


class Block(NamedTuple):
    """An array parameter."""

    dtype: np.dtype[Any]
    ndim: int
    writable: bool


class Group(NamedTuple):
    """A tuple of parameters, which is a `NamedTuple` if it has a class."""

    members: tuple["Kind", ...]
    named: type | None = None


Kind = Number | Block | Group


def _dtype(array: Any) -> Any:
    return get_args(get_args(array)[1])[0]


def _variables(annotation: Any) -> list[Any]:
    if isinstance(annotation, TypeVar):
        return [annotation]
    return [variable for part in get_args(annotation) for variable in _variables(part)]


def _kind(annotation: Any, chosen: dict[Any, Any]) -> Kind:
    if get_origin(annotation) is Annotated:
        array, ndim, writable = get_args(annotation)
        return Block(np.dtype(chosen.get(_dtype(array), _dtype(array))), ndim, writable)
    if get_origin(annotation) is tuple:
        return Group(tuple(_kind(member, chosen) for member in get_args(annotation)))
    if hasattr(annotation, "_fields"):
        return Group(
            tuple(_kind(member, chosen) for member in annotation.__annotations__.values()), annotation
        )
    if annotation not in (int, float, bool, np.float32):
        raise TypeError(f"a kernel cannot take {annotation}: see {__name__}")
    return Number(np.dtype(annotation))


def signatures_of(function: Callable[..., Any]) -> list[Group]:
    """The parameters of each version of a kernel."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    annotations = [function.__annotations__.get(name, f"{name} without a type") for name in names]
    variables = list(dict.fromkeys(variable for one in annotations for variable in _variables(one)))
    choices = product(*(variable.__constraints__ for variable in variables))
    return [
        Group(tuple(_kind(one, dict(zip(variables, choice, strict=True))) for one in annotations))
        for choice in choices
    ]


def dtypes_fit(kind: Kind, value: Any) -> bool:
    """Whether arguments have a signature's dtypes, which is all that a kernel's signatures differ in."""
    if isinstance(kind, Group):
        return isinstance(value, tuple) and all(map(dtypes_fit, kind.members, value))
    return isinstance(kind, Number) or getattr(value, "dtype", None) == kind.dtype


def described(kind: Kind) -> str:
    """A signature as text, for keys and errors."""
    if isinstance(kind, Group):
        names = "".join(f"{name} " for name in getattr(kind.named, "_fields", ()))
        return f"({names}{', '.join(map(described, kind.members))})"
    name = f"{kind.dtype.kind}{8 * kind.dtype.itemsize}"
    return name if isinstance(kind, Number) else f"{'Out' if kind.writable else 'In'}{kind.ndim}[{name}]"
