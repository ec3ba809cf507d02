"""Checks of options. Each returns the value as a plain Python type or raises InputError."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from tiepoint.errors import InputError

# Made once: a union of types costs more than the rest of a check.
_WHOLE: Any = int | np.integer
_REAL: Any = float | np.floating | _WHOLE
_TRUTH: Any = bool | np.bool_


def _span(low: float | None, high: float | None, above: bool = False) -> str:
    bounds = [] if low is None else [f"above {low:,}" if above else f"at least {low:,}"]
    bounds += [] if high is None else [f"at most {high:,}"]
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
    real = isinstance(value, _REAL) and not isinstance(value, bool)
    if (
        not real
        or not -math.inf < value < math.inf
        or (low is not None and (value <= low if above else value < low))
        or (high is not None and value > high)
    ):
        raise InputError(f"{name} must be a finite number{_span(low, high, above)}, not {value!r}")
    return float(value)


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
