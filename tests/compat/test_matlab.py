import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from benchmarks.speckle import motion, moved, speckle
from tiepoint.compat.matlab import cpcorr, normxcorr2

SHAPE, SHIFT = (170, 180), np.array([1.3, -2.4])
FIXED, MOVING = speckle(SHAPE), moved(SHAPE, motion(SHAPE, SHIFT))


def test_normxcorr2_peaks_at_the_templates_last_pixel(device):
    scores = normxcorr2(FIXED[10:20, 30:45], FIXED, device=device)
    assert scores.shape == (179, 194) and np.unravel_index(scores.argmax(), scores.shape) == (19, 44)
    with pytest.raises(tp.InputError, match="all the same"):
        normxcorr2(np.ones((3, 3)), FIXED, device=device)


@pytest.mark.parametrize(("size", "tolerance"), [(2, 0.4), (5, 0.15), (33, 0.06)])
def test_cpcorr_restores_the_fractions_of_both_points(device, size, tolerance):
    fixed = np.array([[80.4, 90.25], [95, 70.7]])
    tuned = cpcorr(fixed + SHIFT + [0.2, 0.3], fixed, MOVING, FIXED[:165], size, device=device)
    assert_allclose(tuned, fixed + SHIFT, atol=tolerance)


def test_cpcorr_counts_from_one_and_leaves_points_near_the_edge(device):
    fixed = np.array([[11, 50], [10, 50], [170, 50], [171, 50], [50, 10.5], [50, 10.4]])
    tuned = cpcorr(fixed + 2, fixed, FIXED, FIXED, device=device)
    assert_allclose(tuned[::2], fixed[::2], atol=0.15)
    assert_array_equal(tuned[1::2], fixed[1::2] + 2)


def test_cpcorr_leaves_points_without_texture_a_good_peak_or_a_near_one(device):
    point, spoilt = np.array([[80.25, 90.0]]), FIXED.copy()
    spoilt[98, 88] = np.nan
    noisy = FIXED + np.random.default_rng(0).normal(0, 1000, SHAPE)
    for fixed in (np.zeros(SHAPE), noisy, np.roll(FIXED, 5, 1), spoilt):
        assert_array_equal(cpcorr(point, point + 0.1, FIXED, fixed, device=device), point)
