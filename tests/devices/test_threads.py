import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiepoint as tp
from tiepoint.devices.threads import in_threads, limited, thread_count

pytestmark = pytest.mark.usefixtures("three_threads")


def meet(threads):
    """Returns only if that many threads work at once."""
    barrier = threading.Barrier(threads, timeout=30)
    in_threads(lambda start, stop: barrier.wait(), threads)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(("count", "grain"), [(0, 1), (1, 8), (100, 1), (1001, 16)])
def test_parts_cover_the_range_in_order(monkeypatch, threads, count, grain):
    monkeypatch.setenv("TIEPOINT_THREADS", str(threads))
    parts = in_threads(range, count, grain=grain)
    assert [index for part in parts for index in part] == list(range(count))
    assert all(part.start % grain == 0 for part in parts)


@pytest.mark.parametrize("threads", [1, 5])
def test_as_many_threads_work_as_were_asked_for(monkeypatch, threads):
    monkeypatch.setenv("TIEPOINT_THREADS", str(threads))
    meet(threads)
    assert len(set(in_threads(lambda *_: time.sleep(0.002) or threading.get_ident(), 100))) <= threads


def test_a_limit_holds_for_one_call_on_one_thread():
    with ThreadPoolExecutor(1) as other:
        assert limited(2, lambda: (thread_count(), other.submit(thread_count).result())) == (2, 3)
    assert thread_count() == 3


@pytest.mark.parametrize("setting", ["0", "-1", "2.5", "many", "100000"])
def test_a_bad_thread_count(monkeypatch, setting):
    monkeypatch.setenv("TIEPOINT_THREADS", setting)
    with pytest.raises(tp.InputError, match=f"TIEPOINT_THREADS.*{setting}"):
        thread_count()


@pytest.mark.parametrize("on_the_caller", [True, False])
def test_an_error_arrives_after_every_thread_has_stopped(on_the_caller):
    barrier, caller, finished = threading.Barrier(3, timeout=30), threading.get_ident(), []

    def work(start, stop):
        barrier.wait()
        if (threading.get_ident() == caller) == on_the_caller:
            raise KeyError
        time.sleep(0.05)
        finished.append(start)

    with pytest.raises(KeyError):
        in_threads(work, 3)
    assert len(finished) == (2 if on_the_caller else 1)


def test_calls_may_nest_and_come_from_many_threads():
    def total(count):
        return sum(in_threads(lambda start, stop: sum(map(len, in_threads(range, stop - start))), count))

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(total, range(60))) == list(range(60))


def test_a_forked_child_gets_threads_of_its_own(in_a_fork):
    meet(3)
    in_a_fork(meet, 3)
