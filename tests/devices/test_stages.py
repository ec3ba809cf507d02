import numpy as np
import pytest

from tiepoint.devices.cpu import atomics
from tiepoint.devices.cpu.stages import first_part, in_stages, next_part
from tiepoint.devices.cpu.team import parallel_kernel


@parallel_kernel
def reverse_and_count(schedule, rows, visits, fail_at):
    stage, first, stop = first_part(schedule)
    while stage >= 0:
        for i in range(first, stop):
            if stage == fail_at and i == 0:
                raise ValueError("planted")
            rows[stage + 1, i] = rows[stage, -1 - i] + 1
            atomics.add(visits, 0, 1)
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
