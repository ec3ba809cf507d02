"""What tracking keeps between calls and frames, and how often it waits for a GPU."""

from collections import Counter

import numpy as np
import pytest

import tiepoint as tp
from benchmarks.speckle import as_bytes, motion, moved, photographed, speckle
from results import assert_same
from tiepoint.devices.call import Call

SHAPE = (100, 120)
MOTION = motion(SHAPE, (2.3, -1.6), (1.01, 0.995), 0.5)
REFERENCE, DEFORMED = as_bytes(speckle(SHAPE)), as_bytes(moved(SHAPE, MOTION))
POINTS = tp.grid((80, 100), 20) + 10.3


@pytest.fixture
def traffic(gpu_device, monkeypatch):
    """Counts the uploads, downloads and waits of the device's queues."""
    counts, kind = Counter(), type(Call(gpu_device).queue())

    def counted(name):
        method = getattr(kind, name)

        def wrapper(queue, *arguments):
            # A second wait in a row has nothing to wait for.
            counts[name] += name != "wait" or counts["busy"]
            counts["busy"] = int(name != "wait")
            return method(queue, *arguments)

        monkeypatch.setattr(kind, name, wrapper)

    for name in ("write", "download", "launch", "_play", "wait"):
        counted(name)
    return counts


@pytest.mark.parametrize("refine", ["peak", "affine"])
def test_a_warm_call_is_its_inputs_one_recording_and_one_wait(gpu_device, traffic, refine):
    pair = photographed(REFERENCE), photographed(DEFORMED, seed=1)
    for _ in range(3):
        traffic.clear()
        assert tp.track(*pair, POINTS, refine=refine, device=gpu_device).ok.all()
    assert +traffic == {"write": 3, "_play": 1, "download": 1, "wait": 1}


def test_a_later_frame_of_a_series_uploads_only_its_pixels(gpu_device, traffic):
    for tracks in tp.track_series([REFERENCE, *[DEFORMED] * 4], POINTS, update=0.9, device=gpu_device):
        assert tracks.ok.all()
        last = +traffic
        traffic.clear()
    assert last == {"write": 1, "_play": 1, "download": 1, "wait": 1}


def test_frames_on_a_card_are_reviewed_as_those_on_the_host(cupy):
    shape, points = (150, 180), tp.grid((110, 140), 14) + 20
    frames = [as_bytes(moved(shape, motion(shape, degrees=degrees))) for degrees in (0, 70, 71)]
    found = tp.track_series(map(cupy.asarray, frames), points)
    for tracks, expected in zip(found, tp.track_series(frames, points, device="cuda"), strict=True):
        assert isinstance(tracks.sigma, cupy.ndarray) and expected.ok.mean() > 0.8
        assert_same(tracks, expected)


def test_calls_that_share_a_plan_give_what_each_gives_alone(device):
    holed, mask = DEFORMED.astype(np.float32), np.indices(SHAPE)[1] != 60
    holed[20, 20] = np.nan
    calls = [
        (REFERENCE, DEFORMED, POINTS, {}),
        (DEFORMED, REFERENCE, POINTS[::-1], {}),
        (REFERENCE, DEFORMED, POINTS, {"guess": [30, 0]}),
        (REFERENCE, DEFORMED, POINTS, {"mask": mask}),
        (REFERENCE, DEFORMED, POINTS, {"mask": mask | True}),
        (REFERENCE, holed, POINTS, {}),
        (REFERENCE, holed, POINTS[::-1], {}),
        (REFERENCE, DEFORMED, POINTS[:5], {}),
    ]
    alone = []
    for *arrays, options in calls:
        tp.release_memory()
        alone.append(tp.track(*arrays, **options, device=device))
    for number in [*range(len(calls) - 1)] * 2 + [7, 7, 0]:
        *arrays, options = calls[number]
        assert_same(tp.track(*arrays, **options, device=device), alone[number])


@pytest.mark.parametrize("update", [None, 1])
def test_changing_a_frames_tracks_changes_no_later_frame(device, update):
    frames = [REFERENCE, DEFORMED, REFERENCE, DEFORMED]
    expected = list(tp.track_series(frames, POINTS, update=update, device=device))
    for tracks, same in zip(
        tp.track_series(frames, POINTS, update=update, device=device), expected, strict=True
    ):
        assert_same(tracks, same)
        for column in vars(tracks).values():
            column[:] = 3
