import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import tiepoint as tp
from benchmarks.speckle import as_bytes, motion, moved, speckle

GRID = tp.grid((120, 150), 10) + 0.25
SCATTERED = np.random.default_rng(0).integers(0, 150, (200, 2)).astype(float)
F = np.array([[1.2, 0.3], [-0.1, 0.9]])
TENSORS = {
    "green": (F.T @ F - np.eye(2)) / 2,
    "engineering": linalg.polar(F)[1] - np.eye(2),
    "hencky": linalg.logm(F.T @ F) / 2,
}


def tracks_of(xy, displacement):
    lost = np.isnan(displacement[:, 0])
    return tp.Tracks(xy, displacement, np.zeros((len(xy), 2, 2)), 1.0 - lost, lost * tp.Status.LOW_SCORE)


@pytest.mark.parametrize("measure", TENSORS)
@pytest.mark.parametrize(("xy", "options"), [(GRID, {}), (SCATTERED, {"radius": 40})])
def test_each_measure_is_its_definition_around_lost_points(measure, xy, options):
    displacement = xy @ F.T - xy + 5
    displacement[::7] = np.nan
    found, tensor = tp.strain(tracks_of(xy, displacement), measure=measure, **options), TENSORS[measure]
    expected = [tensor[0, 0], tensor[1, 1], tensor[0, 1], *np.linalg.eigvalsh(tensor)[::-1]]
    for values, value in zip(vars(found).values(), expected, strict=True):
        assert_allclose(values, value + 0 * displacement[:, 0], atol=1e-9)


@pytest.mark.parametrize("window", [3, 5])
def test_the_window_counts_grid_points(window):
    xy = GRID * [1, 3]
    centre, displacement = 4 * 12 + 6, np.zeros_like(xy)
    displacement[centre] = 1
    reached = np.abs(GRID - GRID[centre]).max(1) <= 10 * (window // 2)
    found = tp.strain(tracks_of(xy, displacement), window=window)
    assert_array_equal(np.delete(found.major - found.minor > 1e-9, centre), np.delete(reached, centre))


def test_points_on_a_line_have_no_strain():
    assert np.isnan(tp.strain(tracks_of(GRID[:12], GRID[:12] * 0.01)).exx).all()


def test_scattered_points_need_a_radius():
    with pytest.raises(tp.InputError, match="radius"):
        tp.strain(tracks_of(SCATTERED, SCATTERED * 0))


def test_a_known_stretch_gives_its_strain(device):
    shape = (130, 160)
    images = as_bytes(speckle(shape)), as_bytes(moved(shape, motion(shape, stretch=(1.02, 0.994))))
    found = tp.strain(tp.track(*images, GRID + 5, device=device), measure="engineering")
    assert_allclose([found.exx.mean(), found.eyy.mean(), found.exy.mean()], [0.02, -0.006, 0], atol=1e-4)
