import itertools

import numpy as np
import pytest

import tiepoint as tp
from geometry.scenes import matches
from tiepoint.geometry import many
from tiepoint.geometry.arena import Arena
from tiepoint.geometry.find import FINDERS


def mixed_sets(model):
    """Sets that need different numbers of rounds, second searches, or none, and some that have no fit."""
    sizes = [(300, 250), (0, 0), (77, 0), (500, 210), (1, 1), (33, 30), (1000, 700), (200, 150)]
    for seed, (count, right) in enumerate(sizes * 2):
        a, b = matches(model, count, right, seed=seed, planar=right * (seed % 3) * 9 // 20)
        if count == 200:
            b[60:] = b[60]
        yield (a, b, -a[:, 0]) if seed % 5 < 2 else (a, b)


@pytest.mark.parametrize("model", FINDERS)
@pytest.mark.parametrize(
    "options", [{}, {"threshold": 1.5, "seed": 3, "confidence": 1, "max_iterations": 701}]
)
def test_the_fits_are_those_of_single_calls(device, model, options, monkeypatch):
    monkeypatch.setattr(many, "BATCH_PAIRS", 7)
    fits = list(tp.fit_many(mixed_sets(model), model=model, device=device, **options))
    assert 6 <= fits.count(None) <= 8
    for fit, (a, b, *quality) in zip(fits, mixed_sets(model), strict=True):
        try:
            single = FINDERS[model](a, b, quality=next(iter(quality), None), device=device, **options)
        except tp.NoFitError:
            assert fit is None
        else:
            np.testing.assert_equal(vars(fit), vars(single))


@pytest.mark.parametrize(("count", "read_ahead"), [(10, 128), (100_000, 3)])
def test_it_reads_only_a_batch_ahead(count, read_ahead):
    pair, read = matches("similarity", count, count), itertools.count()
    assert next(tp.fit_many((pair for _ in read), model="similarity")).inliers.all()
    assert next(read) == read_ahead


@pytest.mark.parametrize("room", [20_000, Arena.nbytes])
def test_streams_may_take_turns_and_their_fits_outlive_them(room, monkeypatch):
    tp.release_memory()
    monkeypatch.setattr(many, "BATCH_PAIRS", 3)
    monkeypatch.setattr(Arena, "nbytes", room)
    sets = [matches("affine", 100 + seed, 50 + seed, seed=seed) for seed in range(16)]

    def fitted_meanwhile(pairs):
        for pair in pairs:
            assert all(tp.fit_many(sets[:2], model="affine"))
            yield pair

    streams = (tp.fit_many(part, model="affine") for part in (sets[::2], fitted_meanwhile(sets[1::2])))
    fits = [fit for both in zip(*streams, strict=True) for fit in both]
    tp.release_memory()
    np.testing.assert_equal(list(map(vars, fits)), [vars(tp.find_affine(*pair)) for pair in sets])


def test_a_source_may_reuse_its_arrays():
    a, b = matches("affine", 20, 0)
    fits = tp.fit_many(((a, np.add(a, shift, out=b)) for shift in range(3)), model="affine")
    np.testing.assert_allclose([fit.matrix[0, 2] for fit in fits], range(3), atol=1e-9)


@pytest.mark.parametrize(
    ("bad", "message"),
    [((np.ones((9, 2)), np.ones((8, 2))), "in pair 1, xy_a has 9"), (None, "pair 1 must be")],
)
def test_a_bad_pair_is_named_after_the_fits_before_it(bad, message):
    fits = tp.fit_many([matches("affine", 20, 20), bad], model="affine")
    assert next(fits).inliers.all()
    with pytest.raises(tp.InputError, match=message):
        next(fits)


@pytest.mark.parametrize(
    "option", [{"model": "plane"}, {"threshold": -1}, {"device": "gpu"}, {"point_pairs": 3}]
)
def test_bad_options_are_refused_at_once(option):
    assert list(tp.fit_many([])) == []
    with pytest.raises(tp.InputError, match=next(iter(option))):
        tp.fit_many(**{"point_pairs": []} | option)


def test_each_pair_is_answered_in_its_own_kind(cupy, monkeypatch):
    monkeypatch.setenv("TIEPOINT_DEVICE", "cuda")
    pair = matches("fundamental", 100, 80)
    on_host, on_gpu = tp.fit_many([pair, tuple(map(cupy.asarray, pair))])
    assert (type(on_host.matrix), type(on_gpu.matrix)) == (np.ndarray, cupy.ndarray)
    np.testing.assert_array_equal(on_gpu.matrix.get(), on_host.matrix)
