"""`match_many` against `match`."""

import itertools

import numpy as np
import pytest

import tiepoint as tp
from brute_force import features, related_sets, rows
from results import assert_same
from tiepoint.devices.registry import choose_device, open_gpu
from tiepoint.matching.gpu import many as gpu_many

COUNTS = (300, 0, 1, 700, 256, 129, 513)
PAIRS = list(itertools.product(range(len(COUNTS)), repeat=2))


def collection(metric="l2", dtype="uint8", place=np.asarray):
    """Sets of every size, of which the last is a bare array."""
    *sets, last = np.split(related_sets(sum(COUNTS), 0)[0][:, :32].astype(dtype), np.cumsum(COUNTS)[:-1])
    return [*(features(place(each), metric=metric) for each in sets), place(last)]


def assert_as_match(found, sets, metric="l2", **options):
    for (i, j), matches in zip(PAIRS, found, strict=True):
        assert_same(matches, tp.match(sets[i], sets[j], metric=metric, device="cpu", **options))


class Loader:
    """Sets that are made on demand."""

    def __init__(self, sets):
        self.sets, self.loads = sets, 0

    def __len__(self):
        return len(self.sets)

    def __getitem__(self, number):
        self.loads += 1
        return self.sets[number]


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [("l2", "uint8"), ("hamming", "uint8"), ("hamming2", "uint8"), ("l2", "float32"), ("l1", "float16")],
)
@pytest.mark.parametrize("options", [{}, {"ratio": None}, {"mutual": False, "max_distance": 99}])
def test_every_pair_is_as_from_match(device, metric, dtype, options):
    sets = collection(metric, dtype)
    assert_as_match(
        list(tp.match_many(sets, np.array(PAIRS), device=device, **options)), sets, metric, **options
    )


def test_sets_that_fit_are_loaded_once(gpu_device):
    sets = Loader([rows(300, 32, seed) for seed in range(len(COUNTS))])
    list(tp.match_many(sets, PAIRS, metric="l2", device=gpu_device))
    assert sets.loads == len(sets) + 1  # the first also chooses the device


@pytest.mark.parametrize("bank_bytes", [1, 250_000])
def test_sets_that_outgrow_the_device_go_in_blocks(gpu_device, monkeypatch, bank_bytes):
    monkeypatch.setattr(gpu_many, "BANK_SHARE", open_gpu(choose_device(gpu_device)).memory // bank_bytes)
    monkeypatch.setattr(gpu_many, "BATCH_ROWS", 2000)
    sets = Loader(collection())
    assert_as_match(list(tp.match_many(sets, PAIRS, device=gpu_device)), sets.sets)
    assert sets.loads > 2 * len(sets)


def test_pairs_are_streamed(device, monkeypatch):
    monkeypatch.setattr(gpu_many, "BATCH_PAIRS", 8)
    found = tp.match_many([rows(9, 32)], itertools.repeat((0, 0)), metric="l2", device=device)
    assert [len(matches) for matches in itertools.islice(found, 20)] == [9] * 20


def test_no_pairs_give_no_matches(device):
    assert (
        list(tp.match_many([], [], device=device))
        == list(tp.match_many(collection(), [], device=device))
        == []
    )


def test_gpu_arrays_are_answered_in_kind(cupy):
    found = list(tp.match_many(collection(place=cupy.asarray), PAIRS))
    assert_as_match(found, collection())
    assert all(isinstance(matches.pairs, cupy.ndarray) for matches in found)


@pytest.mark.parametrize(
    ("sets", "pairs", "message"),
    [
        (features(rows(3)), [(0, 1)], "must be a list of sets"),
        (iter([]), [], "must be a list of sets"),
        ([], [(0, 0)], "below 0"),
        ([features(rows(3))], None, "pairs must be"),
        *[
            ([features(rows(3))] * 2, [pair], "a pair must be")
            for pair in (1, (0, 2), (-1, 0), (0, 1.0), (0, 1, 1))
        ],
        ([rows(3)], [], "name the metric"),
        ([features(rows(3)), features(rows(3), "orb")], [(1, 1)], r"features\[1\] has orb"),
        ([features(rows(3)), rows(3, 64)], [(0, 1)], r"128 wide.*features\[1\] 64"),
    ],
)
def test_bad_input_is_refused(device, sets, pairs, message):
    with pytest.raises(tp.InputError, match=message):
        list(tp.match_many(sets, pairs, device=device))
