import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import tiepoint as tp
from support import data_path
from tiepoint.geometry import FINDERS

TRUTH = np.array([[0.9, 0.12, 40], [-0.08, 1.05, 25], [1.5e-4, -1e-4, 1]])
CORNERS = np.array([[0, 0], [800, 0], [800, 600], [0, 600]], float)


def mapped(matrix, xy):
    points = np.column_stack([xy, np.ones(len(xy))]) @ matrix.T
    return points[:, :2] / points[:, 2:]


def matches(count, right, noise=0.5, seed=0):
    """Matches of which the first `right` follow TRUTH."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(0, CORNERS[2], (2, count, 2))
    b[:right] = mapped(TRUTH, a[:right]) + random.normal(0, noise, (right, 2))
    return a, b


def error(matrix, truth=TRUTH, at=CORNERS):
    return np.linalg.norm(mapped(matrix, at) - mapped(truth, at), axis=1).mean()


def fits(a, b, device, **options):
    try:
        tp.find_homography(a, b, device=device, **options)
    except tp.NoFitError:
        return False
    return True


def sift_matches(first, second):
    sift = cv2.SIFT_create(2000)
    (points_a, rows_a), (points_b, rows_b) = (
        sift.detectAndCompute(cv2.imread(str(data_path(f"oxford/{name}.png")), 0), None)
        for name in (first, second)
    )
    kept = [m for m, n in cv2.BFMatcher().knnMatch(rows_a, rows_b, 2) if m.distance < 0.8 * n.distance]
    return [points_a[m.queryIdx].pt for m in kept], [points_b[m.trainIdx].pt for m in kept]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "threshold"), [(37, 3.0), (129, 1.0), (2001, 0.7), (20_000, 3.0)])
def test_inliers_are_exactly_the_matches_within_the_threshold(device, dtype, count, threshold):
    a, b = (xy.astype(dtype) for xy in matches(count, count // 2))
    fit = tp.find_homography(a, b, threshold=threshold, device=device)
    errors = np.linalg.norm(mapped(fit.matrix, a) - b, axis=1)
    np.testing.assert_array_equal(fit.inliers, errors <= threshold, strict=True)
    assert fit.rms == pytest.approx(np.sqrt(np.mean(errors[fit.inliers] ** 2)))
    assert (fit.model, fit.matrix.dtype, fit.matrix[2, 2]) == ("homography", np.float64, 1)
    assert error(fit.matrix) < 1.5


@pytest.mark.parametrize("noise", [0.2, 1.0])
def test_it_is_as_accurate_as_least_squares_on_the_right_matches(device, noise):
    sets = [matches(400, 160, noise, seed) for seed in range(30)]
    ours = np.mean([error(tp.find_homography(a, b, device=device).matrix) for a, b in sets])
    assert ours < 1.03 * np.mean([error(cv2.findHomography(a[:160], b[:160])[0]) for a, b in sets])


def test_a_second_surface_nearby_does_not_pull_the_fit(device):
    a, b = matches(600, 500)
    b[:170, 0] += 6
    assert error(tp.find_homography(a, b, device=device).matrix) < 0.3


@pytest.mark.parametrize("size", [1, 1e-3, 1e5])
@pytest.mark.parametrize("repeats", [1, 3])
def test_four_good_points_give_the_exact_homography(device, size, repeats):
    truth = np.diag([size, size, 1]) @ TRUTH @ np.diag([1 / size, 1 / size, 1])
    a = np.repeat(CORNERS * size, repeats, axis=0)
    fit = tp.find_homography(a, mapped(truth, a), max_iterations=1 if repeats == 1 else 100, device=device)
    np.testing.assert_allclose(fit.matrix, truth, rtol=1e-9)
    assert fit.inliers.all()


def test_exact_points_meet_a_threshold_finer_than_float32(device):
    fit = tp.find_homography(*matches(100, 60, noise=0), threshold=1e-8, device=device)
    np.testing.assert_array_equal(fit.inliers, np.arange(100) < 60)


def test_a_mirror_image_is_found(device):
    a, b = matches(100, 60)
    assert error(tp.find_homography(a, b * (-1, 1), device=device).matrix, TRUTH * [[-1], [1], [1]]) < 1


def test_map_coordinates_are_as_accurate_as_those_near_zero(device):
    a, b = matches(300, 150, noise=0.01)
    near = tp.find_homography(a, b, threshold=0.05, device=device)
    far = tp.find_homography(a + 5e6, b + 4e6, threshold=0.05, device=device)
    np.testing.assert_allclose(mapped(far.matrix, a + 5e6) - 4e6, mapped(near.matrix, a), atol=1e-3)
    np.testing.assert_array_equal(far.inliers, near.inliers)


@pytest.mark.parametrize("wild", [1e9, 1e30, 1e300])
def test_wild_points_are_just_outliers(device, wild):
    a, b = matches(100, 60)
    a[-1], b[-2] = wild, -wild
    assert error(tp.find_homography(a, b, device=device).matrix) < 1


def test_a_small_patch_far_from_the_other_points_is_fitted_well(device):
    a, b = matches(200, 0)
    a, b = a * 10, b * 10
    a[:70] /= 100
    b[:70] = mapped(TRUTH, a[:70]) + np.random.default_rng(1).normal(0, 0.3, (70, 2))
    best = cv2.findHomography(a[:70], b[:70])[0]
    assert error(tp.find_homography(a, b, device=device).matrix, best, a[:70]) < 0.03


LINE = np.linspace((10, 20), (700, 500), 40)
JITTER = np.random.default_rng(0).normal(0, 0.3, (2, 40, 2))


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ([], [], "too few"),
        (CORNERS[:3], CORNERS[:3], "too few"),
        (LINE, LINE + 5, "collinear"),
        (LINE + JITTER[0], LINE + JITTER[1], "collinear"),
        (matches(40, 0)[0], LINE, "collinear"),
        ([[0, 0], [1, 1], [2, 2], [0, 5]], CORNERS, "collinear"),
        (np.ones((40, 2)), LINE, "xy_a are equal"),
        (LINE, np.ones((40, 2)), "xy_b are equal"),
    ],
)
@pytest.mark.parametrize("check_chance", [True, False])
def test_degenerate_points_give_the_reason(device, a, b, reason, check_chance):
    with pytest.raises(tp.NoFitError, match=reason):
        tp.find_homography(a, b, check_chance=check_chance, device=device)


@pytest.mark.parametrize("right", [0, 4])
def test_seven_matches_of_which_three_share_a_target_give_no_fit(device, right):
    for seed in range(10):
        a, b = matches(7, right, seed=seed)
        b[5:] = b[4]
        with pytest.raises(tp.NoFitError, match=r"chance|degenerate"):
            tp.find_homography(a, b, device=device)


def test_pure_noise_seldom_gets_a_fit(device):
    counts = [5, 6, 8, 12, 20, 50, 100, 500] * 25
    assert sum(fits(*matches(count, 0, seed=seed), device) for seed, count in enumerate(counts)) <= 4


def test_repeated_or_crowded_noise_is_still_noise(device):
    found = 0
    for seed in range(25):
        a, b = matches(30, 0, seed=seed)
        found += fits(np.repeat(a, 4, axis=0), np.repeat(b, 4, axis=0), device)
        random = np.random.default_rng(seed)
        found += fits(*(random.normal(xy[random.integers(5, size=200)], 6) for xy in (a, b)), device)
    assert found <= 1


def test_the_chance_test_can_be_skipped(device):
    with pytest.raises(tp.NoFitError, match="no better than chance"):
        tp.find_homography(*matches(100, 0), device=device)
    assert 4 <= tp.find_homography(*matches(100, 0), check_chance=False, device=device).inliers.sum() < 8


@pytest.mark.parametrize(("count", "right"), [(100, 20), (6, 6), (12, 8)])
def test_modest_support_is_found(device, count, right):
    for seed in range(10):
        fit = tp.find_homography(*matches(count, right, 1.0, seed), device=device)
        assert fit.inliers[:right].sum() >= 0.85 * right


def test_many_matches_to_one_point_do_not_hide_the_truth(device):
    for seed in range(5):
        a, b = matches(100, 25, seed=seed)
        b[40:] = b[40]
        assert error(tp.find_homography(a, b, device=device).matrix) < 2


def test_quality_finds_what_uniform_samples_miss_and_cannot_hide_it(device):
    a, b = (xy[::-1] for xy in matches(2000, 30))
    assert not fits(a, b, device, max_iterations=500)
    fit = tp.find_homography(a, b, quality=np.arange(2000), max_iterations=500, device=device)
    assert fit.inliers[-30:].all()
    assert error(tp.find_homography(*matches(2000, 600), quality=np.arange(2000), device=device).matrix) < 0.3


def test_it_stops_once_it_is_confident(device):
    a, b = matches(400, 100)
    needed = np.log(1e-4) / np.log(1 - 0.25**4)
    assert needed <= tp.find_homography(a, b, device=device).iterations <= needed + 1024
    assert tp.find_homography(a, b, confidence=1, max_iterations=70_001, device=device).iterations == 70_001


def test_devices_try_the_same_models(gpu_device):
    # In noise, any other sample would give another answer.
    a, b = matches(300, 0)
    answers = set()
    for seed in (0, 1, 2**40 + 5):
        options = {"seed": seed, "check_chance": False, "max_iterations": 777, "quality": a[:, 0]}
        cpu, gpu = (tp.find_homography(a, b, device=name, **options) for name in ("cpu", gpu_device))
        np.testing.assert_array_equal(cpu.inliers, gpu.inliers)
        answers.add(cpu.inliers.tobytes())
    assert len(answers) == 3


def test_devices_agree(gpu_device):
    cpu, gpu = (tp.find_homography(*matches(1000, 250), device=name) for name in ("cpu", gpu_device))
    assert cpu.iterations == gpu.iterations
    assert error(cpu.matrix, gpu.matrix) < 0.01


def test_threads_change_nothing(device, monkeypatch):
    a, b = matches(9000, 2000)
    monkeypatch.setenv("TIEPOINT_THREADS", "1")
    alone = tp.find_homography(a, b, device=device)
    monkeypatch.setenv("TIEPOINT_THREADS", "3")
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda _: tp.find_homography(a, b, device=device), range(3)):
            np.testing.assert_array_equal(fit.matrix, alone.matrix)


@pytest.mark.parametrize(("scene", "view"), [("graf", 3), ("boat", 4), ("leuven", 6), ("bikes", 5)])
def test_real_matches_give_the_true_homography(device, scene, view):
    fit = tp.find_homography(*sift_matches(f"{scene}/img1", f"{scene}/img{view}"), device=device)
    assert error(fit.matrix, np.loadtxt(data_path(f"oxford/{scene}/H1to{view}.txt"))) < 5


@pytest.mark.parametrize("names", [("graf/img1", "boat/img1"), ("leuven/img1", "bikes/img6")])
def test_unrelated_photos_give_no_fit(device, names):
    with pytest.raises(tp.NoFitError, match="no better than chance"):
        tp.find_homography(*sift_matches(*names), device=device)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"xy_b": np.zeros((90, 2))}, "100 points and xy_b has 90"),
        ({"xy_a": np.zeros((100, 3))}, r"xy_a must have the shape \(N, 2\)"),
        ({"xy_b": np.insert(np.ones((99, 2)), 7, np.nan, axis=0)}, "xy_b is not finite in row 7"),
        ({"xy_a": np.insert(np.ones((99, 2)), 9, np.inf, axis=0)}, "xy_a is not finite in row 9"),
        ({"quality": np.ones(99)}, "quality"),
        ({"quality": np.full(100, np.nan)}, "quality is NaN"),
        ({"threshold": 0}, "threshold"),
        ({"confidence": 1.5}, "confidence"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"seed": -1}, "seed"),
        ({"check_chance": "no"}, "check_chance"),
    ],
)
def test_bad_input_is_named(device, change, message):
    a, b = matches(100, 50)
    with pytest.raises(tp.InputError, match=message):
        tp.find_homography(**{"xy_a": a, "xy_b": b, "device": device} | change)


def test_opencv_shaped_integer_points_give_a_fit_that_pickles():
    a, b = (xy.round().astype(np.int32)[:, None] for xy in matches(100, 50))
    fit = pickle.loads(pickle.dumps(FINDERS["homography"](a, b, device="cpu")))
    assert error(fit.matrix) < 1
    assert "50 of 100 matches" in repr(fit)


def test_a_gpu_call_does_not_import_numba(gpu_device):
    call = f"tp.find_homography(xy := {CORNERS.tolist()}, xy, device={gpu_device!r})"
    script = f"import sys, tiepoint as tp; {call}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_arrays_come_back_in_kind(cupy, device, library):
    place = cupy.asarray if library == "cupy" else lambda xy: pytest.importorskip("torch").tensor(xy).cuda()
    a, b = matches(301, 100)
    expected = tp.find_homography(a, b, quality=a[:, 0], device=device)
    fit = tp.find_homography(place(a), place(b), quality=place(a)[:, 0], device=device)
    for name in ("matrix", "inliers"):
        assert type(getattr(fit, name)) is type(place(a))
        np.testing.assert_array_equal(cupy.from_dlpack(getattr(fit, name)).get(), getattr(expected, name))
