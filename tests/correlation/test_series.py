from collections import deque

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

import tiepoint as tp
from benchmarks.memory import host_peak
from benchmarks.speckle import as_bytes, displacement, motion, moved, speckle

SHAPE = (130, 170)
POINTS = tp.grid((100, 110), 20) + np.array([8.25, 15.5])
MOTIONS = [motion(SHAPE, (6.3 * step, 0.7 * step), (1 + 0.004 * step, 1), step) for step in range(8)]
FRAMES = [as_bytes(moved(SHAPE, matrix)) for matrix in MOTIONS]


@pytest.mark.parametrize("update", [None, 1])
def test_a_fixed_and_an_updated_reference_follow_the_motion_far_beyond_the_search(device, update):
    results = list(tp.track_series(FRAMES, POINTS, update=update, device=device))
    for matrix, tracks in zip(MOTIONS[1:], results, strict=True):
        assert_allclose(tracks.displacement, displacement(matrix, POINTS), atol=0.01)
        assert np.abs(tracks.gradient - (matrix[:2, :2] - np.eye(2))).max() < 1e-3


def test_an_update_outlasts_a_pattern_that_changes(device):
    angles = np.linspace(0, np.pi / 2, 9)
    frames = [np.cos(angle) * speckle(SHAPE) + np.sin(angle) * speckle(SHAPE, seed=1) for angle in angles]
    *_, fixed = tp.track_series(frames, POINTS[:4], device=device)
    *_, updated = tp.track_series(frames, POINTS[:4], update=0.95, device=device)
    assert not fixed.ok.any() and np.abs(updated.displacement).max() < 1


def test_the_mask_moves_with_an_updated_reference(device):
    frames, random = [np.roll(FRAMES[0], 7 * step, 1) for step in range(4)], np.random.default_rng(0)
    for step, frame in enumerate(frames):
        frame[:, 57 + 7 * step :] = random.integers(0, 256, frame[:, 57 + 7 * step :].shape)
    mask = np.indices(SHAPE)[1] < 56
    *_, last = tp.track_series(frames, [[52, 60], [30, 60], [80, 60]], mask=mask, update=1, device=device)
    assert_allclose(last.displacement[:2], [[21, 0]] * 2, atol=0.02)
    assert last.status[2] == tp.Status.MASKED


def test_points_return_after_a_blank_frame_from_a_reused_buffer(device):
    def camera(buffer):
        for frame in (*FRAMES[:2], 0, FRAMES[2]):
            buffer[:] = frame
            yield buffer

    _, blank, last = tp.track_series(camera(np.empty(SHAPE, np.uint8)), POINTS, device=device)
    assert not blank.ok.any()
    assert_allclose(last.displacement, displacement(MOTIONS[2], POINTS), atol=0.01)


@pytest.mark.parametrize(
    ("bad", "message"), [("no.png", "no.png"), (FRAMES[0][1:], "frame 2 has"), ({}, "frame 2")]
)
def test_a_bad_frame_raises_after_the_results_before_it(tmp_path, bad, message):
    Image.fromarray(FRAMES[1]).save(tmp_path / "good.png")
    results = tp.track_series([FRAMES[0], tmp_path / "good.png", bad, FRAMES[2]], POINTS, device="cpu")
    assert next(results).ok.all()
    with pytest.raises(tp.InputError, match=message):
        next(results)


def test_every_frame_of_a_stack_or_folder_is_tracked(tmp_path):
    (folder := tmp_path / "later").mkdir()
    tifffile.imwrite(stack := tmp_path / "stack.tif", FRAMES[:5])
    for number in (5, 6):
        Image.fromarray(FRAMES[number]).save(folder / f"{number + 4}.png")
    for frames, count in ((stack, 5), ([stack, str(folder), FRAMES[7]], 8)):
        found = [tracks.displacement for tracks in tp.track_series(frames, POINTS, device="cpu")]
        assert_allclose(found, [displacement(matrix, POINTS) for matrix in MOTIONS[1:count]], atol=0.01)


def test_a_stack_of_several_channels_needs_a_choice(tmp_path):
    pages = np.array([(FRAMES[0], frame) for frame in FRAMES[:2]])
    tifffile.imwrite(stack := tmp_path / "stack.tif", pages, imagej=True, metadata={"axes": "TCYX"})
    (tracks,) = tp.track_series(stack, POINTS, channel=1, device="cpu")
    assert_allclose(tracks.displacement, displacement(MOTIONS[1], POINTS), atol=0.01)
    for frames, channel in ((stack, None), (FRAMES, 1)):
        with pytest.raises(tp.InputError, match="channel"):
            tp.track_series(frames, POINTS, channel=channel, device="cpu")


def test_memory_does_not_grow_with_the_series():
    def peak(count):
        frames = (FRAMES[0].copy() for _ in range(count))
        return host_peak(lambda: deque(tp.track_series(frames, POINTS[:2], device="cpu"), maxlen=1))

    list(tp.track_series(FRAMES[:2], POINTS, device="cpu"))
    assert peak(100) < peak(10) + 20 * FRAMES[0].nbytes
