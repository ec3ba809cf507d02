from concurrent.futures import ThreadPoolExecutor

import pytest

import tiepoint as tp
from tiepoint.devices.threads import limited, thread_count

pytestmark = pytest.mark.usefixtures("three_threads")


def test_a_limit_holds_for_one_call_on_one_thread():
    with ThreadPoolExecutor(1) as other:
        assert limited(2, lambda: (thread_count(), other.submit(thread_count).result())) == (2, 3)
    assert thread_count() == 3


@pytest.mark.parametrize("setting", ["0", "-1", "2.5", "many", "100000"])
def test_a_bad_thread_count(monkeypatch, setting):
    monkeypatch.setenv("TIEPOINT_THREADS", setting)
    with pytest.raises(tp.InputError, match=f"TIEPOINT_THREADS.*{setting}"):
        thread_count()
