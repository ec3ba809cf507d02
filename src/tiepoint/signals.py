"""Keeping a program's signal handlers from the libraries that take them as they start."""

import ctypes
import os
import signal
from collections.abc import Container, Iterator
from contextlib import contextmanager

_SIGACTION_BYTES = 512  # more than any system's `struct sigaction`, which we only hand back


@contextmanager
def handlers_kept(but: Container[int] = ()) -> Iterator[None]:
    """Put back the handlers that C code replaces in the block, except those of some signals.

    Python's `signal` can neither see such a handler, nor set one outside the main thread.
    """
    if os.name != "posix":
        yield
        return
    sigaction = ctypes.CDLL(None).sigaction
    kept = {
        number: (signal.getsignal(number), ctypes.create_string_buffer(_SIGACTION_BYTES))
        for number in signal.valid_signals()
        if number not in but
    }
    for number, (_, action) in kept.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, (handler, action) in kept.items():
            if signal.getsignal(number) == handler:  # or else the main thread has set another meanwhile
                sigaction(number, action, None)
