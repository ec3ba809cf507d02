"""How many threads to use. `cpu.team` has the threads themselves."""

import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePath
from typing import Any, TypeVar

from tiepoint.devices.sizes import ceil_div
from tiepoint.errors import InputError

T = TypeVar("T")

MAX_THREADS = 1024


class _Own(threading.local):
    threads = 0


_own = _Own()


def limited(threads: int, function: Callable[..., T], *args: Any) -> T:
    """Call a function as if there were only so many threads, since the others have work of their own."""
    before, _own.threads = _own.threads, threads
    try:
        return function(*args)
    finally:
        _own.threads = before


@cache
def quota_cores(root: Path = Path("/")) -> int:
    """The cores' worth of time that Linux's control groups allow. More threads would only be paused."""
    limits, mount = [MAX_THREADS], root / "sys/fs/cgroup"
    for _, controllers, path in (line.split(":", 2) for line in _words(root / "proc/self/cgroup", "\n")):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Every group above ours limits us too. In a container, only the top one may be visible.
        for group in (PurePath(path), *PurePath(path).parents):
            folder = mount / controllers / str(group).lstrip("/")
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            numbers = [int(word) for name in files for word in _words(folder / name) if word.isdecimal()]
            if len(numbers) == 2:
                limits.append(ceil_div(*numbers))
    return min(limits)


def _words(file: Path, separator: str | None = None) -> list[str]:
    try:
        return [word for word in os.fsdecode(file.read_bytes()).split(separator) if word]
    except OSError:
        return []


def thread_count() -> int:
    """``TIEPOINT_THREADS``, or else the number of cores that this process may use, unless `limited`."""
    if _own.threads:
        return _own.threads
    setting = os.environ.get("TIEPOINT_THREADS", "").strip()
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, quota_cores())
    if not setting.isdecimal() or not 1 <= int(setting) <= MAX_THREADS:
        raise InputError(f"TIEPOINT_THREADS must be a whole number from 1 to {MAX_THREADS}, not {setting!r}")
    return int(setting)
