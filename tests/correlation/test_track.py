import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tiepoint as tp
from benchmarks.speckle import as_bytes, displacement, motion, moved, speckle
from definitions import grid_points
from results import assert_same
from support import data_path
from tiepoint import Status

SHAPE = (140, 171)
MOTION = motion(SHAPE, (3.3, -2.6), (1.01, 0.995), 0.5)
REFERENCE, DEFORMED = as_bytes(speckle(SHAPE)), as_bytes(moved(SHAPE, MOTION))
POINTS = tp.grid((120, 150), 20) + 10
TRUTH = displacement(MOTION, POINTS)


@pytest.mark.parametrize(
    ("refine", "tolerance"), [("peak", 0.15), ("translation", 0.06), ("affine", 0.005), ("quadratic", 0.01)]
)
def test_each_refinement_finds_the_motion_of_points_between_pixels(device, refine, tolerance):
    points = POINTS + np.random.default_rng(0).uniform(-3, 3, POINTS.shape)
    tracks = tp.track(REFERENCE, DEFORMED, points, refine=refine, device=device)
    assert_allclose(tracks.displacement, displacement(MOTION, points), atol=tolerance)
    assert_array_equal(tracks.xy, points)
    assert tracks.ok.all() and (tracks.score > 0.9).all()
    if tolerance <= 0.01:
        assert np.abs(tracks.gradient - (MOTION[:2, :2] - np.eye(2))).max() < 1e-3


def test_a_small_subset_and_search_find_the_motion(device):
    """Their window is wider than a work-group, in a loop that PoCL once miscompiled."""
    options = {"subset": 17, "search": 5, "refine": "peak", "device": device}
    tracks = tp.track(REFERENCE, np.roll(REFERENCE, 2, axis=1), POINTS, **options)
    assert_allclose(tracks.displacement, np.broadcast_to((2, 0), POINTS.shape), atol=0.15)


def test_points_may_have_opencvs_shape_and_are_copied(device):
    points = POINTS[:, None].copy()
    tracks = tp.track(REFERENCE, DEFORMED, points, device=device)
    points[:] = 0
    assert_array_equal(tracks.xy, POINTS)
    assert_allclose(tracks.displacement, TRUTH, atol=0.005)


def test_only_the_quadratic_shape_follows_a_bend(device):
    bent = speckle(SHAPE, lambda xy: xy - 1e-3 * (xy[:, 1:] - 70) ** 2 * [1, 0])
    truth = 1e-3 * (POINTS[:, 1] - 70) ** 2
    affine, quadratic = (
        np.abs(tp.track(REFERENCE, bent, POINTS, refine=refine, device=device).displacement[:, 0] - truth)
        for refine in ("affine", "quadratic")
    )
    assert quadratic.max() < 0.01 < 0.04 < affine.min()


@pytest.mark.parametrize(("subset", "search"), [(11, 4), (31, 25), (67, 7)])
def test_the_search_finds_the_best_score_of_the_definition(device, subset, search):
    points, half = np.array([[80, 70], [85, 66]]), subset // 2
    tracks = tp.track(REFERENCE, DEFORMED, points, subset=subset, search=search, refine="peak", device=device)
    for (x, y), score, found in zip(points, tracks.score, tracks.displacement, strict=True):
        template = REFERENCE[y - half : y + half + 1, x - half : x + half + 1].ravel()
        windows = sliding_window_view(DEFORMED, (subset, subset))[y - half - 4 :, x - half :][:5, :5]
        assert_allclose(score, np.corrcoef(template, windows.reshape(25, -1))[0, 1:].max(), atol=1e-4)
        assert_allclose(found, [3.3, -2.6], atol=0.3)


@pytest.mark.parametrize("shift", [(25, -25), (4, 5), (6, -24)])
def test_every_offset_of_a_wide_search_is_tried(device, shift):
    shifted = np.roll(REFERENCE, shift, (1, 0))
    tracks = tp.track(REFERENCE, shifted, [[80, 70]], search=25, refine="peak", device=device)
    assert_allclose(tracks.displacement, [shift], atol=0.05)


@pytest.mark.parametrize("refine", ["peak", "affine", "quadratic"])
def test_devices_agree(gpu_device, refine):
    noisy = DEFORMED + np.random.default_rng(0).normal(0, 4, SHAPE)
    mask = np.hypot(*(np.indices(SHAPE) - 70)) > 12
    ours, cpus = (
        tp.track(REFERENCE, noisy, tp.grid(SHAPE, 12), refine=refine, mask=mask, guess=MOTION, device=device)
        for device in (gpu_device, "cpu")
    )
    assert_array_equal(ours.status, cpus.status)
    assert_allclose(ours.displacement, cpus.displacement, atol=1e-3)
    assert_allclose(ours.sigma, cpus.sigma, rtol=0.02)
    assert_allclose(ours.score[ours.ok], cpus.score[cpus.ok], atol=1e-4)


def test_threads_and_earlier_calls_change_nothing(monkeypatch):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("TIEPOINT_THREADS", threads)
        results.append(tp.track(REFERENCE, DEFORMED, tp.grid(SHAPE, 8), device="cpu"))
        tp.track(DEFORMED * 1e3, REFERENCE, POINTS, device="cpu")
    assert_same(*results)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.float32) / 255 + 1000,
        lambda image: image * 1e-30,
        lambda image: image + 1e12,
        lambda image: image.astype(">u2") + 60_000,
        lambda image: -image.astype(np.int32),
        lambda image: np.asfortranarray(np.dstack([image] * 3)),
    ],
)
@pytest.mark.parametrize("refine", ["peak", "affine"])
def test_offset_scale_and_dtype_do_not_matter(device, convert, refine):
    plain = tp.track(REFERENCE, DEFORMED, POINTS, refine=refine, device=device)
    tracks = tp.track(convert(REFERENCE), convert(DEFORMED), POINTS, refine=refine, device=device)
    assert_allclose(tracks.displacement, plain.displacement, atol=1e-3)
    assert np.abs(tracks.score).max() <= 1


@pytest.mark.parametrize("options", [{"refine": "peak"}, {}, {"search": 0}])
def test_a_flat_subset_or_window_has_no_texture(device, options):
    flat = np.full(SHAPE, 77, np.uint8)
    for pair in ((flat, DEFORMED), (REFERENCE, flat), (flat, flat), (flat / 3, flat / 3)):
        tracks = tp.track(*pair, POINTS[:3], device=device, **options)
        assert (tracks.status == Status.NO_TEXTURE).all() and not tracks.score.any()
        assert np.isnan(tracks.displacement).all() and np.isnan(tracks.gradient).all()


def test_stripes_and_unrelated_images_are_not_solved(device):
    stripes = np.tile(REFERENCE[0], (SHAPE[0], 1))
    assert (tp.track(stripes, stripes, POINTS, device=device).status == Status.NO_TEXTURE).all()
    assert not tp.track(REFERENCE, speckle(SHAPE, seed=1), POINTS, device=device).ok.any()


@pytest.mark.parametrize("refine", ["peak", "affine"])
def test_a_subset_that_just_fits_is_solved_and_one_that_does_not_is_at_the_edge(device, refine):
    points = [[15, 15], [155, 124], [14, 70], [70, 125], [70, 70], [-1e30, 5], [156, 70]]
    tracks = tp.track(REFERENCE, REFERENCE, points, refine=refine, device=device)
    assert_array_equal(tracks.status, np.array([0, 0, 1, 1, 0, 1, 1]) * Status.EDGE)
    assert np.abs(tracks.displacement[tracks.ok]).max() < 0.1
    leaving = tp.track(REFERENCE, REFERENCE[:, 3:], [[18, 70], [17, 70]], refine=refine, device=device)
    assert leaving.status.tolist() == [Status.OK, Status.EDGE]


@pytest.mark.parametrize("refine", ["peak", "affine"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_nan_pixel_loses_only_subsets_that_reach_it(device, side, refine):
    images = [REFERENCE.astype(np.float32), DEFORMED.astype(np.float32)]
    images[side][65, 85] = np.nan
    tracks = tp.track(*images, POINTS, refine=refine, device=device)
    distance = np.abs(POINTS + side * TRUTH - [85, 65]).max(1)
    assert (tracks.status[distance < (15 if side else 1)] == Status.MISSING_PIXELS).all()
    assert tracks.ok[distance > (18 if side else 1)].all() and not tracks.ok.all()
    assert_allclose(
        tracks.displacement[tracks.ok], TRUTH[tracks.ok], atol=0.15 if refine == "peak" else 0.005
    )


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 0), (np.uint8, 255), (np.uint16, 65535)])
@pytest.mark.parametrize("side", [0, 1])
def test_a_dead_or_saturated_pixel_moves_no_point(device, side, dtype, value):
    images = [REFERENCE.astype(dtype), DEFORMED.astype(dtype)]
    images[side][60, 80] = value
    assert_allclose(tp.track(*images, POINTS, device=device).displacement, TRUTH, atol=0.05)


@pytest.mark.parametrize("change", [{"stretch": (1.1, 1.1)}, {"degrees": 30}])
def test_features_recover_a_zoom_or_a_turn(device, change):
    shape, points = (300, 300), tp.grid((170, 170), 20) + 65
    matrix = motion(shape, **change)
    tracks = tp.track(speckle(shape), moved(shape, matrix), points, guess="features", device=device)
    assert_allclose(tracks.displacement, displacement(matrix, points), atol=0.03)
    if "degrees" in change:
        assert np.abs([(strain := tp.strain(tracks)).major, strain.minor]).max() < 5e-4


def test_each_kind_of_guess_reaches_beyond_the_search(device):
    crop, truth, points = DEFORMED[:, 30:], TRUTH[3::6] - [30, 0], POINTS[3::6]
    matrix = MOTION - [[0, 0, 30], [0, 0, 0], [0, 0, 0]]
    options = {"search": 3, "validate": False, "device": device}
    assert not tp.track(REFERENCE, crop, points, **options).ok.any()
    earlier = tp.track(REFERENCE, crop, points, search=0, guess=matrix, device=device)
    for guess in (truth + 2, [-27, -3], 2 * matrix, earlier):
        tracks = tp.track(REFERENCE, crop, points, guess=guess, **options)
        assert_allclose(tracks.displacement, truth, atol=0.005)


@pytest.mark.parametrize("validate", [False, True])
def test_lost_points_are_retried_from_their_neighbours(device, validate):
    matrix = motion(SHAPE, degrees=12)
    turned, points = moved(SHAPE, matrix), tp.grid((110, 140), 12) + 15
    assert not tp.track(REFERENCE, turned, points[:1], search=2, validate=False, device=device).ok.any()
    tracks = tp.track(REFERENCE, turned, points, search=2, validate=validate, device=device)
    assert_allclose(tracks.displacement, displacement(matrix, points), atol=0.01)


def test_points_beside_a_masked_crack_follow_their_own_side(device):
    opened = speckle(SHAPE, lambda xy: xy - np.where(xy[:, :1] < 85, [-1.3, 0.4], [1.6, -0.7]))
    opened[:, 83:88] = 0
    mask = np.ones(SHAPE, bool)
    mask[:, 83:87] = False
    points = [[79.5, 60.25], [81, 80], [89.3, 70], [85, 70]]
    results = [
        tp.track(np.where(mask, REFERENCE, filling), opened, points, mask=mask, device=device)
        for filling in (REFERENCE, 0, np.nan)
    ]
    assert_allclose(results[0].displacement[:3], [[-1.3, 0.4], [-1.3, 0.4], [1.6, -0.7]], atol=0.03)
    assert results[0].status[3] == Status.MASKED
    for other in results[1:]:
        assert_array_equal(other.displacement, results[0].displacement)
        assert_array_equal(other.status, results[0].status)


def test_no_points_give_no_tracks(device):
    tracks = tp.track(REFERENCE, DEFORMED, [], device=device)
    assert tracks.gradient.shape == (0, 2, 2) and tp.strain(tracks).exx.shape == (0,)


def test_a_grid_holds_the_subsets_that_fit_the_mask():
    mask = np.random.default_rng(0).random((40, 50)) > 0.02
    assert tp.grid(mask.shape, 3, 5, mask * 255).tolist() == grid_points(mask, 3, 5)
    assert tp.grid((9, 11), 4, (7, 3), np.indices((9, 11))[1] < 10).tolist() == [[3, 1], [3, 5]]
    assert tp.grid((30, 50), 10).shape == (0, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"subset": 30}, "odd"),
        ({"subset": 141}, "larger than"),
        ({"refine": "cubic"}, "one of"),
        ({"refine": "peak", "search": 0}, "search"),
        ({"subset": (31, 10)}, "odd"),
        ({"subset": (31, 31, 31)}, "a width and a height"),
        ({"subset": (31, 141)}, "larger than"),
        ({"highpass": 0}, "highpass"),
        ({"points": [1, 2]}, "shape"),
        ({"guess": "sift"}, "features"),
        ({"guess": np.zeros((2, 2))}, "shape"),
        ({"mask": np.ones((3, 3))}, "mask"),
        ({"deformed": np.zeros((0, 5))}, "deformed"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(tp.InputError, match=message):
        tp.track(**{"reference": REFERENCE, "deformed": DEFORMED, "points": POINTS, **changes}, device="cpu")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_cupy_arrays_come_back_as_cupy(cupy, dtype):
    images, mask = [cupy.asarray(image, dtype) for image in (REFERENCE, DEFORMED)], cupy.ones(SHAPE)
    single = tp.track(*images, cupy.asarray(POINTS), mask=mask, guess="features")
    for tracks in (single, *tp.track_series([*images, images[1]], POINTS, update=1)):
        assert_allclose(tracks.displacement.get(), TRUTH, atol=0.005)
        assert isinstance(tp.strain(tracks).exx, cupy.ndarray)


@pytest.mark.parametrize("points", [POINTS, np.float32([[-5, 9], *POINTS]), POINTS[:0], tp.grid(SHAPE, 3)])
def test_peaks_from_cupy_arrays_are_those_from_numpy(cupy, points):
    given = cupy.asarray(points)
    found = tp.track(cupy.asarray(REFERENCE), cupy.asarray(DEFORMED), given, refine="peak")
    given[:] = 0
    expected = tp.track(REFERENCE, DEFORMED, points, refine="peak", device="cuda")
    for name in ("xy", "displacement", "gradient", "score", "status", "sigma"):
        np.testing.assert_array_equal(getattr(found, name).get(), getattr(expected, name), strict=True)


def test_the_challenges_rigid_shifts(device):
    folder = data_path("dic/sample3_shift")
    # OpenCL on a CPU would take a minute over them all.
    steps = (3, 10) if device.startswith("opencl") else range(11)
    frames = [folder / "reference.png", *(folder / f"shift_{step:02}.png" for step in steps)]
    for step, tracks in zip(
        steps, tp.track_series(frames, tp.grid((512, 512), 16), device=device), strict=True
    ):
        error = tracks.displacement - step / 10
        assert np.nanmax(np.abs(np.nanmean(error, 0))) <= 0.001 and np.nanstd(error, 0).max() <= 0.0045
        assert (tracks.status[~tracks.ok] == Status.EDGE).all() and tracks.ok.mean() > 0.9


def test_the_challenges_sine(device):
    folder = data_path("dic/sample14_sine")
    reference, deformed = (tp.read_image(folder / name) for name in ("reference.png", "L5.png"))
    tracks = tp.track(reference, deformed, tp.grid(reference.shape, 40), device=device)
    truth = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)[tracks.xy[:, 0].astype(int), 1]
    assert np.sqrt(np.mean((tracks.displacement[:, 0] - truth) ** 2)) <= 0.016


def test_the_challenges_plate_agrees_with_dice(device):
    folder = data_path("dic/sample12_plate_hole")
    dice = np.loadtxt(folder / "dice_result_11.csv", delimiter=",", skiprows=1)
    images = (tp.read_image(folder / f"frame_{number}.png") for number in ("00", "11"))
    tracks = tp.track(*images, dice[:, :2], subset=27, device=device)
    assert np.median(np.hypot(*(tracks.displacement - dice[:, 2:]).T)) <= 0.02
