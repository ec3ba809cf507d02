import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import tiepoint as tp
from benchmarks.speckle import as_bytes, motion, moved, speckle
from tiepoint.correlation.gpu.strain import DeviceNeighbourhoods
from tiepoint.correlation.neighbourhoods import Extent, neighbourhoods_of
from tiepoint.correlation.settings import MEASURES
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
@pytest.mark.parametrize(("xy", "options"), [(GRID, {}), (SCATTERED, {"radius": 40}), (GRID, {"order": 2})])
def test_each_measure_is_its_definition_around_lost_points(measure, xy, options):
    displacement = xy @ F.T - xy + 5
    displacement[::7] = np.nan
    found, tensor = tp.strain(tracks_of(xy, displacement), measure=measure, **options), TENSORS[measure]
    (minor, major), axes = np.linalg.eigh(tensor)
    deviator, turn = np.array([major, minor, -major - minor]), linalg.polar(F)[0]
    expected = [tensor[0, 0], tensor[1, 1], tensor[0, 1], major, minor]
    expected += [np.degrees(np.arctan(axes[1, 1] / axes[0, 1])), np.sqrt(2 / 3 * deviator @ deviator)]
    expected += [np.degrees(np.arctan2(turn[1, 0], turn[0, 0]))]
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


def test_a_quadratic_is_least_squares_and_exact_up_to_the_edge():
    displacement = np.random.default_rng(0).normal(0, 0.1, GRID.shape)
    found = tp.strain(tracks_of(GRID, displacement), order=2)
    for point in range(0, len(GRID), 5):
        x, y = (GRID - GRID[point])[near := abs(GRID - GRID[point]).max(1) <= 20].T
        fit = np.linalg.lstsq(np.transpose([x, y, x * x, x * y, y * y, x**0]), displacement[near], None)[0]
        assert_allclose(found.exx[point], ((1 + fit[0, 0]) ** 2 + fit[0, 1] ** 2 - 1) / 2, atol=1e-12)
    bent = tracks_of(GRID, GRID**2 * [1e-4, 0])
    assert_allclose(tp.strain(bent, order=2, measure="engineering").exx, 2e-4 * GRID[:, 0])
    assert tp.strain(bent, measure="engineering").exx[0] > 1.5 * 2e-4 * GRID[0, 0]


def test_two_rows_bend_only_along_themselves():
    found = tp.strain(tracks_of(GRID[:24], GRID[:24] ** 2 * [1e-4, 0]), order=2, measure="engineering")
    assert_allclose([found.exx, found.eyy], [2e-4 * GRID[:24, 0], np.zeros(24)], atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"radius": 33, "order": 2}])
@pytest.mark.parametrize("slope", [0, 0.37, 1, -1])
def test_no_window_spans_a_crack_of_one_pixel(options, slope):
    y, x = np.indices((120, 150))
    side = y - np.rint(52 + slope * (x - 70))
    tracks = tracks_of(GRID, np.sign(side[tuple(GRID.astype(int).T[::-1])])[:, None] * [0.0, 2])
    assert np.nanmax(tp.strain(tracks, **options).major) > 0.05
    found = tp.strain(tracks, mask=side != 0, **options)
    assert np.isfinite(found.major).mean() > 0.95 and np.nanmax(found.von_mises) < 1e-12
    assert np.nanmax(tp.strain(tracks, mask=side != 1000, **options).major) > 0.05


def test_at_a_masks_edge_a_planes_window_is_half_a_circle():
    mask, displacement = np.indices((120, 150))[0] > 42, np.random.default_rng(0).normal(0, 0.1, GRID.shape)
    found = tp.strain(tracks_of(GRID, displacement), mask=mask)
    for point, norm in ((3 * 12 + 6, 2), (5 * 12 + 6, np.inf)):
        near = (np.linalg.norm(GRID - GRID[point], norm, 1) <= 20) & (GRID[:, 1] > 42)
        fit = np.linalg.lstsq(np.insert(GRID[near], 2, 1, axis=1), displacement[near], None)[0]
        assert_allclose(found.exx[point], ((1 + fit[0, 0]) ** 2 + fit[0, 1] ** 2 - 1) / 2, atol=1e-12)


def test_a_point_that_is_nowhere_or_beyond_the_mask_has_no_strain():
    xy = np.where(np.arange(len(GRID))[:, None] == 0, np.nan, GRID)
    found = tp.strain(tracks_of(xy, GRID * 0.01), mask=np.ones((120, 100)), measure="engineering")
    assert_allclose(found.exx, np.where(xy[:, 0] < 100, 0.01, np.nan))


def check_moved_points(put):
    columns = vars(tracks_of(GRID.copy(), GRID * [0.02, 0])).values()
    tracks = tp.Tracks(*(put(one) for one in columns if one is not None))
    first = tp.strain(tracks, measure="engineering")
    tracks.xy[:] *= 2
    for found, expected in ((tp.strain(tracks, measure="engineering"), 0.01), (first, 0.02)):
        assert type(found.exx) is type(tracks.xy)
        assert_allclose(to_host(found.exx), expected)


def test_points_that_changed_in_place_get_new_neighbourhoods():
    check_moved_points(np.asarray)


def test_so_do_points_on_a_card(cupy):
    check_moved_points(cupy.asarray)


@pytest.mark.parametrize(("measure", "order"), list(zip(MEASURES, (1, 2, 1), strict=True)))
def test_the_gpu_kernel_gives_the_cpus_strain(gpu_device, measure, order):
    xy = np.where(np.arange(200)[:, None] == 3, np.nan, SCATTERED)
    tracks, near = tracks_of(xy, rough_field()), neighbourhoods_of(xy, Extent(False, 16))
    motion = tracks.displacement, tracks.ok, order, MEASURES.index(measure)
    with Call(gpu_device).queue() as queue:
        on_gpu = DeviceNeighbourhoods(queue, near)
        assert on_gpu.fit(queue, xy + (np.arange(200) == 199)[:, None], *motion) is None
        found = on_gpu.fit(queue, xy, *motion)
    expected = tp.strain(tracks, radius=16, measure=measure, order=order)
    assert np.isfinite(expected.exx).sum() > 140
    assert_allclose(found, list(vars(expected).values()), atol=1e-10)


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(tp.InputError, match="shape"):
        tp.strain(tracks_of(GRID, GRID[1:]))
