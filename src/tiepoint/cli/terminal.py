"""What commands show. Results go to standard output, and everything else to standard error."""

import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from tiepoint.devices import compiling


def say(line: str) -> None:
    """Print a result."""
    _write(sys.stdout, line)


def note(line: str) -> None:
    """Print a remark or an error."""
    _write(sys.stderr, line)


def _write(stream: TextIO, line: str) -> None:
    # A file's name may hold what the terminal's encoding does not.
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def compile_notice() -> Iterator[None]:
    """Explain the wait, once, if the block compiles kernels."""
    first = threading.Lock()  # kernels compile on the pool's threads too

    def tell() -> None:
        if first.acquire(blocking=False):
            note("Compiling for this machine. Later runs will reuse the result.")

    compiling.listeners.append(tell)
    try:
        yield
    finally:
        compiling.listeners.remove(tell)


@contextmanager
def progress(steps: int | None) -> Iterator[Callable[[str], None]]:
    """Show a bar if there is a terminal. Yields a function to call with each step's name as it starts."""
    if not sys.stderr.isatty():
        yield lambda name: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn(),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True, soft_wrap=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task, done = bar.add_task("", total=steps), itertools.count()
        yield lambda name: bar.update(task, description=name, completed=next(done))
