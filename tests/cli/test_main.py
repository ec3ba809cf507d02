import sys

import pytest

import tiepoint as tp
from tiepoint.cli import terminal
from tiepoint.devices import compiling, registry


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("", "devices"),
        ("--version", tp.__version__),
        ("match -h", "homography"),
        ("features --help", "RootSIFT"),
    ],
)
def test_help_and_version(run, arguments, text):
    done = run(*arguments.split())
    assert done.status == 0 and text in done.out


def test_devices_lists_those_that_work(run):
    working, lines = tp.available_devices(), run("devices").out.splitlines()
    for device, line in zip(working, lines[: len(working)], strict=True):
        assert line.split()[0] == str(device) and device.name in line
        assert ("(bit-exact)" in line) == device.bit_exact


def test_devices_says_what_is_missing_or_inexact(run, monkeypatch):
    monkeypatch.setattr(registry, "available_devices", lambda: [tp.Device("opencl", 0, "Old GPU", False)])
    monkeypatch.setattr(registry, "missing_devices", lambda: {"cuda": "install the extra [cuda13]"})
    inexact, missing, *_ = run("devices").out.splitlines()
    assert "not bit-exact" in inexact and missing.endswith("missing: install the extra [cuda13]")


def test_a_missing_device_is_status_1(run):
    done = run("match", "a.png", "b.png", "-o", "out", "--device", "cuda:99")
    assert done.status == 1 and len(done.errors) == 1 and "cuda:99" in done.errors[0]


def test_an_unexpected_error_is_one_line_too(run, monkeypatch):
    def fail():
        raise RuntimeError("the driver\nfell over")

    monkeypatch.setattr(registry, "available_devices", fail)
    done = run("devices")
    assert (done.status, done.errors) == (1, ["tiepoint: RuntimeError: the driver fell over"])


def test_compiling_is_announced_once(capsys):
    with terminal.compile_notice():
        compiling.announce()
        compiling.announce()
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_terminal_gets_progress_and_a_pipe_still_gets_the_results(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    done = run("features", ".", "-o", "out")
    assert "2/3" in "".join(done.errors) and done.out.count(".npz") == 3
