import multiprocessing
import warnings

import pytest

from tiepoint.devices import compiling, registry


@pytest.fixture
def unprobed(monkeypatch):
    """The registry as a new process has it."""
    monkeypatch.delenv("TIEPOINT_DEVICE", raising=False)
    monkeypatch.setattr(registry, "_found", {})
    for remembered in (registry._named, registry._fastest):
        monkeypatch.setattr(registry, remembered.__name__, remembered.__wrapped__)


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """A list that grows whenever compiling is announced, with an empty cache in `tmp_path`."""
    announced = []
    monkeypatch.setenv("TIEPOINT_CACHE", str(tmp_path))
    monkeypatch.setattr(compiling, "listeners", [lambda: announced.append(1)])
    return announced


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setenv("TIEPOINT_THREADS", "3")


@pytest.fixture
def in_a_fork():
    """Calls a function in a forked child, where it must neither raise nor hang."""

    def call(function, *arguments):
        child = multiprocessing.get_context("fork").Process(target=function, args=arguments, daemon=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            child.start()
        child.join(60)
        assert child.exitcode == 0

    return call
