"""What a benchmark row is, and how it is checked and timed."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiepoint.devices.cpu.levels import REGISTER_BYTES

DATA = Path(os.environ.get("TIEPOINT_DATA") or Path(__file__).parents[2] / "shared" / "data")

Place = Callable[[Any], Any]
"""Puts a NumPy array where a call's inputs should be: on the GPU, or nowhere new."""


class SkippedError(Exception):
    """A row cannot run here; the message says what it lacks."""


def data_path(relative: str) -> Path:
    """A file or folder of the public data sets."""
    if not (DATA / relative).exists():
        raise SkippedError(f"needs {relative} in the folder that TIEPOINT_DATA names")
    return DATA / relative


@dataclass(frozen=True)
class Case:
    """One public call with its inputs made.

    Attributes:
        run: The call that is timed.
        check: Raises AssertionError unless the call's result is right.
        peer: The same work done by a CPU row's peer.
        units: How many of the row's units of work (pairs, say) one call does; times are for one.
    """

    run: Callable[[], Any]
    check: Callable[[Any], None]
    peer: Callable[[], Any] | None = None
    units: int = 1


@dataclass(frozen=True)
class Peer:
    """Another library's way to do a GPU row's work.

    Attributes:
        quoted_ms: Its time in an earlier run, on an H100 unless `name` says otherwise. It is shown only if
            the peer cannot be measured in this run.
        prepare: Makes the call to time.
        kind: The kind of device on which we are compared with it.
    """

    name: str
    quoted_ms: float | None = None
    prepare: Callable[[], Callable[[], Any]] | None = None
    kind: str = "cuda"


@dataclass(frozen=True)
class GpuRow:
    """A time in ms for CUDA to meet on an H100. OpenCL has a target too, unless CUDA uses `tensor_cores`.

    The target is for arrays that are `on_card`, or else for NumPy arrays in and out.
    """

    name: str
    work: str
    target_ms: float
    peers: Sequence[Peer]
    prepare: Callable[[str, Place], Case]
    tensor_cores: bool = False
    on_card: bool = True


@dataclass(frozen=True)
class CpuRow:
    """A speed-up to reach over a peer that has the same threads."""

    name: str
    work: str
    target_ratio: float
    peer: str
    prepare: Callable[[], Case]


@dataclass(frozen=True)
class Report:
    """Figures of another kind, such as quality or memory: lines of text for a device."""

    name: str
    work: str
    lines: Callable[[str], Iterator[str]]


Row = GpuRow | CpuRow | Report


def cpu_target(with_avx512: float, with_avx2: float) -> float:
    """The speed-up to reach with the instructions that this process uses."""
    return with_avx512 if REGISTER_BYTES == 64 else with_avx2


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def median_ms(*calls: Callable[[], Any], seconds: float = 0.5, turns: int = 5) -> list[float]:
    """Warm median wall times. The calls take turns, so that a change in the machine's load hits all."""
    times: list[list[float]] = [[] for _ in calls]
    for call in calls * 2:  # the first run compiles, the second records a graph
        call()
    for _ in range(turns):
        for call, record in zip(calls, times, strict=True):
            turn_ends = time.perf_counter() + seconds / turns
            while True:
                start = time.perf_counter()
                call()
                record.append((now := time.perf_counter()) - start)
                if now > turn_ends:
                    break
    return [1e3 * statistics.median(record) for record in times]


def checked_ms(case: Case, **timing: Any) -> tuple[float, float | None]:
    """Our time and the peer's, counted only if our result is right both cold and warm."""
    case.check(case.run())
    ours, *peer = (ms / case.units for ms in median_ms(*filter(None, (case.run, case.peer)), **timing))
    case.check(case.run())
    return ours, peer[0] if peer else None
