"""`PointTracker` on videos whose motion is known."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import tiepoint as tp
from results import assert_same
from support import counted_transfers, texture

SCENE = texture(300, 380)
PAN = [SCENE[3 * n :, 7 * n :][:131, :157] for n in range(8)]


def steps(frames, device, **options):
    return list(map(tp.PointTracker(device=device, **options).step, frames))


def test_points_keep_their_ids_and_empty_ground_is_refilled(device):
    first, *later = steps(PAN, device)
    assert_same(first.xy, tp.Corners().extract(PAN[0], device="cpu").xy)
    assert first.ids.tolist() == list(range(len(first)))
    births, before = {name: (0, xy) for name, xy in zip(first.ids, first.xy, strict=True)}, first
    for frame, points in enumerate(later, 1):
        new = points.age == 0
        assert points.ids[new].tolist() == list(range(len(births), len(births) + new.sum()))
        births |= {name: (frame, xy) for name, xy in zip(points.ids[new], points.xy[new], strict=True)}
        born, origins = map(np.array, zip(*(births[name] for name in points.ids), strict=True))
        np.testing.assert_array_equal(points.age, frame - born)
        np.testing.assert_allclose(points.xy, origins - points.age[:, None] * (7, 3), atol=0.05)
        assert_same(points.previous_xy[~new], before.xy[np.isin(before.ids, points.ids)])
        assert np.isnan(points.previous_xy[new]).all()
        assert (~new).sum() >= 0.97 * (before.xy > (7, 3)).all(axis=1).sum()
        assert pdist(points.xy).min() > 7.9
        before = points
    assert KDTree(before.xy).query(np.mgrid[10:150:5, 10:125:5].reshape(2, -1).T)[0].max() < 13


@pytest.mark.parametrize(("motion", "noise"), [(0.37, 0), (1, 4)])
def test_errors_do_not_add_up_along_a_video(motion, noise):
    random, spectrum = np.random.default_rng(0), np.fft.fft2(texture(131, 157))
    shifts = motion * np.arange(61)[:, None] * (1, -0.5)
    video = [
        np.fft.ifft2(ndimage.fourier_shift(spectrum, shift[::-1])).real
        + random.normal(0, noise, spectrum.shape)
        for shift in (np.rint(shifts) if noise else shifts)
    ]
    first, *_, last = steps(video, "cpu", value_range=(0, 255))
    lasting = last.age == 60
    assert lasting.sum() > 50
    assert (
        np.median(np.linalg.norm(last.xy[lasting] - first.xy[last.ids[lasting]] - shifts[-1], axis=1)) < 0.1
    )


def test_the_count_is_held_at_max_points(device):
    assert [len(points) for points in steps(PAN[:4], device, max_points=30)] == [30] * 4


def test_the_younger_of_points_that_crowd_is_dropped(device):
    tracker, y, x = tp.PointTracker(device=device), *np.indices((131, 157))
    for scale in 1.04 ** np.arange(22):
        points = tracker.step(
            ndimage.map_coordinates(SCENE, [150 + (y - 65) * scale, 190 + (x - 78) * scale], order=1)
        )
    assert 4 <= pdist(points.xy).min() < 4.5
    assert points.age.max() == 21


def test_a_mask_drops_points_and_keeps_new_ones_away(device):
    tracker, mask = tp.PointTracker(device=device), np.indices(PAN[0].shape)[1] > 80
    tracker.step(PAN[0])
    points = tracker.step(PAN[1], mask)
    assert points.xy[:, 0].min() >= 80.5
    assert (points.age == 1).sum() > 50
    points = tracker.step(np.where(mask, PAN[2], np.nan), mask)
    assert (points.age == 2).sum() > 30
    assert tracker.step(PAN[3]).xy[:, 0].min() < 10


@pytest.mark.parametrize("between", ["cut", "size", "blank", "tiny", "empty", "reset"])
def test_after_a_break_every_point_is_new(device, between):
    tracker = tp.PointTracker(device=device)
    last = [tracker.step(frame) for frame in PAN[:2]][-1]
    frame = {"cut": texture(131, 157, 1), "size": PAN[2][:100]}.get(between, PAN[2])
    if between == "reset":
        tracker.reset()
    elif frame is PAN[2]:
        assert (
            len(tracker.step({"blank": frame * 0, "tiny": frame[:2, :1], "empty": frame[:0]}[between])) == 0
        )
    points = tracker.step(frame)
    assert_same(points.xy, tp.Corners().extract(frame, device="cpu").xy)
    assert points.ids[0] == last.ids[-1] + 1
    assert (tracker.step(frame).age == 1).all()


def test_a_refused_frame_loses_nothing(device):
    tracker = tp.PointTracker(device=device)
    tracker.step(PAN[0])
    for bad in (PAN[1] * np.nan, PAN[1][:50] * np.nan, PAN[1][0]):
        with pytest.raises(tp.InputError, match=r"NaN|frame must have the shape"):
            tracker.step(bad)
    assert_same(tracker.step(PAN[1]), steps(PAN[:2], "cpu")[1])


def test_every_device_gives_the_same_bits(gpu_device):
    turning = [ndimage.rotate(SCENE, 4 * n, reshape=False, order=1)[40:243, 60:321] for n in range(9)]
    turning[6:] = np.dstack([turning[6]] * 3), turning[7] * np.uint16(16), turning[8] / 255
    for found, expected in zip(
        steps(turning, gpu_device, min_distance=5), steps(turning, "cpu", min_distance=5), strict=True
    ):
        assert_same(found, expected)
    assert expected.age.max() == 8


def test_a_pickled_tracker_goes_on_and_results_are_the_callers(device):
    tracker, buffer = pickle.loads(pickle.dumps(tp.PointTracker(device=device))), np.empty_like(PAN[0])
    for number, expected in enumerate(steps(PAN[:5], "cpu")):
        buffer[:] = PAN[number]
        assert_same(found := tracker.step(buffer), expected)
        found.xy[:], found.ids[:], buffer[:] = 0, 0, 0
        if number == 2:
            tracker = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(tracker))))


def test_trackers_on_threads_do_not_disturb_each_other(device):
    videos = [PAN[:4], PAN[:3:-1], PAN[::2]]
    with ThreadPoolExecutor(3) as pool:
        for video, found in zip(videos, pool.map(lambda video: steps(video, device), videos), strict=True):
            assert_same(found[-1], steps(video, "cpu")[-1])
        shared = tp.PointTracker(device=device)
        assert sorted(points.age[0] for points in pool.map(shared.step, [PAN[0]] * 6)) == list(range(6))


def test_frames_may_move_between_the_host_and_the_card(cupy):
    tracker = tp.PointTracker()
    for number, expected in enumerate(steps(PAN, "cpu")):
        found = tracker.step(cupy.asarray(PAN[number]) if number % 3 else PAN[number])
        assert isinstance(found.xy, cupy.ndarray if number % 3 else np.ndarray)
        assert_same(found, expected)


def test_a_warm_step_is_one_upload_one_download_and_one_wait(gpu_device, monkeypatch):
    counts, tracker = counted_transfers(monkeypatch, gpu_device), tp.PointTracker(device=gpu_device)
    for frame in PAN[:6]:
        counts.clear()
        points = tracker.step(frame)
    assert points.age.max() == 5
    assert counts == {"uploads": 1, "downloads": 1, "waits": 1}
