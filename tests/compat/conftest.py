"""OpenCV's calls have no device argument, so the environment names it."""

import pytest


@pytest.fixture
def on_cpu(monkeypatch):
    """For tests of arguments and conventions, which are the same on every device."""
    monkeypatch.setenv("TIEPOINT_DEVICE", "cpu")


@pytest.fixture
def on_device(device, on_cpu, monkeypatch):
    """Each device under test. It asks for `on_cpu` so as to come after it."""
    monkeypatch.setenv("TIEPOINT_DEVICE", device)
