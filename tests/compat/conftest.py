import pytest


@pytest.fixture
def on_device(device, monkeypatch):
    """OpenCV's calls have no device argument, so the environment names each device under test."""
    monkeypatch.setenv("TIEPOINT_DEVICE", device)
