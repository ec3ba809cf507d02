import weakref

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.devices import plans
from tiepoint.devices.call import Call
from tiepoint.devices.plans import Plan, Workspace, aligned_empty, cached_bytes, checkout


@pytest.fixture(autouse=True)
def empty_cache():
    tp.release_memory()
    yield
    tp.release_memory()


def use(key, nbytes=1):
    """A weak reference to the plan for `key`, which is alive as long as the cache keeps it."""
    with checkout(key, Workspace) as plan:
        plan.array("scratch", nbytes, np.uint8)
    return weakref.ref(plan)


def test_a_plan_is_reused_for_its_key_but_never_shared():
    first = use("a")()
    assert use("b")() is not first
    with checkout("a", Workspace) as lent, checkout("a", Workspace) as another:
        assert lent is first and another is not first


def test_the_count_is_bounded_and_the_longest_unused_goes_first():
    kept = [use(key) for key in range(plans.MAX_CACHED_PLANS)]
    use(0)
    use("one more")
    assert [key for key, plan in enumerate(kept) if plan() is None] == [1]


def test_the_bytes_are_bounded_but_for_the_last_plan(monkeypatch):
    monkeypatch.setattr(plans, "MAX_CACHED_BYTES", 1000)
    for key in range(10):
        use(key, 300)
    assert cached_bytes() == 900
    large = use("large", 5000)
    assert cached_bytes() == 5000
    tp.release_memory()
    assert cached_bytes() == 0 and large() is None


def test_a_plan_that_saw_an_error_is_dropped():
    with pytest.raises(KeyError), checkout("a", Workspace) as broken:
        raise KeyError
    assert use("a")() is not broken


def test_a_workspace_grows_and_counts_its_memory():
    space = Workspace()
    large = space.array("a", (10, 10), np.float32)
    assert np.shares_memory(large, space.array("a", 7, np.int16))
    other = space.array("b", 3, np.uint8)
    assert not np.shares_memory(large, other)
    assert space.array("a", 200, np.float32).ctypes.data % 64 == other.ctypes.data % 64 == 0
    assert space.nbytes == 803


def test_too_much_memory_says_how_much(device):
    gpu = Call(device).gpu
    with pytest.raises(tp.DeviceError, match="needs 1,000,000,000,000 MB"):
        Plan().reserve(gpu, 10**18) if gpu else aligned_empty(10**18, np.uint8)
