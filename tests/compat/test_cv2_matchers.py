import cv2 as real
import numpy as np
import pytest

import tiepoint as tp
from tiepoint.compat import cv2

pytestmark = pytest.mark.usefixtures("on_cpu")

RANDOM = np.random.default_rng(0)
QUERY, TRAIN, MORE = (RANDOM.integers(0, 256, (count, 32), np.uint8) for count in (30, 40, 25))
MASK = (RANDOM.random((30, 40)) < 0.06).astype(np.uint8)


def plain(result):
    """Tuples of matches as lists of numbers. Ties, which OpenCV leaves in any order, go by index."""
    if isinstance(result, real.DMatch):
        return result.queryIdx, pytest.approx(result.distance, rel=1e-5), result.imgIdx, result.trainIdx
    assert type(result) is tuple
    if result and isinstance(result[0], real.DMatch):
        assert sorted(keys := [(m.queryIdx, m.distance) for m in result]) == keys
        result = sorted(result, key=lambda m: (m.queryIdx, m.distance, m.imgIdx, m.trainIdx))
    return [plain(each) for each in result]


def exact(result):
    if isinstance(result, real.DMatch):
        return result.queryIdx, result.distance, result.imgIdx, result.trainIdx
    return [exact(each) for each in result]


def assert_as_opencv(call):
    found = call(cv2)
    assert exact(found) == plain(call(real))
    assert type(found) is tuple and not any(isinstance(each, list) for each in found)


@pytest.mark.parametrize(
    ("norm", "convert", "radius"),
    [
        (cv2.NORM_L2, np.float32, 520),
        (cv2.NORM_L2, lambda rows: rows / np.float32(7), 75),
        (cv2.NORM_L2, np.uint8, 520),
        (cv2.NORM_L2SQR, np.float32, 270_000),
        (cv2.NORM_L1, np.float32, 2300),
        (cv2.NORM_HAMMING, np.uint8, 118),
        (cv2.NORM_HAMMING2, np.uint8, 89),
    ],
)
def test_every_search_under_every_norm(norm, convert, radius):
    query, train = convert(QUERY), convert(TRAIN)
    assert_as_opencv(lambda cv: cv.BFMatcher(norm).match(query, train))
    assert_as_opencv(lambda cv: cv.BFMatcher(norm).knnMatch(query, train, 2))
    assert_as_opencv(lambda cv: cv.BFMatcher(norm).radiusMatch(query, train, radius))
    assert_as_opencv(lambda cv: cv.BFMatcher_create(norm, True).match(query, train))
    assert_as_opencv(lambda cv: cv.BFMatcher.create(normType=norm, crossCheck=1).knnMatch(query, train, k=1))


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.match(QUERY, TRAIN, MASK),
        lambda m: m.match(queryDescriptors=QUERY, trainDescriptors=TRAIN, mask=MASK),
        lambda m: m.knnMatch(QUERY, TRAIN, 3, MASK),
        lambda m: m.knnMatch(QUERY, trainDescriptors=TRAIN, k=3, mask=MASK, compactResult=True),
        lambda m: m.radiusMatch(QUERY, TRAIN, maxDistance=1e9, mask=MASK),
        lambda m: m.radiusMatch(QUERY, TRAIN, np.inf),
        lambda m: m.knnMatch(QUERY, TRAIN[:1], 2),
        lambda m: m.knnMatch(QUERY, TRAIN, 5000),
        lambda m: m.knnMatch(QUERY, TRAIN[:0], 2),
        lambda m: m.knnMatch(None, TRAIN, 2),
        lambda m: m.match(QUERY, TRAIN[:0]),
        lambda m: m.match(QUERY),
    ],
)
def test_masks_and_too_few_rows(call):
    assert_as_opencv(lambda cv: call(cv.BFMatcher()))


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.match(QUERY),
        lambda m: m.match(QUERY, [MASK, MASK[:, :25]]),
        lambda m: m.match(QUERY, masks=[MASK, None]),
        lambda m: m.knnMatch(QUERY, 3),
        lambda m: m.knnMatch(QUERY, k=2, masks=[MASK, MASK[:, :25]]),
        lambda m: m.radiusMatch(QUERY, 520.0, [MASK, MASK[:, :25]]),
        lambda m: m.match(QUERY, MORE),
        lambda m: m.clone().match(QUERY),
        lambda m: m.clone(True).match(QUERY),
    ],
)
def test_several_train_sets(call, on_device):
    def with_sets(cv):
        matcher = cv.BFMatcher()
        matcher.add([TRAIN])
        matcher.train()
        matcher.add([MORE])
        return call(matcher)

    assert_as_opencv(with_sets)


def test_sets_without_features_keep_their_number_and_match_nothing():
    matcher = cv2.BFMatcher(crossCheck=True)
    matcher.add([None, TRAIN, TRAIN[:0], QUERY])
    assert exact(matcher.match(QUERY)) == [(row, 0, 3, row) for row in range(30)]
    assert len(matcher.getTrainDescriptors()) == 4 and not matcher.empty()
    matcher.clear()
    assert matcher.empty() and matcher.match(QUERY) == matcher.knnMatch(QUERY, None, 1) == ()


def test_compact_radius_results_leave_out_queries_without_a_match():
    whole, compact = (cv2.BFMatcher().radiusMatch(QUERY, TRAIN, 450, None, flag) for flag in (False, True))
    assert 0 < len(compact) < len(whole) and exact(compact) == [each for each in exact(whole) if each]


@pytest.mark.parametrize("kind", ["BruteForce", "BruteForce-L1", "BruteForce-Hamming(2)", 2, 3, 4, 5, 6])
def test_matchers_by_name_and_number(kind):
    assert_as_opencv(lambda cv: cv.DescriptorMatcher_create(kind).match(QUERY, TRAIN))


@pytest.mark.parametrize(
    ("last", "dtype"), [(255, np.uint8), (256, np.float32), (-1, np.float32), (0.5, np.float32)]
)
def test_floats_are_searched_as_bytes_only_if_all_of_them_fit(last, dtype, monkeypatch):
    train, searched, knn = np.float32(TRAIN), [], tp.knn
    train[-1, -1] = last
    monkeypatch.setattr(tp, "knn", lambda *given, **named: searched.extend(given[:2]) or knn(*given, **named))
    assert_as_opencv(lambda cv: cv.BFMatcher().knnMatch(np.float32(QUERY), train, 40))
    assert [rows.dtype for rows in searched] == [dtype, dtype]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cv2.BFMatcher(real.NORM_INF), "normType"),
        (lambda: cv2.DescriptorMatcher.create("Other"), "BruteForce"),
        (lambda: cv2.BFMatcher(crossCheck=True).knnMatch(QUERY, TRAIN, k=2), "crossCheck"),
        (lambda: cv2.BFMatcher().knnMatch(QUERY, TRAIN, 0), "k must"),
        (lambda: cv2.BFMatcher().match(QUERY, TRAIN, MASK.T), r"\(30, 40\)"),
        (lambda: cv2.BFMatcher().match(QUERY, np.float32(TRAIN)), "one type"),
        (lambda: cv2.BFMatcher(cv2.NORM_HAMMING).match(np.float32(QUERY), np.float32(TRAIN)), "uint8"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(cv2.error, match=cause):
        call()


def test_a_list_of_train_rows_is_not_taken_for_masks():
    assert exact(cv2.BFMatcher().match(QUERY, list(TRAIN))) == plain(real.BFMatcher().match(QUERY, TRAIN))
