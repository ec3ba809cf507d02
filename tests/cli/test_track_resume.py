"""Whatever stops `tiepoint track`, nothing is lost, and the same command ends as an unbroken run does."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from benchmarks.speckle import as_bytes, motion, moved

SHAPE, COUNT = (110, 140), 8
# They move further than the search reaches, so a run must know where the points were.
FRAMES = [as_bytes(moved(SHAPE, motion(SHAPE, (2.6 * step, 0), (1 + 0.004 * step, 1)))) for step in range(9)]
FRAMES[3][:, :70] = 0  # some points are lost in the frame after which the runs are stopped
TRACK = ("track", "film", "--device", "cpu", "--maps", "none", "--step", "20", "--search", "4")
JOURNAL = Path("out/.tiepoint-unfinished/journal")
# The command, in a process that waits for ever after its third frame.
STALLING = """
import itertools, sys, time, tiepoint as tp, tiepoint.cli

def stalling(*arguments, real=tp.track_series, **options):
    yield from itertools.islice(real(*arguments, **options), 3)
    time.sleep(600)

tp.track_series = stalling
sys.exit(tiepoint.cli.main(sys.argv[1:]))
"""


@pytest.fixture
def track(run):
    Path("film").mkdir()
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(f"film/{number}.bmp")
    return lambda *options, to="out": run(*TRACK, *options, "-o", to)


@pytest.fixture
def signalled(track):
    """Runs the command, with signals as it comes to its fourth frame."""

    def run(*options, numbers=(signal.SIGTERM,)):
        def frames(*arguments, real=tp.track_series, **keywords):
            for done, tracks in enumerate(real(*arguments, **keywords)):
                if done == 3:
                    list(map(signal.raise_signal, numbers))
                yield tracks

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tp, "track_series", frames)
            return track(*options)

    return run


@contextmanager
def stalled(*options):
    """Another process is at work on the folder for this block, and is then killed."""
    command = [sys.executable, "-c", STALLING, *TRACK, *options, "-o", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("3.bmp") for line in process.stdout)
            yield
        finally:
            process.kill()


@contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def frames_of(result):
    return [int(line.partition(".")[0]) for line in result.out.splitlines() if "points solved" in line]


def check_resumes(track, *options, after):
    resumed, unbroken = track(*options), track(*options, to="unbroken")
    assert resumed.status == unbroken.status == 0 and frames_of(resumed) == list(range(after + 1, COUNT + 1))
    assert contents() == contents("unbroken") and not JOURNAL.parent.exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_the_results_so_far(track, signalled, name):
    def the_callers(*_):
        pytest.fail("the command left the signal to its caller")

    track("--scale", 2)
    with handled(number := getattr(signal, name), the_callers):
        result = signalled(numbers=[number])
        assert signal.getsignal(number) is the_callers
    assert result.status == 128 + number and "up to 3.bmp" in result.errors[-2]
    assert sorted(contents()) == ["frame_0001.csv", "frame_0002.csv", "frame_0003.csv", "tracks.npz"]
    with np.load("out/tracks.npz") as archive:
        assert archive["frames"].tolist() == ["1.bmp", "2.bmp", "3.bmp"] and np.isnan(archive["scale"])
    check_resumes(track, after=3)


def test_nohup_still_holds(signalled):
    with handled(signal.SIGHUP, signal.SIG_IGN):
        assert len(frames_of(signalled(numbers=[signal.SIGHUP]))) == COUNT


def test_more_signals_do_not_cut_the_archive_short(signalled, monkeypatch):
    monkeypatch.setattr(
        np, "save", lambda *given, save=np.save: signal.raise_signal(signal.SIGTERM) or save(*given)
    )
    assert signalled().status == 128 + signal.SIGTERM
    with np.load("out/tracks.npz") as archive:
        assert len(archive["frames"]) == 3


def test_a_terminal_that_has_hung_up_costs_no_results(track, monkeypatch):
    def say(line):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch:
        patch.setattr("tiepoint.cli.track.results.say", say)
        assert track().status == 1
    with np.load("out/tracks.npz") as archive:
        kept = len(archive["frames"])
    check_resumes(track, after=kept)


@pytest.mark.parametrize(
    "options",
    ["--refine peak", "--refine translation", "--refine quadratic", "--update 1", "--guess features"],
)
def test_every_kind_of_run_resumes_to_the_same_bytes(track, signalled, options):
    signalled(*options.split())
    check_resumes(track, *options.split(), after=3)


def test_the_pictures_are_resumed_too(track, signalled, monkeypatch):
    def draw(path, *values):
        Path(path).write_text(repr(values))

    for name in ("save_maps", "save_history"):
        monkeypatch.setattr(f"tiepoint.plot.figures.{name}", draw)
    signalled("--maps", "all")
    for name in ("frame_0001.csv", "frame_0002_strain.png"):  # as a user might, to make room
        Path("out", name).unlink()
    check_resumes(track, "--maps", "all", after=3)
    assert len(contents()) == 3 * COUNT + 2


def test_a_killed_run_keeps_out_a_second_and_spares_an_earlier_one(track):
    track("--scale", 2)
    earlier = contents()
    with stalled():
        second = track("--scale", 3)
        assert second.status == 2 and "another run is writing to out" in second.errors[0]
    assert contents() == earlier
    check_resumes(track, after=3)


def test_in_a_new_folder_the_tables_appear_at_once(track):
    with stalled():
        assert sorted(contents()) == ["frame_0001.csv", "frame_0002.csv", "frame_0003.csv"]
    check_resumes(track, after=3)


@pytest.mark.parametrize(("damage", "kept"), [("cut", 2), ("hole", 1), ("gone", 0)])
def test_only_whole_frames_of_the_journal_count(track, signalled, damage, kept):
    signalled()
    data = bytearray(JOURNAL.read_bytes())
    if damage == "hole":
        data[len(data) // 2] ^= 1
    JOURNAL.write_bytes(data[: {"cut": -9, "hole": None, "gone": 5}[damage]])
    check_resumes(track, after=kept)


@pytest.mark.parametrize("change", ["option", "frame"])
def test_a_changed_run_starts_afresh(track, signalled, change):
    signalled(*["--subset", 29] * (change == "option"))
    if change == "frame":
        shutil.copy("film/1.bmp", "film/2.bmp")
    check_resumes(track, after=0)


def test_a_run_that_fails_at_once_leaves_another_runs_journal(track, signalled):
    signalled()
    assert track("--guess", "wrong").status == 2
    check_resumes(track, after=3)


@pytest.mark.parametrize(("name", "kept"), [("frame_0005.csv", 4), ("tracks.npz", COUNT)])
def test_a_failed_write_names_its_file_and_loses_nothing(track, monkeypatch, name, kept):
    def replace(source, target, real=Path.replace):
        if target.name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(source, target)

    track("--scale", 2)
    earlier = contents()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        result = track()
    assert result.status == 2 and "cannot write" in result.errors[-1] and name in result.errors[-1]
    assert contents() == earlier
    check_resumes(track, after=kept)


def test_a_journal_that_outgrows_the_limit_on_files(track):
    resource = pytest.importorskip("resource")
    track(to="unbroken")  # which also compiles
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        result = track()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 2 and f"cannot write {JOURNAL}" in result.errors[-1]
    assert 0 < len(frames_of(result)) < COUNT
    check_resumes(track, after=len(frames_of(result)))
