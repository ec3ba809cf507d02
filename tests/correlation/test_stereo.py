import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import tiepoint as tp
from benchmarks.plates import converging_rig, on_plate, photographed, turn
from results import assert_same
from support import data_path

SHAPE = (170, 230)
RIG, POINTS = converging_rig(SHAPE), tp.grid((140, 180), 15) + np.array([25, 15])
# The plate stretches by 1%, tilts, and comes 3 mm nearer.
LINEAR, SHIFT = turn(3, 5, 1) * [1.01, 0.997, 1], np.array([0.4, -0.2, -3])


@cache
def series(view):
    return photographed(RIG, view, SHAPE), photographed(RIG, view, SHAPE, LINEAR, SHIFT, seed=1)


def tracked(rig=RIG, views=(0, 1), **options):
    (tracks,) = tp.track_stereo(*map(series, views), POINTS, rig, **{"device": "cpu"} | options)
    return tracks


def shape_of(rig, height, points=POINTS, **options):
    left, right = ([photographed(rig, view, SHAPE, height=height)] * 2 for view in (0, 1))
    (tracks,) = tp.track_stereo(left, right, points, rig, device="cpu", **options)
    return tracks


def test_a_plate_that_tilts_and_comes_nearer_gives_its_shape_motion_and_strain(device):
    tracks, xyz = tracked(device=device), on_plate(RIG, 0, POINTS)
    assert tracks.ok.all() and tracks.epipolar_error.max() < 0.03
    assert_allclose(tracks.xyz, xyz, atol=0.015)
    assert_allclose(tracks.displacement, xyz @ LINEAR.T + SHIFT - xyz, atol=0.012)
    found = tp.strain(tracks, measure="engineering")
    assert_allclose([found.exx, found.eyy, found.exy] - np.c_[[0.01, -0.003, 0]], 0, atol=2e-4)
    assert_same(pickle.loads(pickle.dumps(tracks)), tracks)


@pytest.mark.parametrize(
    ("degrees", "height"),
    [((0, 28), None), ((15, -15), lambda x, y: 0.6 * y), ((-10, 10), lambda x, y: 0.5 * x + 12)],
    ids=["one square on", "crossed and slanted", "slanted and far"],
)
def test_no_guess_is_needed(degrees, height):
    tracks = shape_of(rig := converging_rig(SHAPE, degrees), height)
    assert tracks.ok.mean() > 0.75 and set(tracks.status) <= {tp.Status.OK, tp.Status.EDGE}
    assert_allclose(tracks.xyz[tracks.ok], on_plate(rig, 0, POINTS, height=height)[tracks.ok], atol=0.03)


def test_cameras_one_above_the_other_and_turned():
    poses = [np.c_[turn(z=roll) @ turn(x=tilt), [0, 0, 300]] for tilt, roll in ((-10, 0), (10, 90))]
    tracks = shape_of(
        rig := tp.Rig(RIG.cameras, poses), None, points := tp.grid((110, 110), 15) + np.array([60, 30])
    )
    assert_allclose(tracks.xyz, on_plate(rig, 0, points), atol=0.02)


def test_each_side_of_a_step_is_found_and_the_mask_is_carried_over():
    rows, deep = np.indices(SHAPE)[0], lambda x, y: 0 * x + 14
    left, right = (
        [np.where(rows < 85, series(view)[0], photographed(RIG, view, SHAPE, height=deep))] * 2
        for view in (0, 1)
    )
    points = POINTS[POINTS[:, 0] > 60] + (0, 2)
    (tracks,) = tp.track_stereo(left, right, points, RIG, mask=abs(rows - 85) > 3, device="cpu")
    assert tracks.ok.all()
    assert_allclose(tracks.xyz[:, 2], np.where(points[:, 1] < 85, 0, 14), atol=0.04)


def test_a_point_whose_views_part_is_lost():
    right = series(1)[1].copy()
    right[:, 130:] = np.roll(right, 2, 0)[:, 130:]
    (tracks,) = tp.track_stereo(series(0), [series(1)[0], right], POINTS, RIG, device="cpu")
    parted = tracks.xy_right[:, 0] > 165
    assert parted.any() and set(tracks.status[parted]) == {tp.Status.EPIPOLAR}
    assert_allclose(tracks.epipolar_error[parted], 2, atol=0.05)
    assert np.isnan(tracks.displacement[parted]).all() and tracks.ok[tracks.xy_right[:, 0] < 110].all()


@pytest.mark.parametrize("pixels", [1.5, 14])
def test_a_wrong_calibration_is_told(pixels):
    moved = tp.Camera(
        RIG.cameras[1].matrix + np.c_[np.zeros((3, 2)), [0, pixels, 0]], RIG.cameras[1].distortion
    )
    with pytest.warns(UserWarning, match="calibration seems to be wrong"):
        tracks = tracked(tp.Rig([RIG.cameras[0], moved], RIG.poses))
    assert not tracks.ok.any()
    assert_allclose(np.nanmedian(tracks.epipolar_error), pixels, rtol=0.05)


def test_swapped_cameras_are_told():
    rig = tp.Rig(RIG.cameras, [RIG.poses[0], turn(x=0.4) @ RIG.poses[1]])
    right, left = ([photographed(rig, view, SHAPE)] * 2 for view in (0, 1))
    with pytest.warns(UserWarning, match="swap the cameras"):
        tp.track_stereo(left, right, POINTS, rig, device="cpu")


def test_series_of_different_lengths_and_rigs_that_are_no_pair_are_refused():
    with pytest.raises(tp.InputError, match="right camera's frames end at frame 1"):
        list(tp.track_stereo([*series(0), series(0)[1]], series(1), POINTS, RIG, device="cpu"))
    with pytest.raises(tp.InputError, match="two cameras"):
        tracked(converging_rig(SHAPE, [0]))
    with pytest.raises(tp.InputError, match="one place"):
        tracked(converging_rig(SHAPE, [0, 0]))


def cylinder(world):
    """A third of a tube about y, which swells by 2%, shortens by 1% and turns, in a world with these axes."""
    xy = tp.grid((100, 140), 5, 3)
    arc = (xy[:, 0] - 70) / 70
    xyz = np.transpose([20 * np.sin(arc), xy[:, 1] / 3 + 2 * arc, -20 * np.cos(arc)])
    displacement = (xyz * [1.02, 0.99, 1.02]) @ turn(20, -30, 40).T + 5 - xyz
    return tp.StereoTracks(xy, xy, xyz @ world.T, displacement @ world.T, None, None, np.zeros(len(xy)))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("world", [np.eye(3), turn(x=180), np.roll(np.eye(3), 1, 0)])
def test_a_curved_surfaces_strain_lies_along_it(world, order):
    found = tp.strain(cylinder(world), measure="engineering", order=order)
    for values, value in ((found.exx, 0.02), (found.eyy, -0.01), (found.exy, 0), (found.major, 0.02)):
        assert_allclose(values, value, atol=2e-6)


def test_on_a_flat_surface_strain_is_that_of_one_camera():
    xy = tp.grid((80, 90), 10, 3)
    motion, status = np.random.default_rng(0).normal(0, 0.3, xy.shape), np.arange(len(xy)) % 7 == 0
    flat = tp.StereoTracks(xy * [2, 3], xy, *np.insert([xy, motion], 2, 0, axis=2), None, None, status)
    expected = tp.strain(tp.Tracks(xy, motion, None, None, status))
    assert_allclose(list(vars(tp.strain(flat)).values()), list(vars(expected).values()), atol=1e-9)


def test_a_real_test_agrees_with_dice():
    folder = data_path("dic/stereo")
    dice = np.loadtxt(folder / "dice_result.csv", delimiter=",", skiprows=1)
    left, right = ([folder / f"{side}_{frame}.png" for frame in (0, 5)] for side in ("left", "right"))
    rig = tp.read_calibration(folder / "cal.xml")
    (tracks,) = tp.track_stereo(left, right, dice[:, :2], rig, subset=25, device="cpu")
    assert_array_equal(tracks.ok, [True] * 119)
    ours, theirs = (xyz - xyz.mean(0) for xyz in (tracks.xyz, dice[:, 4:7]))
    aligned = Rotation.align_vectors(theirs, ours)[0].apply
    misses = (
        tracks.xy_right - dice[:, 2:4],
        aligned(ours) - theirs,
        aligned(tracks.displacement) - dice[:, 7:],
    )
    medians = [np.median(np.linalg.norm(miss, axis=1)) for miss in misses]
    assert np.less(medians, [0.05, 0.005, 0.002]).all(), medians
