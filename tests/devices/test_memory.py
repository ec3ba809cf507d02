"""Running out of device memory."""

import numpy as np
import pytest

import tiepoint as tp
from support import refuse_large_buffers, texture
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.plans import cached_bytes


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
