import multiprocessing
import warnings

import pytest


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
