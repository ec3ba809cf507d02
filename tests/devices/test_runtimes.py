from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field, Recording
from tiepoint.devices.gpu.program import Program


@cache
def probes(items=64):
    return Program([str(Path(__file__).with_name("probes.cl"))], {"ITEMS": items})


@pytest.mark.parametrize("count", [0, 1, 1000, 700_001, 20_000_000])
def test_arrays_survive_the_round_trip(gpu_device, count):
    values = np.arange(count, dtype=np.int32)
    with Call(gpu_device).queue() as queue:
        copy = queue.allocate(values.nbytes + 8)
        queue.copy(copy, queue.borrow(values), values.nbytes)
        queue.write(copy, np.array([7, 8], np.int32), values.nbytes)
        back, tail = queue.export(copy, Field(0, np.int32, (count,)), Field(values.nbytes, np.int32, (2,)))
    np.testing.assert_array_equal(back, values)
    assert tail.tolist() == [7, 8]


def test_arguments_keep_their_values_and_nothing_is_contracted(gpu_device):
    values = np.random.default_rng(0).random(300, np.float32)
    with Call(gpu_device).queue() as queue:
        buffer = queue.borrow(values)
        queue.launch(probes(), "scale_and_add", (3, 2), 64, buffer, 300, 1.1, np.int64(-1 << 32))
        (result,) = queue.read(buffer, Field(0, np.float32, (300,)))
    np.testing.assert_array_equal(result, values * np.float32(1.1) - np.float32(1))


def test_a_recording_repeats_its_work_without_running_python_again(gpu_device):
    call, recording, runs = Call(gpu_device), Recording(), []
    cleared, kept = call.gpu.reserve(256), call.gpu.reserve(256)

    def enqueue(queue):
        runs.append(1)
        queue.zero(cleared, 256)
        branch = queue.fork()
        for where, buffer in ((branch, cleared), (queue, kept)):
            where.launch(probes(), "scale_and_add", 1, 64, buffer, 64, 1.0, np.int64(1 << 32))
        queue.join(branch)

    with call.queue() as queue:
        queue.zero(kept, 256)
        for _ in range(5):
            queue.replay(recording, enqueue)
        results = [queue.read(buffer, Field(0, np.float32, (64,)))[0] for buffer in (cleared, kept)]
    assert [set(result) for result in results] == [{1}, {5}]
    assert len(runs) == 2


def test_a_recording_takes_other_inputs_and_gives_its_own_result_each_time(cupy):
    """The arrays differ in size and alignment from those that were recorded, and one is on the host."""
    values = np.random.default_rng(0).integers(0, 256, 400_000, np.uint8)
    on_card, recording, size = cupy.asarray(values), Recording(), 300_003
    call, expected, results = Call("cuda", on_card), np.zeros(size, np.uint8), []
    buffer = call.gpu.reserve(size)
    with call.queue() as queue:
        queue.zero(buffer, size)
    for start, stop in [(0, 99), (16, 200_021), (4, 77_777), (3, 250_000), (5, 5), (32, 48)]:
        tail = (values if start == 3 else on_card)[start : start + 35]
        inputs = [(buffer, on_card[start:stop], 0), (buffer, tail, size - 35)]
        with call.queue() as queue:
            own = queue.replay(recording, lambda _: buffer, inputs, size)
            (result,) = queue.export(own, Field(0, np.uint8, (size,)))
        expected[: stop - start], expected[-35:] = values[start:stop], values[start : start + 35]
        results.append((result, expected.copy()))
    for result, wanted in results:
        np.testing.assert_array_equal(result.get(), wanted)


@pytest.mark.parametrize("items", [32, 128])
def test_the_preludes_reductions(gpu_device, items):
    values = np.random.default_rng(1).random(items, np.float32)
    with Call(gpu_device).queue() as queue:
        floats, ints = queue.allocate(8 * items), queue.allocate(20 * items)
        queue.launch(probes(items), "reductions", 1, items, queue.borrow(values), floats, ints)
        (floats,) = queue.read(floats, Field(0, np.float32, (2, items)))
        (ints,) = queue.read(ints, Field(0, np.int32, (5, items)))
    tree = values.reshape(-1, 32)
    for half in (16, 8, 4, 2, 1):
        tree = tree[:, :half] + tree[:, half:]
    whole = (values * np.float32(100)).astype(int)
    assert ([np.cumsum(tree)[-1], values.max()] == floats.T).all()
    assert ([whole.sum(), whole.sum(), values.argmin()] == ints[[0, 2, 3]].T).all()
    np.testing.assert_array_equal(ints[1], np.cumsum(whole) - whole)
    np.testing.assert_array_equal(ints[4], values.view(np.uint8).reshape(-1, 4) @ [3, 2, 255, 1] + 5)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_arrays_come_back_in_kind_from_every_device(cupy, device, library):
    values = cupy.arange(301, dtype=cupy.float32)[1:]  # not aligned
    given = values if library == "cupy" else pytest.importorskip("torch").from_dlpack(values)
    with cupy.cuda.Stream(non_blocking=True):
        cupy.cuda.Device().synchronize()
        call = Call(device, given)
        result = call.take("values", given)
        assert isinstance(result, cupy.ndarray) == device.startswith("cuda")
        if call.gpu is not None:
            with call.queue() as queue:
                copy = queue.allocate(1200)
                queue.copy(copy, queue.borrow(result), 1200)
                (result,) = queue.export(copy, Field(0, np.float32, (300,)))
        result = call.give(result)
    assert type(result) is type(given)
    assert result.tolist() == list(range(1, 301))
