from collections import Counter

import numpy as np
import pytest

import tiepoint as tp
from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.plans import Plan
from tiepoint.features.selection import Budget, Level, checked_spread, cpu, gpu


def select(device, keys, budget):
    if device == "cpu":
        return cpu.select(keys.copy(), budget)
    with Call(device).queue() as queue:
        selector = gpu.Selector(Plan(), queue, len(keys) + 2500, budget)
        queue.write(selector.keys, keys)
        chosen = selector.enqueue(queue, queue.borrow(np.array([len(keys)], np.int32)))
        return queue.read(chosen, Field(0, np.uint64, (min(len(keys), budget.limit),)))[0]


@pytest.mark.parametrize("limit", [1, 100, 1300, 2000])
@pytest.mark.parametrize("spread", [None, (3, 5)])
@pytest.mark.parametrize("shares", [(0, 0, 0), (0.5, 0.25, 0.25)])
def test_groups_take_turns_in_proportion_to_their_shares(device, limit, spread, shares):
    levels = (
        Level(0, 100, 60, 90, shares[0]),
        Level(6000, 50, 30, 45, shares[1]),
        Level(7500, 15, 9, 15, shares[2]),
    )
    pixels = [
        (number, y, x)
        for number, level in enumerate(levels)
        for y, x in np.ndindex(level.height, level.width)
    ]
    random, (rows, columns), candidates = np.random.default_rng(0), spread or (1, 1), []
    for number, y, x in random.permutation(pixels)[:1500].tolist():
        level = levels[number]
        key = int(random.integers(50)) << 32 | level.start + y * level.pitch + x
        cell = (y * rows // level.height, x * columns // level.width)
        candidates.append((key, (number if level.share else 0, cell), level.share or 1))
    taken, turns = Counter(), []
    for key, group, share in sorted(candidates):
        turns.append((taken[group] / share, key))
        taken[group] += 1
    keys = np.array([key for key, *_ in candidates], np.uint64)
    expected = sorted(key for _, key in sorted(turns)[:limit])
    assert select(device, keys, Budget(limit, spread, levels)).tolist() == expected


@pytest.mark.parametrize("limit", [3, 5001, 69_999])
@pytest.mark.parametrize(("count", "level_count"), [(70_000, 8), (200_000, 32), (70_000, 33)])
def test_the_stronger_wins_where_turns_tie_among_many_levels(device, count, level_count, limit):
    """Shares repeat, so most turns tie. One level is empty, and others run out early."""
    random = np.random.default_rng(limit)
    shares = random.choice([1, 0.5, 1 / 3], level_count)
    levels = tuple(Level(number << 20, 1024, 1024, 1024, share) for number, share in enumerate(shares))
    owners = np.minimum(1 + random.exponential(level_count / 4, count).astype(int), level_count - 1)
    keys = np.uint64(random.integers(200, size=count) << 32 | owners << 20 | np.arange(count))
    turns = np.empty(count, np.float32)
    for number, share in enumerate(shares):
        rows = np.flatnonzero(owners == number)
        turns[rows[keys[rows].argsort()]] = np.arange(len(rows), dtype=np.float32) * np.float32(1 / share)
    expected = np.sort(keys[np.lexsort((keys, turns))[:limit]])
    np.testing.assert_array_equal(select(device, keys, Budget(limit, None, levels)), expected)


@pytest.mark.parametrize("spread", [0, 2.5, (1, 2, 3), (4, 1000), "4"])
def test_a_bad_spread_is_refused(spread):
    with pytest.raises(tp.InputError, match="spread"):
        checked_spread(spread)
