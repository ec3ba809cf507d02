"""`extract_many` gives what `extract` gives, whatever the stream does."""

import gc
import itertools
import threading

import numpy as np
import pytest
from PIL import Image

import tiepoint as tp
from results import assert_same
from support import refuse_large_buffers, texture
from tiepoint.devices.call import Call
from tiepoint.devices.gpu import pinned
from tiepoint.devices.gpu.interface import Gpu
from tiepoint.devices.plans import cached_bytes
from tiepoint.features import batches

SIFT, FAST = tp.SIFT(), tp.FAST()
FRAMES = [texture(83, 101, seed) for seed in range(7)]


@pytest.fixture(autouse=True)
def in_batches(monkeypatch):
    """OpenCL batches only large frames, which would take long here."""
    monkeypatch.setattr(Gpu, "graphs", True)


def assert_as_extract(results, extractor, images, *options, device):
    for found, image in zip(list(results), images, strict=True):
        assert_same(found, extractor.extract(image, *options, device=device))


def through_one_buffer(images, buffer):
    for image in images:
        buffer[...] = image
        yield buffer
    buffer[...] = 0


@pytest.mark.parametrize("extractor", [SIFT, tp.ORB(border=16), tp.AKAZE(), FAST], ids=lambda one: one.kind)
def test_a_reader_may_reuse_its_buffer(extractor, device):
    images = FRAMES * 6  # every batch runs directly, is recorded and is replayed; the last is not full
    results = list(extractor.extract_many(through_one_buffer(images, FRAMES[0].copy()), device=device))
    assert min(map(len, results)) > 0
    assert_as_extract(results, extractor, images, device=device)


@pytest.mark.parametrize("extractor", [SIFT, FAST], ids=lambda one: one.kind)
def test_files_shapes_and_dtypes_may_be_mixed(extractor, device, tmp_path):
    a, b = FRAMES[:2]
    images = [a, b, a.T, b / 255, np.dstack([a, b, a]), a[:0], b[:40], a[:1, :1], b.astype(np.uint16), a, b]
    given = list(images)
    for number in (0, 1, 2, 6, 10):
        given[number] = tmp_path / f"{number}.png"
        Image.fromarray(images[number]).save(given[number])
    given[1] = str(given[1])
    assert_as_extract(extractor.extract_many(given, device=device), extractor, images, device=device)


def test_without_graphs_only_the_larger_frames_are_batched(gpu_device, monkeypatch):
    monkeypatch.setattr(Call(gpu_device).gpu, "graphs", False)
    monkeypatch.setattr(batches, "_LONG_PIXELS", 5000)
    images = [*FRAMES, FRAMES[0][:40], FRAMES[1][:40], *FRAMES]
    assert_as_extract(FAST.extract_many(images, device=gpu_device), FAST, images, device=gpu_device)


def test_the_mask_and_range_hold_for_every_image(device):
    images, mask = np.stack(FRAMES) * np.float32(3), FRAMES[0] > 110
    images[2][~mask] = np.nan
    results = SIFT.extract_many(images, mask, (100, 900), device=device)
    assert_as_extract(results, SIFT, images, mask, (100, 900), device=device)


@pytest.mark.parametrize("downloaded", [True, False])
def test_a_flood_of_candidates_in_some_frames(device, monkeypatch, downloaded):
    if not downloaded:
        monkeypatch.setattr(batches, "_LARGEST_DOWNLOADED", 0)
    calm, noise = texture(260, 260), np.random.default_rng(0).integers(0, 256, (260, 260), np.uint8)
    assert len(FAST.extract(calm, device=device)) < 4096 < len(FAST.extract(noise, device=device))
    images = [calm] * 25 + [noise, calm, calm[::-1], noise.T] * 7
    tp.release_memory()
    assert_as_extract(FAST.extract_many(images, device=device), FAST, images, device=device)


def test_frames_and_tables_that_are_copied_on_other_threads(gpu_device, monkeypatch):
    monkeypatch.setenv("TIEPOINT_THREADS", "3")
    monkeypatch.setattr(pinned, "_SMALLEST_PART", 1000)
    monkeypatch.setattr(pinned, "_SMALLEST_KEPT", 0)
    monkeypatch.setattr(pinned, "MOST_IN_RESULTS", 0)
    fast, images = tp.FAST(max_features=50), FRAMES * 3
    results = list(fast.extract_many(through_one_buffer(images, FRAMES[0].copy()), device=gpu_device))
    assert {len(features) for features in results} == {50}
    assert_as_extract(results, fast, images, device=gpu_device)


@pytest.mark.parametrize("files", [False, True])
def test_an_endless_stream_is_read_a_little_ahead(device, tmp_path, monkeypatch, files):
    monkeypatch.setenv("TIEPOINT_THREADS", "64")
    Image.fromarray(FRAMES[0]).save(path := tmp_path / "frame.png")
    taken = []
    frames = (taken.append(1) or (path if files else FRAMES[0]) for _ in itertools.count())
    results = FAST.extract_many(frames, device=device)
    assert not taken
    assert max(len(taken) - done for done, _ in zip(range(60), results, strict=False)) <= 40


@pytest.mark.parametrize("place", [0, 6, 17])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.full((83, 101), np.nan), "image {}: the pixel at x=0, y=0"),
        (np.zeros(5), r"image {}: image must have the shape"),
        (None, "image {}: image must be an array"),
        ("absent.png", "cannot read absent.png"),
    ],
)
def test_a_bad_image_is_refused_in_its_turn(device, place, bad, cause):
    before = (FRAMES * 3)[:place]
    results = SIFT.extract_many([*before, bad, *FRAMES], device=device)
    assert_as_extract(itertools.islice(results, place), SIFT, before, device=device)
    with pytest.raises(tp.InputError, match=cause.format(place)):
        next(results)


def test_the_readers_own_error_waits_its_turn(device, tmp_path):
    Image.fromarray(FRAMES[1]).save(path := tmp_path / "frame.png")

    def camera():
        yield from (FRAMES[0], path)
        raise ConnectionError("unplugged")

    results = FAST.extract_many(camera(), device=device)
    assert_as_extract(itertools.islice(results, 2), FAST, FRAMES[:2], device=device)
    with pytest.raises(ConnectionError, match="unplugged"):
        next(results)


def test_an_image_too_large_for_the_device_is_refused_in_its_turn(gpu_device, monkeypatch):
    refuse_large_buffers(monkeypatch, gpu_device, 10**7)
    results = SIFT.extract_many([*FRAMES, np.zeros((2000, 2000), np.uint8), *FRAMES], device=gpu_device)
    assert_as_extract(itertools.islice(results, len(FRAMES)), SIFT, FRAMES, device=gpu_device)
    with pytest.raises(tp.DeviceError, match=r"needs [\d,]+ MB"):
        next(results)
    assert_as_extract(SIFT.extract_many(FRAMES, device=gpu_device), SIFT, FRAMES, device=gpu_device)


def test_a_small_device_runs_one_batch_at_a_time(gpu_device, monkeypatch):
    monkeypatch.setattr(Call(gpu_device).gpu, "memory", 1)
    tp.release_memory()
    list(FAST.extract_many(FRAMES[:4], device=gpu_device))
    one_batch = cached_bytes()
    results = list(FAST.extract_many(FRAMES * 2, device=gpu_device))
    assert cached_bytes() == one_batch
    assert_as_extract(results, FAST, FRAMES * 2, device=gpu_device)


def test_an_abandoned_iterator_leaves_nothing_behind(device, tmp_path):
    def alive():
        threads = [one for one in threading.enumerate() if one.name.startswith("tiepoint-extract")]
        return len(threads), sum(type(one) is batches.Batch for one in gc.get_objects())

    Image.fromarray(FRAMES[0]).save(path := tmp_path / "frame.png")
    tp.release_memory()
    gc.collect()
    results = FAST.extract_many(itertools.repeat(path), device=device)
    next(results)
    assert alive() != (0, 0)
    del results
    assert_as_extract(FAST.extract_many(FRAMES, device=device), FAST, FRAMES, device=device)
    tp.release_memory()
    assert alive() == (0, 0)


def test_two_streams_and_plain_calls_may_take_turns(device):
    images = FRAMES * 3
    both = zip(*(FAST.extract_many(one, device=device) for one in (images, images[::-1])), strict=True)
    for (forward, backward), first, last in zip(both, images, images[::-1], strict=True):
        assert_as_extract([forward, backward], FAST, [first, last], device=device)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_cupy_or_pinned_buffer_may_be_reused(cupy, pinned):
    import cupyx

    images = FRAMES * 6
    with cupy.cuda.Stream(non_blocking=True):
        buffer = (cupyx.empty_pinned if pinned else cupy.empty)(images[0].shape, np.uint8)
        frames = through_one_buffer(images if pinned else map(cupy.asarray, images), buffer)
        results = list(SIFT.extract_many(frames, device="cuda"))
        assert {type(features.xy) for features in results} == {type(buffer)}
        assert_as_extract(results, SIFT, images, device="cuda")


@pytest.mark.parametrize("images", ["a.png", FRAMES[0], np.zeros((9, 9, 3)), np.array(5), 5])
def test_one_image_is_not_a_stream(images):
    with pytest.raises(tp.InputError, match="for one image, use extract"):
        SIFT.extract_many(images)


@pytest.mark.parametrize("options", [{"value_range": 3}, {"device": "gpu"}, {"mask": "left"}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(tp.InputError):
        SIFT.extract_many([], **options)
