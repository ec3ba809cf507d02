import numpy as np
import pytest

from tiepoint.devices.cpu import system
from tiepoint.devices.cpu.jit import i64, kernel
from tiepoint.devices.cpu.signatures import Out1, Out2
from tiepoint.devices.cpu.stages import Schedule, first_part, in_stages, next_part


@kernel
def reverse_and_count(schedule: Schedule, rows: Out2[i64], visits: Out1[i64], fail_at: int):
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        for i in range(first, stop):
            if stage == fail_at and i == 0:
                raise ValueError("planted")
            rows[stage + 1, i] = rows[stage, -1 - i] + 1
            system.add(visits, 0, 1)
        stage, first, stop = next_part(schedule)


@pytest.mark.parametrize("threads", ["1", "2", "9"])
def test_each_stage_runs_once_and_after_the_one_before(monkeypatch, threads):
    monkeypatch.setenv("TIEPOINT_THREADS", threads)
    rows, visits = np.zeros((41, 50_001), np.int64), np.zeros(1, np.int64)
    rows[0] = np.arange(50_001)
    in_stages(reverse_and_count, [(50_001, 100)] * 40 + [(0, 1)], rows, visits, -1)
    np.testing.assert_array_equal(rows[-1], rows[0] + 40)
    assert visits[0] == 40 * 50_001


def test_an_error_in_one_part_ends_the_call(monkeypatch):
    monkeypatch.setenv("TIEPOINT_THREADS", "4")
    with pytest.raises(ValueError, match="planted"):
        in_stages(
            reverse_and_count, [(1000, 10)] * 5, np.zeros((6, 1000), np.int64), np.zeros(1, np.int64), 2
        )
