"""Compiling missing kernels, several at once, in processes of their own.

Numba compiles one function at a time, and needs settings that a user's own Numba code must not get. So it
runs in other processes, each of which a thread here looks after. While a caller waits for one kernel, the
other processes take those that are likely to be asked for next.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tiepoint.devices import compiling
from tiepoint.devices.cpu import store
from tiepoint.devices.cpu.levels import CHECKS_BOUNDS, LEVEL
from tiepoint.devices.cpu.variant import IMPORTED_AT, Variant
from tiepoint.devices.threads import thread_count
from tiepoint.errors import DeviceError

# Each process takes 300 MB and a second to start, so guesses get only a few, and an idle one waits a little.
_MOST_PROCESSES, _MOST_FOR_GUESSES = 16, 6
_IDLE_SECONDS = 2.0


class _Process:
    """A compiler that takes a request on its input, and answers with object code or the text of an error."""

    def __init__(self) -> None:
        paths = (path for path in sys.path if isinstance(path, str) and Path(path).is_absolute())
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
            "PYTHONPATH": os.pathsep.join(paths),
            "PYTHONSAFEPATH": "",
            "_TIEPOINT_COMPILER": "1",
            "TIEPOINT_CPU_LEVEL": LEVEL.name,
            "TIEPOINT_CHECK_BOUNDS": str(int(CHECKS_BOUNDS)),
            "NUMBA_BOUNDSCHECK": str(int(CHECKS_BOUNDS)),
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tiepoint.devices.cpu.compiler"],
            cwd=Path(__file__).parents[3],  # so that it imports this very copy of tiepoint
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the caller
        )
        atexit.register(self._process.kill)

    def compile(self, variant: Variant) -> bytes | str:
        requests, answers, module = self._process.stdin, self._process.stdout, variant.function.__module__
        assert requests and answers
        place = module, sys.modules[module].__file__, variant.function.__name__
        pickle.dump((*place, variant.number, variant.name, IMPORTED_AT), requests)
        requests.flush()
        answer: bytes | str = pickle.load(answers)
        return answer

    def close(self) -> None:
        atexit.unregister(self._process.kill)
        with suppress(OSError), self._process:
            self._process.kill()


class _Pool:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._wanted: list[Variant] = []
        self._guesses: list[Variant] = []
        self._taken: set[Variant] = set()
        self._outcomes: dict[Variant, str | None] = {}
        self._threads = 0

    def compile(self, wanted: Sequence[Variant], guesses: Sequence[Variant]) -> None:
        processes = max(min(len(wanted), _MOST_PROCESSES), min(len(wanted) + len(guesses), _MOST_FOR_GUESSES))
        with self._changed:
            for variant in filter(self._outcomes.get, wanted):  # what failed before gets another try
                del self._outcomes[variant]
                self._taken.remove(variant)
            self._wanted += wanted
            self._guesses = list(guesses)
            try:
                while self._threads < min(processes, thread_count()):
                    threading.Thread(target=self._serve, name="tiepoint-compile", daemon=True).start()
                    self._threads += 1
                self._changed.notify_all()
                self._changed.wait_for(lambda: all(variant in self._outcomes for variant in wanted))
            finally:
                for variant in wanted:
                    self._wanted.remove(variant)
            for variant in wanted:
                if failure := self._outcomes[variant]:
                    raise DeviceError(f"cannot compile the CPU kernel {variant.function.__name__}: {failure}")

    def _next(self) -> Variant | None:
        """Nothing is started on a guess unless someone is waiting anyway."""
        waiting = any(variant not in self._outcomes for variant in self._wanted)
        return next(
            (one for one in (*self._wanted, *self._guesses) if waiting and one not in self._taken), None
        )

    def _serve(self) -> None:
        process = None
        while True:
            with self._changed:
                if not (variant := self._changed.wait_for(self._next, _IDLE_SECONDS)):
                    self._threads -= 1
                    break
                self._taken.add(variant)
            answer: bytes | str
            try:
                process = process or _Process()
                if isinstance(answer := process.compile(variant), bytes):
                    store.keep(variant, answer)
            except Exception as error:
                answer = f"{sys.executable!r} did not answer ({error!r}); run 'tiepoint compile' where it can"
                if process:
                    process.close()
                process = None
            with self._changed:
                self._outcomes[variant] = None if isinstance(answer, bytes) else answer
                self._changed.notify_all()
        if process:
            process.close()


_pool = _Pool()


def compile_missing(wanted: Iterable[Variant], guesses: Iterable[Variant] = ()) -> int:
    """Put the wanted kernels in the store, and perhaps some guesses. Returns how many wanted were missing."""
    missing = [variant for variant in wanted if store.find(variant) is None]
    if missing:
        compiling.announce()
        _pool.compile(missing, [variant for variant in guesses if store.find(variant) is None])
    return len(missing)


def _start_afresh() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
