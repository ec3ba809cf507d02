"""Tells whoever asks that kernels are being compiled, which is slow and happens once."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []


def announce() -> None:
    """Called before a kernel is compiled because no cache has it."""
    for listener in listeners:
        listener()
