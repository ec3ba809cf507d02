import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tiepoint.devices.cpu import job, system
from tiepoint.devices.cpu.jit import f32, f64, i64, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, Out1
from tiepoint.devices.cpu.team import in_parallel

LOOKS = 20_000_000  # many seconds

pytestmark = pytest.mark.usefixtures("three_threads")


@parallel_kernel
def mark(
    first: int, stop: int, marks: Out1[f64], starts: Out1[np.bool_], step: f32, nested: tuple[int, In1[i64]]
):
    starts[first] = True
    for index in range(first, stop):
        marks[index] += step * nested[0] + nested[1][index]


def marked(count, grain=1):
    marks, starts = np.zeros(count), np.zeros(count + 1, bool)
    in_parallel(mark, count, marks, starts, np.float32(0.5), (4, np.arange(count)), grain=grain)
    np.testing.assert_array_equal(marks, 2 + np.arange(count))
    return np.flatnonzero(starts)


@parallel_kernel
def meet(first: int, stop: int, counters: Out1[i64], threads: int, failing: int):
    """Counts arrivals, parts that saw so many threads at once, and parts that ended."""
    system.add(counters, 0, 1)
    for _ in range(LOOKS):
        if system.peek(counters, 0) >= threads:
            system.add(counters, 1, 1)
            break
        job.yield_core()
    if first == failing:
        raise KeyError("planted")
    for _ in range(300):
        job.yield_core()
    system.add(counters, 2, 1)


def all_meet(threads):
    counters = np.zeros(3, np.int64)
    in_parallel(meet, threads, counters, threads, -1)
    assert counters.tolist() == [threads] * 3


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(("count", "grain"), [(0, 1), (1, 8), (100, 1), (1001, 16)])
def test_parts_cover_the_range_once(monkeypatch, threads, count, grain):
    monkeypatch.setenv("TIEPOINT_THREADS", str(threads))
    starts = marked(count, grain)
    assert not (starts % grain).any()
    assert (len(starts) > 1) == (threads > 1 and count > grain)


def test_every_thread_comes_also_after_sleeping(monkeypatch):
    for threads in (2, 9, 9, 4):
        monkeypatch.setenv("TIEPOINT_THREADS", str(threads))
        all_meet(threads)
        time.sleep(0.1)


@pytest.mark.parametrize("failing", range(3))
def test_an_error_arrives_after_every_thread_has_stopped(failing):
    counters = np.zeros(3, np.int64)
    with pytest.raises(KeyError, match="planted"):
        in_parallel(meet, 3, counters, 3, failing)
    assert counters[2] == 2
    all_meet(3)


def test_calls_may_come_from_many_threads():
    with ThreadPoolExecutor(6) as callers:
        list(callers.map(marked, range(1500)))


def test_a_forked_child_gets_threads_of_its_own(in_a_fork):
    all_meet(3)
    in_a_fork(all_meet, 3)


def test_python_ends_cleanly_while_workers_are_awake():
    script = "import numpy, tiepoint; tiepoint.FAST().extract(numpy.zeros((999, 999), 'u1'), device='cpu')"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
