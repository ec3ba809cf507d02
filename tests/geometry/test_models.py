"""What holds for every model."""

import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

import tiepoint as tp
from geometry.scenes import MAPS, SAMPLE_SIZES, distance_from_truth, errors, matches
from tiepoint.geometry.find import FINDERS


@pytest.fixture(params=FINDERS)
def model(request):
    return request.param


@pytest.fixture
def find(model, device):
    return lambda a, b, **options: FINDERS[model](a, b, device=device, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "threshold"), [(67, 2.0), (129, 1.0), (2001, 0.4), (20_000, 3.0)])
def test_inliers_are_exactly_the_matches_within_the_threshold(model, find, dtype, count, threshold):
    a, b = (xy.astype(dtype) for xy in matches(model, count, 2 * count // 3))
    fit = find(a, b, threshold=threshold)
    found = errors(model, fit.matrix, a, b)
    np.testing.assert_array_equal(fit.inliers, found <= threshold, strict=True)
    assert fit.rms == pytest.approx(np.sqrt(np.mean(found[fit.inliers] ** 2)))
    assert (fit.model, fit.threshold, fit.matrix.dtype) == (model, threshold, np.float64)
    assert distance_from_truth(model, fit.matrix) < 0.25


@pytest.mark.parametrize("noise", [0, 0.5])
def test_the_matrix_has_its_model_s_form(model, find, noise):
    matrix = find(*matches(model, 100, 70, noise)).matrix
    if model == "fundamental":
        sizes = np.linalg.svd(matrix, compute_uv=False)
        assert np.linalg.norm(matrix) == pytest.approx(1) and sizes[2] < 1e-12 * sizes[1]
    else:
        assert matrix[2, 2] == 1 and matrix[2, :2].any() == (model == "homography")
    if model in ("similarity", "rigid"):
        assert (matrix[0, 0], matrix[0, 1]) == (matrix[1, 1], -matrix[1, 0])
    if model == "rigid":
        assert np.hypot(*matrix[:2, 0]) == pytest.approx(1, abs=1e-6)
    if model == "translation":
        assert matrix[:2, :2].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("model", ["rigid", "translation"])
def test_a_model_that_keeps_lengths_is_least_squares_that_does(model, find):
    a, b = matches(model, 400, 160, 0.5)
    b[:160] *= 1.001
    b[160:] *= 5  # so that the two sides differ in extent
    centre_a, centre_b = a[:160].mean(0), b[:160].mean(0)
    turn = orthogonal_procrustes(a[:160] - centre_a, b[:160] - centre_b)[0] if model == "rigid" else np.eye(2)
    assert errors(model, find(a, b).matrix, a, (a - centre_a) @ turn + centre_b).max() < 0.03


@pytest.mark.parametrize(
    ("model", "peer"), [("affine", cv2.estimateAffine2D), ("similarity", cv2.estimateAffinePartial2D)]
)
def test_it_is_as_accurate_as_least_squares_on_the_right_matches(model, find, peer):
    sets = [matches(model, 400, 160, 1.0, seed) for seed in range(30)]
    ours = [find(a, b).matrix for a, b in sets]
    best = [np.vstack([peer(a[:160], b[:160], ransacReprojThreshold=50)[0], (0, 0, 1)]) for a, b in sets]
    ours, best = (np.mean([distance_from_truth(model, matrix) for matrix in each]) for each in (ours, best))
    assert ours < 1.03 * best


# Below these shares, so few successes are predicted that none at all would pass.
LOW_SHARES = {
    "similarity": (0.05, 0.1),
    "affine": (0.05, 0.1),
    "homography": (0.1, 0.15),
    "fundamental": (0.3, 0.4),
}


@pytest.mark.parametrize(
    ("model", "share"),
    [(model, share) for model, low in LOW_SHARES.items() for share in (*low, 0.25, 0.5, 0.9)],
)
def test_it_succeeds_as_often_as_predicted(model, device, share):
    count, right, trials = 400, round(400 * share), 40
    clean = math.comb(right, SAMPLE_SIZES[model]) / math.comb(count, SAMPLE_SIZES[model])
    samples = min(math.ceil(1 / clean), 10_000)  # where it can be afforded, two searches in three succeed
    predicted = 1 - (1 - clean) ** samples
    found = 0
    for seed in range(trials):
        pair = matches(model, count, right, 0.1, seed)
        (fit,) = tp.fit_many([pair], model=model, max_iterations=samples, seed=seed, device=device)
        found += fit is not None and fit.inliers[:right].mean() > 0.9
    # Refinement can only add successes, from samples that are nearly right.
    assert found >= trials * predicted - 2.5 * math.sqrt(trials * predicted * (1 - predicted)) > 0


def test_pure_noise_seldom_gets_a_fit(model, device):
    counts = [SAMPLE_SIZES[model] + more for more in (1, 2, 4, 8, 16, 50, 100, 500)] * 25
    sets = (matches(model, count, 0, seed=seed) for seed, count in enumerate(counts))
    assert sum(fit is not None for fit in tp.fit_many(sets, model=model, device=device)) <= 4
    with pytest.raises(tp.NoFitError, match="no better than chance"):
        FINDERS[model](*matches(model, 100, 0), device=device)


def test_repeated_or_crowded_noise_is_still_noise(model, device):
    sets = []
    for seed in range(25):
        noise, random = matches(model, 30, 0, seed=seed), np.random.default_rng(seed)
        sets.append([np.repeat(xy, 4, axis=0) for xy in noise])
        sets.append([random.normal(xy[random.integers(5, size=200)], 6) for xy in noise])
    assert sum(fit is not None for fit in tp.fit_many(sets, model=model, device=device)) <= 1


def test_minimal_input_is_fitted_exactly(model, find):
    for seed in range(10):
        count = max(SAMPLE_SIZES[model], 2)  # one point has no extent to be normalised by
        a, b = matches(model, count, count, noise=0, seed=seed)
        fit = find(a, b)
        assert errors(model, fit.matrix, a, b).max() < 1e-8
        if model in MAPS:  # seven matches can have three fundamental matrices
            np.testing.assert_allclose(fit.matrix, MAPS[model], rtol=1e-7)


def test_exact_points_meet_a_threshold_finer_than_float32(model, find):
    fit = find(*matches(model, 100, 60, noise=0), threshold=1e-8)
    np.testing.assert_array_equal(fit.inliers, np.arange(100) < 60)


def test_too_few_or_equal_points_give_the_reason(model, find):
    a, b = matches(model, 40, 40)
    for count in (0, SAMPLE_SIZES[model] - 1):
        with pytest.raises(tp.NoFitError, match="too few"):
            find(a[:count], b[:count])
    with pytest.raises(tp.NoFitError, match="xy_b are equal"):
        find(a, np.ones_like(b))


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("check_chance", [True, False])
def test_collinear_points_fix_only_a_similarity_or_less(model, find, noise, check_chance):
    a, b = np.random.default_rng(0).normal(np.linspace((10, 20), (700, 500), 40), noise, (2, 40, 2))
    if model == "similarity":
        np.testing.assert_allclose(find(a, 2 * b).matrix[:2, :2], 2 * np.eye(2), atol=0.002)
    elif model in ("rigid", "translation"):
        np.testing.assert_allclose(find(a, b + 5).matrix[:2, :2], np.eye(2), atol=0.002)
    else:
        with pytest.raises(tp.NoFitError, match="collinear"):
            find(a, b + 5, check_chance=check_chance)


def test_seven_matches_of_which_three_share_a_target_give_no_fit(model, find):
    for seed in range(10):
        a, b = matches(model, 7, 0, seed=seed)
        b[5:] = b[4]
        with pytest.raises(tp.NoFitError, match=r"chance|degenerate"):
            find(a, b)


def test_many_matches_to_one_point_do_not_hide_the_truth(model, find):
    for seed in range(5):
        a, b = matches(model, 130, 40, seed=seed)
        b[60:] = b[60]
        assert distance_from_truth(model, find(a, b).matrix) < 0.5


def test_map_coordinates_are_as_accurate_as_those_near_zero(model, find):
    a, b = matches(model, 300, 200, noise=0.01)
    near, far = find(a, b, threshold=0.05), find(a + 5e6, b + 4e6, threshold=0.05)
    np.testing.assert_array_equal(far.inliers, near.inliers)
    a, b = a[:200], b[:200]
    expected = errors(model, near.matrix, a, b)
    np.testing.assert_allclose(errors(model, far.matrix, a + 5e6, b + 4e6), expected, atol=1e-3)


@pytest.mark.parametrize("wild", [1e9, 1e30, 1e300])
def test_wild_points_are_just_outliers(model, find, wild):
    a, b = matches(model, 100, 70)
    a[-1], b[-2] = wild, -wild
    assert distance_from_truth(model, find(a, b).matrix) < 0.3


def test_quality_finds_what_uniform_samples_miss(model, find):
    a, b = (xy[::-1] for xy in matches(model, 2000, 80))
    assert find(a, b, quality=np.arange(2000), max_iterations=600).inliers[-80:].mean() > 0.95


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, ">f8"])
def test_quality_is_an_order_in_which_ties_keep_their_rows(device, dtype):
    a, b = matches("affine", 300, 0)  # in noise, any other order would give another answer
    quality = np.random.default_rng(0).normal(0, 9, 300).astype(dtype)
    quality[::5], quality[1::9], quality[2::11] = 0.0, -0.0, quality[0]
    if dtype != np.int8:
        quality[[7, 8, 13]] = np.inf, -np.inf, np.finfo(dtype).smallest_subnormal
    order = np.argsort(-quality.astype(float), kind="stable")
    options = {"check_chance": False, "max_iterations": 300, "device": device}
    fit = tp.find_affine(a, b, quality=quality, **options)
    ranked = tp.find_affine(a, b, quality=-np.argsort(order), **options)
    presorted = tp.find_affine(a[order], b[order], quality=-np.arange(300), **options)
    np.testing.assert_equal(vars(fit), vars(ranked))
    np.testing.assert_array_equal(fit.inliers[order], presorted.inliers)


def test_devices_try_the_same_models(model, gpu_device):
    # In noise, any other sample would give another answer.
    a, b = matches(model, 300, 0)
    answers = set()
    for seed in (0, 1, 2**40 + 5):
        options = {"seed": seed, "check_chance": False, "max_iterations": 777, "quality": a[:, 0]}
        cpu, gpu = (FINDERS[model](a, b, device=name, **options) for name in ("cpu", gpu_device))
        np.testing.assert_array_equal(cpu.inliers, gpu.inliers)
        answers.add(cpu.inliers.tobytes())
    assert len(answers) > 1 or model == "translation"  # whose samples take in every match


def test_devices_agree(model, gpu_device):
    a, b = matches(model, 1000, 450)
    cpu, gpu = (FINDERS[model](a, b, device=name) for name in ("cpu", gpu_device))
    assert cpu.iterations == gpu.iterations
    np.testing.assert_allclose(
        *(errors(model, fit.matrix, a[:450], b[:450]) for fit in (cpu, gpu)), atol=0.01
    )


def test_threads_change_nothing(model, find, monkeypatch):
    a, b = matches(model, 9000, 4000)
    monkeypatch.setenv("TIEPOINT_THREADS", "1")
    alone = find(a, b)
    monkeypatch.setenv("TIEPOINT_THREADS", "3")
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda _: find(a, b), range(3)):
            np.testing.assert_array_equal(fit.matrix, alone.matrix)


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
def test_bad_input_is_named(model, device, change, message):
    a, b = matches(model, 100, 50)
    with pytest.raises(tp.InputError, match=message):
        FINDERS[model](**{"xy_a": a, "xy_b": b} | change, device=device)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_arrays_come_back_in_kind(cupy, model, find, library):
    place = cupy.asarray if library == "cupy" else lambda xy: pytest.importorskip("torch").tensor(xy).cuda()
    a, b = matches(model, 301, 200)
    a = a.astype(np.float32)
    expected = find(a, b, quality=a[:, 0])
    for fit in find(place(a), place(b), quality=place(a)[:, 0]), find(place(a), b, quality=a[:, 0]):
        for name in ("matrix", "inliers"):
            assert type(getattr(fit, name)) is type(place(a))
            np.testing.assert_array_equal(cupy.from_dlpack(getattr(fit, name)).get(), getattr(expected, name))
    with pytest.raises(tp.NoFitError, match="too few"):
        find(place(a[:0]), place(b[:0]))


@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize(("count", "right", "ranked"), [(301, 250, False), (1000, 350, True), (7, 7, True)])
def test_float32_on_the_gpu_gives_the_fit_of_host_arrays(cupy, model, library, count, right, ranked):
    place = cupy.asarray if library == "cupy" else lambda xy: pytest.importorskip("torch").tensor(xy).cuda()
    a, b = (xy.astype(np.float32) for xy in matches(model, count, right, 0.01))
    quality = (a[:, 0] - 400).round(-1) if ranked else None
    expected = FINDERS[model](a, b, quality=quality, device="cuda")
    fit = FINDERS[model](place(a), place(b), quality=place(quality) if ranked else None)
    assert type(fit.matrix) is type(fit.inliers) is type(place(a))
    on_host = {name: cupy.from_dlpack(getattr(fit, name)).get() for name in ("matrix", "inliers")}
    np.testing.assert_equal(vars(fit) | on_host, vars(expected))


def test_float32_on_the_gpu_gets_the_same_errors(cupy, model):
    a, b = (cupy.asarray(xy, np.float32) for xy in matches(model, 100, 0))
    for arrays, quality, kind, message in [
        ((a, b), None, tp.NoFitError, "chance"),
        ((a[:1], b[:1]), None, tp.NoFitError, "equal" if model == "translation" else "too few"),
        ((a, b * 0), None, tp.NoFitError, "xy_b are equal"),
        ((a, b[1:]), None, tp.InputError, "xy_b has 99"),
        ((a, b / 0), None, tp.InputError, "xy_b is not finite in row 0"),
        ((a, b), a[:, 0] * np.nan, tp.InputError, "quality is NaN"),
        ((a, b), a, tp.InputError, "a number for each"),
    ]:
        with pytest.raises(kind, match=message):
            FINDERS[model](*arrays, quality=quality)
