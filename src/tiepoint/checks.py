"""Checks of options. Each returns the value as a plain Python type or raises InputError."""

import math
import reprlib
import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from tiepoint.errors import InputError

# Made once: a union of types costs more than the rest of a check.
_WHOLE: Any = int | np.integer
_REAL: Any = float | np.floating | _WHOLE
_TRUTH: Any = bool | np.bool_


def _span(low: float | None, high: float | None, above: bool = False) -> str:
    bounds = [] if low is None else [f"{'above' if above else 'at least'} {low:,.12g}"]
    bounds += [] if high is None else [f"at most {high:,.12g}"]
    return f" ({' and '.join(bounds)})" if bounds else ""


def integer(name: str, value: Any, low: int | None = None, high: int | None = None) -> int:
    """A whole number in low..high."""
    whole = isinstance(value, _WHOLE) and not isinstance(value, bool)
    if not whole or (low is not None and value < low) or (high is not None and value > high):
        raise InputError(f"{name} must be a whole number{_span(low, high)}, not {value!r}")
    return int(value)


def number(
    name: str, value: Any, low: float | None = None, high: float | None = None, *, above: bool = False
) -> float:
    """A finite number in low..high; `above` leaves out `low` itself."""
    # As a Python number, since the bounds may not fit a NumPy scalar's type.
    plain = math.nan
    if isinstance(value, _REAL) and not isinstance(value, bool):
        plain = int(value) if isinstance(value, _WHOLE) else float(value)
    if (
        not abs(plain) <= sys.float_info.max
        or (low is not None and (plain <= low if above else plain < low))
        or (high is not None and plain > high)
    ):
        raise InputError(f"{name} must be a finite number{_span(low, high, above)}, not {value!r}")
    return float(plain)


def shape(name: str, value: Any, longest: int) -> tuple[int, int]:
    """An image's (height, width). A third entry, its channels, is dropped."""
    sides = value.tolist() if isinstance(value, np.ndarray) and value.size <= 3 else value
    if not isinstance(sides, tuple | list) or len(sides) not in (2, 3):
        raise InputError(f"{name} must be an image's (height, width), not {reprlib.repr(value)}")
    height, width = (integer(f"each side of {name}", side, 0, longest) for side in sides[:2])
    return height, width


def is_iterable(value: Any) -> bool:
    """Whether a loop can go over it, told without starting one. A 0-d array only claims so."""
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, _TRUTH):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of the given words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
