"""Results in pinned memory, and stages that allocate inside a recording."""

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.devices.call import Call
from tiepoint.devices.gpu import pinned
from tiepoint.devices.gpu.interface import Field, Recording
from tiepoint.devices.plans import aligned_empty

SIZE = 1 << 20


def round_trip(call, value):
    with call.queue() as queue:
        return queue.read(queue.borrow(np.full(SIZE, value, np.uint8)), Field(0, np.uint8, (SIZE,)))[0]


def test_results_hold_bounded_pinned_memory_and_never_change(gpu_device, monkeypatch):
    call = Call(gpu_device)
    tp.release_memory()
    held = call.gpu.host.result_bytes
    monkeypatch.setattr(pinned, "MOST_IN_RESULTS", held + 3 * SIZE)
    results = [round_trip(call, value)[5:] for value in range(8)]
    assert list(map(pinned.is_pinned, results)) == [True] * 3 + [False] * 5
    assert [set(result) for result in results] == [{value} for value in range(8)]
    del results[0]
    assert pinned.is_pinned(round_trip(call, 99))
    tp.release_memory()
    assert call.gpu.host.idle_bytes == 0
    assert (results[0] == 1).all()


def test_a_forked_child_has_its_own_copy_of_a_result(gpu_device, in_a_fork):
    result = round_trip(Call(gpu_device), 7)
    assert pinned.is_pinned(result)

    def check_and_spoil():
        assert (result == 7).all()
        result[:] = 0

    in_a_fork(check_and_spoil)
    assert (result == 7).all()


@pytest.mark.parametrize("gap", [0, 3 * SIZE])
def test_arrays_are_read_whether_close_or_far_apart(gpu_device, gap):
    words = np.arange(SIZE, dtype=np.int32)
    with Call(gpu_device).queue() as queue:
        late, early = queue.read(
            queue.borrow(words), Field(60 + gap, np.int32, (2, 3)), Field(8, np.int32, (5,))
        )
    np.testing.assert_array_equal(late.ravel(), words[15 + gap // 4 :][:6])
    np.testing.assert_array_equal(early, words[2:7])


def test_a_recording_keeps_its_scratch_and_repeats_its_transfers(gpu_device):
    call, recording, scratches = Call(gpu_device), Recording(), []
    source, target = call.gpu.pinned(64), call.gpu.pinned(16)

    def enqueue(queue):
        first, second = queue.allocate(64), queue.allocate(128)
        queue.upload(first, source)
        queue.copy(second, first, 32, target_offset=64, source_offset=16)
        queue.download(target, second, 72)
        return second

    for start in range(4):
        source[:] = np.arange(64) + start
        with call.queue() as queue:
            scratches.append(queue.replay(recording, enqueue))
        np.testing.assert_array_equal(target, source[24:40])
    assert all(scratch is scratches[0] for scratch in scratches)
    assert recording.nbytes == 192


@pytest.mark.parametrize("for_gpu", [False, True])
@pytest.mark.parametrize(("skipped", "nbytes"), [(0, SIZE), (0, SIZE + 77), (3, SIZE + 1), (0, 1000)])
def test_staging_copies_every_byte_and_no_more(three_threads, for_gpu, skipped, nbytes):
    source = np.random.default_rng(0).integers(1, 256, nbytes + 1, np.uint8)[1:]
    (target := aligned_empty(2 * SIZE, np.uint8)).fill(0)
    pinned.stage(target[skipped:], source, for_gpu)
    np.testing.assert_array_equal(target, np.pad(source, (skipped, 2 * SIZE - skipped - nbytes)))
