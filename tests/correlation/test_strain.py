import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import tiepoint as tp
from benchmarks.speckle import as_bytes, motion, moved, speckle
from tiepoint.correlation.gpu.strain import DeviceNeighbourhoods
from tiepoint.correlation.settings import MEASURES
from tiepoint.correlation.strain import Extent, neighbourhoods_of
from tiepoint.devices.call import Call, to_host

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


def rough_field():
    displacement = np.random.default_rng(1).normal(0, 0.5, SCATTERED.shape)
    displacement[::5] = np.nan
    return displacement


def test_each_point_has_the_least_squares_plane_of_its_own_neighbours():
    displacement = rough_field()
    found = tp.strain(tracks_of(SCATTERED, displacement), radius=30)
    solved = ~np.isnan(displacement[:, 0])
    assert_array_equal(np.isfinite(found.exx), solved)
    for point in np.flatnonzero(solved):
        near = solved & (np.hypot(*(SCATTERED - SCATTERED[point]).T) <= 30)
        slopes = np.linalg.lstsq(np.insert(SCATTERED[near], 2, 1, axis=1), displacement[near], None)[0][:2]
        green = ((np.eye(2) + slopes) @ (np.eye(2) + slopes).T - np.eye(2)) / 2
        assert_allclose(
            [found.exx[point], found.exy[point], found.eyy[point]], green.flat[[0, 1, 3]], atol=1e-12
        )


def check_moved_points(put):
    tracks = tp.Tracks(*map(put, vars(tracks_of(GRID.copy(), GRID * [0.02, 0])).values()))
    first = tp.strain(tracks, measure="engineering")
    tracks.xy[:] *= 2
    for found, expected in ((tp.strain(tracks, measure="engineering"), 0.01), (first, 0.02)):
        assert type(found.exx) is type(tracks.xy)
        assert_allclose(to_host(found.exx), expected)


def test_points_that_changed_in_place_get_new_neighbourhoods():
    check_moved_points(np.asarray)


def test_so_do_points_on_a_card(cupy):
    check_moved_points(cupy.asarray)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_gpu_kernel_gives_the_cpus_strain(gpu_device, measure):
    tracks, near = tracks_of(SCATTERED, rough_field()), neighbourhoods_of(SCATTERED, Extent(False, 12))
    motion = tracks.displacement, tracks.ok, MEASURES.index(measure)
    with Call(gpu_device).queue() as queue:
        on_gpu = DeviceNeighbourhoods(queue, near)
        assert on_gpu.fit(queue, SCATTERED + (np.arange(200) == 199)[:, None], *motion) is None
        found = on_gpu.fit(queue, SCATTERED, *motion)
    assert_allclose(found, list(vars(tp.strain(tracks, radius=12, measure=measure)).values()), atol=1e-13)


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(tp.InputError, match="shape"):
        tp.strain(tracks_of(GRID, GRID[1:]))
