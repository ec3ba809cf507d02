"""Stopping a run in good order, whether Ctrl-C, ``kill`` or a closed terminal asks for it."""

import signal
import threading
from collections.abc import Iterable, Iterator
from types import FrameType, TracebackType
from typing import Any, Self, TypeVar

import typer

T = TypeVar("T")

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
# A shell reports a signal as this plus its number.
_SIGNAL_STATUS = 128


class Signals:
    """A ``with`` block that a signal stops only within `interruptible`, so that no write is cut short.

    The command then exits with the signal's status. A second Ctrl-C stops it anywhere. The other signals do
    not, since shells and schedulers often send them twice.
    """

    def __init__(self) -> None:
        self._before: dict[int, Any] = {}
        self._received, self._waiting = 0, False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as nohup leaves SIGHUP
                    self._before[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        # A terminal that has hung up takes no more text.
        if self._received and (error is None or isinstance(error, KeyboardInterrupt | OSError)):
            raise typer.Exit(_SIGNAL_STATUS + self._received)

    def interruptible(self, items: Iterable[T]) -> Iterator[T]:
        """The items, until a signal raises KeyboardInterrupt in place of the next."""
        rest = iter(items)
        while True:
            try:
                self._waiting = True
                if self._received:
                    raise KeyboardInterrupt
                item = next(rest)
            except StopIteration:
                return
            finally:
                self._waiting = False
            yield item

    def _receive(self, number: int, _: FrameType | None) -> None:
        again, self._received = bool(self._received), self._received or number
        if number == signal.SIGINT if again else self._waiting:
            raise KeyboardInterrupt
