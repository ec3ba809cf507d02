"""No false point is OK, no real one is thrown out, and lost regions are found again."""

import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from benchmarks.speckle import displacement, motion, moved, photographed, speckle
from support import data_path
from tiepoint import Status

SHAPE = (150, 180)
Y, X = np.indices(SHAPE, float)
PATTERN = speckle(SHAPE)
REFERENCE = photographed(PATTERN)
POINTS = tp.grid((130, 160), 14) + 10
FINE = tp.grid((140, 170), 8, 15) + 5


def shifted(u, v=0):
    return speckle(SHAPE, lambda xy: xy - (u, v))


def woven(shift):
    return 128 + 45 * np.cos((X - shift) * 2 * np.pi / 8.4) + 45 * np.cos(Y * 2 * np.pi / 7.3)


def errors(tracks, truth):
    return np.hypot(*(tracks.displacement - truth).T)


def stays_in(points, truth, reach):
    return ((points + truth > reach) & (points + truth < np.subtract(SHAPE[::-1], reach + 1))).all(1)


def test_an_unanchored_weave_is_ambiguous_until_something_is_known(device):
    pair = photographed(woven(0)), photographed(woven(5.3), seed=1)
    assert (errors(tp.track(*pair, POINTS, validate=False, device=device), (5.3, 0)) > 7).mean() > 0.5
    tracks = tp.track(*pair, POINTS, device=device)
    assert (tracks.status == Status.AMBIGUOUS).all() and np.isnan(tracks.sigma).all()
    assert errors(tp.track(*pair, POINTS, guess=[4, 0], device=device), (5.3, 0)).max() < 0.05


def test_the_last_frame_settles_a_weave(device):
    shifts = 1.4 * np.arange(6)
    frames = [photographed(woven(shift), seed=seed) for seed, shift in enumerate(shifts)]
    for shift, tracks in zip(
        shifts[1:], tp.track_series(frames, POINTS[:4], guess=[1, 0], device=device), strict=True
    ):
        assert errors(tracks, (shift, 0)).max() < 0.05


@pytest.mark.parametrize("refine", ["peak", "affine"])
def test_neighbours_settle_a_weave_beside_speckle(device, refine):
    pair = (photographed(np.where(X - u < 45, shifted(u), woven(u)), seed=int(u)) for u in (0, 5.3))
    assert errors(tp.track(*pair, POINTS, refine=refine, device=device), (5.3, 0)).max() < 0.2


def test_a_flawed_weave_is_solved_and_no_rival_stands_in_for_a_match_that_has_left():
    pair = (photographed(woven(u) + 0.2 * (shifted(u) - 128), 6, int(u)) for u in (0, 5.3))
    points = tp.grid(SHAPE, 4, 15)
    error = errors(tp.track(*pair, points, subset=15, device="cpu"), (5.3, 0))
    assert np.nanmax(error) < 0.3 and np.isfinite(error[stays_in(points, (5.3, 0), 7)]).mean() > 0.99


def test_chance_matches_are_lost():
    pair, options = (REFERENCE, speckle(SHAPE, seed=1)), {"subset": 13, "device": "cpu"}
    assert tp.track(*pair, FINE, validate=False, **options).ok.sum() > 20
    tracks = tp.track(*pair, FINE, **options)
    assert not tracks.ok.any() and (tracks.status == Status.OUTLIER).sum() > 10


def test_a_false_match_is_not_the_next_frames_guess(device):
    frames = [REFERENCE, shifted(1), speckle(SHAPE, seed=1), shifted(1.2)]
    *_, last = tp.track_series(frames, POINTS, search=0, min_score=0, device=device)
    assert (errors(last, (1.2, 0)) < 0.1).mean() > 0.95


def test_a_jump_in_a_series_is_followed_and_what_leaves_is_at_the_edge(device):
    frames = [REFERENCE, *(photographed(shifted(u, 3), seed=1) for u in (2, 43.3))]
    *_, last = tp.track_series(frames, POINTS, device=device)
    inside = stays_in(POINTS, (43.3, 3), 15)
    assert errors(last, (43.3, 3))[inside].max() < 0.03 and (last.status[~inside] == Status.EDGE).all()


@pytest.mark.parametrize("change", [{"degrees": 70}, {"degrees": 180, "stretch": (0.8, 0.9)}])
def test_a_large_turn_in_a_series_is_followed(change):
    matrix = motion(SHAPE, **change)
    frames = [REFERENCE, REFERENCE, photographed(moved(SHAPE, matrix), seed=1)]
    *_, last = tp.track_series(frames, FINE, subset=15, device="cpu")
    error = errors(last, truth := displacement(matrix, FINE))
    assert np.nanmax(error) < 0.15 and last.ok[stays_in(FINE, truth, 11)].all()


def test_each_piece_of_a_break_is_found():
    shape, frame = (260, 300), np.full((260, 300), 20.0)
    reference, points = photographed(speckle(shape)), tp.grid((130, 150), 8, 21) + np.array([75, 65])
    pieces = {(0, 0): (-40, -25, 0), (1, 0): (30, -35, 25), (0, 1): (-20, 40, -15), (1, 1): (2, 1, 0)}
    truth, xy = np.empty_like(points), np.indices(shape, float)[::-1].reshape(2, -1).T
    for side, (*shift, degrees) in pieces.items():
        matrix = motion(shape, shift, degrees=degrees)
        source = xy + displacement(np.linalg.inv(matrix), xy)
        shown = (((source > (150, 130)) == side) & (abs(source - (150, 130)) < 80)).all(1).reshape(shape)
        frame[shown], own = moved(shape, matrix)[shown], ((points > (150, 130)) == side).all(1)
        truth[own] = displacement(matrix, points[own])
    error = errors(tp.track(reference, photographed(frame, seed=1), points, subset=21, device="cpu"), truth)
    assert error[(abs(points - (150, 130)) > 13).all(1)].max() < 0.1 and not (error > 1).any()


def test_sparse_points_are_kept_and_found_again(device):
    points = np.array([[20, 20], [110, 30], [30, 125]])
    for shift in (1.5, 37.5):
        frame = photographed(shifted(shift), 16, 1)
        assert errors(tp.track(REFERENCE, frame, points, device=device), (shift, 0)).max() < 0.1


def test_glare_loses_its_points_and_clipped_paint_does_not(device):
    glare = 600 * np.exp(-((X - 60) ** 2 + (Y - 60) ** 2) / 2 / 16**2)
    pair = photographed(PATTERN + glare), photographed(shifted(2.3, 1.4) + glare, seed=1)
    assert np.nanmax(errors(tp.track(*pair, POINTS, validate=False, device=device), (2.3, 1.4))) > 1
    tracks = tp.track(*pair, POINTS, device=device)
    assert np.nanmax(errors(tracks, (2.3, 1.4))) < 0.3 and tracks.ok.mean() > 0.7
    assert (tracks.status[~tracks.ok] == Status.SATURATED).all()
    pair = (photographed(6 * shifted(u) - 520, 40, int(u)) for u in (0, 2.3))
    assert tp.track(*pair, np.vstack([POINTS, [164, 70]]), refine="peak", device=device).ok[:-1].all()


@pytest.mark.parametrize("slide", [lambda y: 3 * np.sign(y - 72.5), lambda y: 4 * np.tanh((y - 72) / 14)])
def test_a_crack_and_a_shear_band_are_kept_as_they_are(slide):
    frame = photographed(speckle(SHAPE, lambda xy: xy - slide(xy[:, 1:]) * [1, 0]), seed=1)
    plain, tracks = (
        tp.track(REFERENCE, frame, FINE, subset=15, validate=one, device="cpu") for one in (False, True)
    )
    right = errors(plain, slide(FINE[:, 1:]) * [1, 0]) < 0.3
    assert right.mean() > 0.85 and tracks.ok[right].all()
    assert_allclose(tracks.displacement[right], plain.displacement[right], atol=2e-3)


@pytest.mark.filterwarnings("ignore:affine subsets cannot")
def test_a_subset_across_a_crack_is_lost_if_that_pulls_it_aside(device):
    def slide(xy):
        return 2 * np.sign(xy[:, 1:] - 60.3 - 0.2 * xy[:, :1]) * [1, 0.2]

    frame, points = (
        photographed(speckle(SHAPE, lambda xy: xy - slide(xy)), seed=1),
        tp.grid((90, 160), 7) + 10,
    )
    plain, checked = (
        errors(tp.track(REFERENCE, frame, points, validate=one, device=device), slide(points))
        for one in (False, True)
    )
    assert (plain > 0.6).sum() > 10 and np.nanmax(checked) < 0.6 and (checked[plain < 0.3] < 0.3).all()


def test_a_steep_neck_in_coarse_speckle_is_kept():
    from scipy import ndimage

    paint, along = ndimage.gaussian_filter(speckle((150, 180)), 2.5), np.linspace(-50, 250, 3001)
    points = tp.grid((70, 120), 10) + np.array([30, 10])
    frames = [
        ndimage.map_coordinates(paint, [Y, np.interp(X, along + pull * np.tanh((along - 90) / 26), along)])
        for pull in np.linspace(0, 26, 7)
    ]
    frames = [photographed(3 * frame - 256, 1, seed) for seed, frame in enumerate(frames)]
    *_, last = tp.track_series(frames, points, refine="quadratic", device="cpu")
    assert errors(last, 26 * np.tanh((points[:, :1] - 90) / 26) * [1, 0]).max() < 0.3


def test_a_neck_is_kept_with_a_warning_that_a_quadratic_ends(device):
    along = np.linspace(-50, 250, 3001)
    frame = speckle(
        SHAPE, lambda xy: np.c_[np.interp(xy[:, 0], along + 7 * np.tanh((along - 90) / 22), along), xy[:, 1]]
    )
    points = tp.grid((70, 160), 10) + 10
    truth = 7 * np.tanh((points[:, :1] - 90) / 22) * [1, 0]
    with pytest.warns(UserWarning, match="affine subsets cannot follow.*quadratic") as caught:
        affine = tp.track(REFERENCE, frame, points, device=device)
    assert caught[0].filename == __file__ and affine.ok.all() and errors(affine, truth).max() > 0.3
    with warnings.catch_warnings(action="error"):
        assert (
            errors(tp.track(REFERENCE, frame, points, refine="quadratic", device=device), truth).max() < 0.1
        )


def scatter_over_sigma(tracks, truth):
    return np.sqrt(np.nanmean((tracks.displacement - truth) ** 2) / np.nanmean(tracks.sigma**2))


@pytest.mark.parametrize("noise", [1, 5, 15])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"smooth": 0.5},
        {"smooth": 1.5},
        {"refine": "translation"},
        {"refine": "quadratic"},
        {"subset": (41, 15)},
    ],
)
def test_sigma_is_the_real_scatter(noise, options):
    pair = photographed(PATTERN, noise), photographed(shifted(1.3, -0.4), noise, 1)
    tracks = tp.track(*pair, POINTS, **{"subset": 21, **options}, device="cpu")
    assert 0.75 < scatter_over_sigma(tracks, (1.3, -0.4)) < 1.35 and tracks.ok.all()


def test_sigma_on_the_challenges_rigid_shifts():
    folder = data_path("dic/sample3_shift")
    frames = [folder / "reference.png", *(folder / f"shift_{step:02}.png" for step in (0, 3, 5))]
    for shift, tracks in zip(
        (0, 0.3, 0.5), tp.track_series(frames, tp.grid((512, 512), 16), device="cpu"), strict=True
    ):
        assert 0.8 < scatter_over_sigma(tracks, shift) < 1.25


def test_a_point_that_is_no_number_is_lost(device):
    points = [[np.nan, 50], [50, 50], [60, np.inf], [-np.inf, np.nan], [164, 50]]
    frames, mask = [REFERENCE, shifted(2), shifted(2)], np.ones(SHAPE)
    for tracks in (
        tp.track(*frames[:2], points, device=device),
        tp.track(*frames[:2], points, mask=mask, guess=np.eye(3), device=device),
        *tp.track_series(frames, points, update=1, device=device),
    ):
        assert_array_equal(tracks.status, [Status.EDGE, Status.OK, *[Status.EDGE] * 3])
        assert_array_equal(tracks.xy, points)


@pytest.mark.parametrize(("subset", "refine"), [((41, 13), "affine"), ((41, 13), "peak"), ((9, 71), "peak")])
def test_a_rectangular_subset_fits_and_scores_as_its_own_pixels(device, subset, refine):
    if subset == (9, 71) and device.startswith("opencl"):
        pytest.skip("each shape of subset takes OpenCL on a CPU some seconds to compile")
    (across, down), frame = np.array(subset) // 2, photographed(shifted(2, 1), 5, 1)
    points = np.array([[across, down], [90, 70], [across - 1, 70], [90, down - 1], [90, 149 - down]])
    for mask in (None, 92 + across // 2 != X):
        tracks = tp.track(
            REFERENCE, frame, points, subset=subset, refine=refine, smooth=0, mask=mask, device=device
        )
        assert_array_equal(tracks.status, [0, 0, *[Status.EDGE] * 3])
        assert errors(tracks, (2, 1))[:2].max() < 0.1
        own, there = (
            sliding_window_view(one, subset[::-1])[at].ravel()
            for one, at in ((REFERENCE, (0, 0)), (frame, (1, 2)))
        )
        assert_allclose(
            tracks.score[0], np.corrcoef(own, there)[0, 1], atol=1e-4 if refine == "peak" else 3e-3
        )


@pytest.mark.parametrize("highpass", [3, 12])
def test_highpass_takes_a_gaussian_blur_from_both_images(device, highpass):
    from scipy import ndimage

    shading = 150 * np.sin(X / 15) * np.sin(Y / 18)
    pair = PATTERN + shading, shifted(2.3) - shading
    assert tp.track(*pair, POINTS, validate=False, device=device).ok.mean() < 0.2
    tracks = tp.track(*pair, POINTS, highpass=highpass, min_score=0, device=device)
    filtered = (one - ndimage.gaussian_filter(one, highpass, mode="mirror") for one in pair)
    inner = stays_in(POINTS, 0, 45)
    assert_allclose(
        tracks.score[inner], tp.track(*filtered, POINTS, min_score=0, device="cpu").score[inner], atol=0.03
    )
    assert highpass > 3 or errors(tracks, (2.3, 0)).max() < 0.1


def test_devices_agree_on_a_frame_with_every_trouble(gpu_device):
    glare = 500 * np.exp(-((X - 40) ** 2 + (Y - 40) ** 2) / 2 / 12**2)
    reference = photographed(np.where(X > 130, woven(0), PATTERN) + glare)
    frame = photographed(
        np.where(X > 133.3, woven(3.3), np.where(Y < 90, shifted(3.3), shifted(-21))) + glare, seed=1
    )
    ours, cpus = (tp.track(reference, frame, POINTS, device=device) for device in (gpu_device, "cpu"))
    assert_array_equal(ours.ok, cpus.ok)
    assert_allclose(ours.displacement, cpus.displacement, atol=2e-3)
    assert Status.SATURATED in ours.status and (ours.displacement[:, 0] < -20).any()
