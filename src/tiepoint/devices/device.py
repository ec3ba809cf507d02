"""What every device has in common."""

from dataclasses import dataclass
from typing import Any, NamedTuple

Array = Any
"""A NumPy array, or a CuPy array or torch tensor where the caller gave one."""


@dataclass(frozen=True)
class Device:
    """A place where tiepoint can compute. ``str(device)`` is a valid ``device=``.

    Attributes:
        kind: "cpu", "cuda" or "opencl".
        index: Its number among the devices of that kind.
        name: What its maker calls it.
        bit_exact: Whether it rounds division and square roots correctly, and so gives the CPU's features
            bit for bit.
    """

    kind: str
    index: int
    name: str
    bit_exact: bool = True

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"{self.kind}:{self.index}"


DeviceLike = str | Device


class Found(NamedTuple):
    """A device that its driver lists.

    Attributes:
        problem: Why it cannot be used and what to do about it, or "".
        discrete: Whether it is a GPU that is likely to beat the CPU, as one with memory of its own is.
    """

    device: Device
    problem: str = ""
    discrete: bool = False
