import numpy as np
import pytest

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.plans import Plan
from tiepoint.primitives.ordering.gpu import KeySorter


@pytest.mark.parametrize(
    ("count", "capacity", "limit"),
    [
        (0, 600, 9),
        (1, 1, 1),
        (513, 9000, 9000),
        (9000, 8193, 1),
        (20_000, 140_000, 777),
        (140_001, 140_001, 10_000),
    ],
)
@pytest.mark.parametrize("spread", [1, 1 << 32])
def test_the_smallest_keys_come_out_in_order(gpu_device, count, capacity, limit, spread):
    random = np.random.default_rng(count)
    keys = random.integers(0, spread, count, np.uint64) << 32 | random.permutation(count).astype(np.uint64)
    expected = np.sort(keys[:capacity])[:limit]
    with Call(gpu_device).queue() as queue:
        sorter = KeySorter(Plan(), queue.gpu, capacity)
        queue.write(sorter.keys, keys[:capacity])
        ordered = sorter.enqueue(queue, queue.borrow(np.array([count], np.int32)), limit)
        np.testing.assert_array_equal(queue.read(ordered, Field(0, np.uint64, expected.shape))[0], expected)
