"""Running out of device memory."""

import numpy as np
import pytest

import tiepoint as tp
from support import refuse_large_buffers, texture
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.plans import Plan, cached_bytes
from tiepoint.primitives.parts import Parts


@pytest.mark.parametrize("way", ["reserve", "allocate"])
def test_idle_plans_are_freed_before_memory_is_refused_and_the_device_stays_usable(gpu_device, way):
    call = Call(gpu_device)
    tp.FAST().extract(texture(83, 101), device=gpu_device)
    assert cached_bytes() > 0
    with call.queue() as queue:
        with pytest.raises(tp.DeviceError, match="needs 10,000,000 MB"):
            (call.gpu.reserve if way == "reserve" else queue.allocate)(10**13)
        assert queue.read(queue.borrow(np.array([3])), Field(0, np.int64, (1,)))[0] == 3
    assert cached_bytes() == 0


@pytest.fixture
def limit_buffers(gpu_device, monkeypatch):
    """Makes the GPU one whose driver allows only so many bytes in a buffer."""

    def limit(most_bytes):
        tp.release_memory()
        monkeypatch.setattr(Call(gpu_device).gpu, "largest_buffer", most_bytes)
        refuse_large_buffers(monkeypatch, gpu_device, most_bytes)

    yield limit
    tp.release_memory()


# SIFT's 7 images take 0.47 MB each, or upsampled 6 take 1.67. AKAZE's first 4 levels take 1.24 each.
@pytest.mark.parametrize(
    ("extractor", "most_bytes"),
    [
        (tp.SIFT(max_features=500), 3_000_000),
        (tp.SIFT(max_features=500), 1_000_000),
        (tp.SIFT(max_features=500, upsample=True), 4_000_000),
        (tp.AKAZE(max_features=2000), 4_000_000),
        (tp.AKAZE(max_features=2000), 2_500_000),
    ],
)
def test_a_pyramid_larger_than_a_buffer_gives_the_same_bits(gpu_device, limit_buffers, extractor, most_bytes):
    image = texture(230, 301)
    expected = extractor.extract(image, device="cpu")
    assert len(set(expected.level)) > 4
    limit_buffers(most_bytes)
    for _ in range(3):  # launched, recorded and replayed
        found = extractor.extract(image, device=gpu_device)
        for name in ("xy", "size", "angle", "response", "level", "descriptors"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    described = [extractor.describe(image, expected, device=one).descriptors for one in (gpu_device, "cpu")]
    np.testing.assert_array_equal(*described)


def test_parts_are_as_few_as_fit_and_hold_whole_pieces(gpu_device, limit_buffers):
    limit_buffers(4 * 2100)
    pieces = [0, 1000, 2000, 3500, 5000]
    parts = Parts(Plan(), Call(gpu_device).gpu, pieces, 5500)
    buffers = [id(parts.buffer(start)) for start in pieces]
    assert [buffers.index(buffer) for buffer in buffers] == [0, 0, 2, 3, 3]
    assert parts.offset(5499) - parts.offset(3500) == 1999


@pytest.mark.parametrize("upsample", [False, True])
@pytest.mark.parametrize(
    ("memory", "reason"), [(10**9, "MB in one buffer, and its driver allows 0"), (10**6, "MB, and it has 1")]
)
def test_a_refusal_advises_only_what_can_help(
    gpu_device, limit_buffers, monkeypatch, upsample, memory, reason
):
    limit_buffers(400_000)
    monkeypatch.setattr(Call(gpu_device).gpu, "memory", memory)
    with pytest.raises(tp.DeviceError, match=f"{reason}. Use a smaller input or another device") as refusal:
        tp.SIFT(upsample=upsample).extract(texture(230, 301), device=gpu_device)
    assert ("upsample" in str(refusal.value), "free" in str(refusal.value)) == (upsample, False)


def test_a_failure_to_make_room_for_candidates_spoils_no_later_call(gpu_device, monkeypatch):
    gpu, fast = Call(gpu_device).gpu, tp.FAST()
    calm, noise = texture(260, 260), np.random.default_rng(0).integers(0, 256, (260, 260), np.uint8)
    tp.release_memory()
    monkeypatch.setattr(gpu, "graphs", True)  # so that the plans are a batch's, which outlive the error
    with monkeypatch.context() as patch, pytest.raises(tp.DeviceError, match="out of memory"):
        refuse_large_buffers(patch, gpu_device, 150_000)
        list(fast.extract_many([calm, noise], device=gpu_device))
    for found, image in zip(fast.extract_many([calm, noise], device=gpu_device), [calm, noise], strict=True):
        np.testing.assert_array_equal(found.xy, fast.extract(image, device=gpu_device).xy)


@pytest.mark.parametrize(
    "work",
    [
        lambda image: tp.SIFT().extract(image),
        lambda image: tp.warp(image, np.eye(3), image.shape),
        lambda image: tp.normxcorr(image[:60, :60], image),
        lambda image: tp.track(image, image, [[100, 100]]),
    ],
    ids=["extract", "warp", "normxcorr", "track"],
)
def test_cupys_refusal_is_a_device_error_with_the_size(cupy, work):
    image = cupy.asarray(np.tile(texture(260, 260) / 255, (8, 8)))
    pool = cupy.cuda.MemoryPool()  # the default one may have room left in blocks of earlier tests
    pool.set_limit(10**6)
    refused = pytest.raises(tp.DeviceError, match=r"is out of memory: this needs [1-9]\d* MB")
    with cupy.cuda.using_allocator(pool.malloc), refused:
        work(image)
    work(image)
