import itertools
import pickle
import pkgutil
import subprocess
import sys
from contextlib import suppress

import cv2 as real
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import tiepoint as tp
from tiepoint.compat import cv2
from tiepoint.compat.cv2 import constants, objects

WITHOUT_OPENCV = """
import sys
sys.modules["cv2"] = None
import numpy as np
from tiepoint.compat import cv2

image = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8).repeat(4, 0).repeat(4, 1)
orb = cv2.ORB_create()
(kp1, des1), (kp2, des2) = orb.detectAndCompute(image, None), orb.compute(image[8:], orb.detect(image[8:]))
matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(des1, des2)
points = [kp1[m.queryIdx].pt for m in matches], [kp2[m.trainIdx].pt for m in matches]
print(round(cv2.estimateAffinePartial2D(*points)[0][1, 2]), matches[0].imgIdx)
try:
    cv2.ORB_create(patchSize=15)
except cv2.error as error:
    print(error.msg)
cv2.imread
"""


def test_it_works_without_opencv():
    run = subprocess.run([sys.executable, "-c", WITHOUT_OPENCV], capture_output=True, text=True)
    fit, refusal = run.stdout.splitlines()
    assert fit == "-8 0" and "does not offer patchSize=15" in refusal and "pip install opencv" in refusal
    assert "no cv2.imread" in run.stderr and "pip install opencv" in run.stderr


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("KeyPoint", ()),
        ("KeyPoint", (1, 2, 3)),
        ("KeyPoint", (1, 2, 3, 4, 5, 6, 7)),
        ("DMatch", ()),
        ("DMatch", (1, 2, 0.5)),
        ("DMatch", (1, 2, 3, 0.5)),
    ],
)
def test_the_stand_ins_take_opencvs_arguments(name, arguments):
    ours, theirs = getattr(objects, f"Plain{name}")(*arguments), getattr(real, name)(*arguments)
    assert all(getattr(ours, field) == getattr(theirs, field) for field in ours.__slots__)


def test_constants_are_opencvs():
    theirs = vars(getattr(real, "xfeatures2d", real)) | vars(real)
    for name in filter(lambda name: name[0].isupper(), vars(constants)):
        if "KAZE" not in name or "KAZE_DIFF_PM_G1" in theirs:
            assert getattr(cv2, name) == theirs[name], name


def test_other_names_pass_through():
    ours = {name for name in vars(cv2) if not name.startswith("__")}
    assert ours & set(dir(real)) <= set(cv2.__all__)
    assert not {module.name for module in pkgutil.iter_modules(cv2.__path__)} & set(dir(real)) - {
        "xfeatures2d"
    }
    assert (cv2.imread, cv2.KeyPoint, cv2.__version__) == (real.imread, real.KeyPoint, real.__version__)
    assert {"imread", "AKAZE_create"} <= set(dir(cv2))
    assert not hasattr(cv2, "no_such_name") and not hasattr(cv2.xfeatures2d, "no_such_name")


def test_xfeatures2d_has_our_detectors_and_passes_the_others_through():
    assert type(cv2.xfeatures2d.SIFT_create()) is cv2.SIFT
    assert type(cv2.xfeatures2d.AKAZE_create()) is type(cv2.xfeatures2d.AKAZE.create()) is cv2.AKAZE
    if hasattr(real, "xfeatures2d"):
        assert cv2.xfeatures2d.FREAK_create is real.xfeatures2d.FREAK_create


def test_errors_are_opencvs_and_ours(monkeypatch):
    with pytest.raises(cv2.error):
        cv2.cvtColor(None, cv2.COLOR_BGR2GRAY)
    with pytest.raises(real.error) as caught:
        cv2.BFMatcher(99)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, tp.InputError) and error.code == real.Error.StsBadArg and "normType" in error.err

    monkeypatch.setenv("TIEPOINT_DEVICE", "cuda:99")
    with pytest.raises(cv2.error) as caught:
        cv2.ORB_create().detect(np.zeros((9, 9), np.uint8))
    assert isinstance(caught.value, tp.DeviceError)


ODD_ARRAYS = st.none() | arrays(
    st.sampled_from(["u1", "i4", "f4", "f8", "?"]),
    array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
)


RANDOM = np.random.default_rng(0)
SHAPES = [
    (0,),
    (4,),
    (0, 2),
    (1, 2),
    (5, 2),
    (5, 1, 2),
    (1, 5, 2),
    (5, 3),
    (12, 12),
    (12, 12, 3),
    (2, 2, 2, 2),
]
# Each with the dtypes that OpenCV documents for it.
CALLS = {
    "detect": (lambda cv, a, b: cv.FastFeatureDetector_create().detect(a, b), ["u1"]),
    "knnMatch": (lambda cv, a, b: cv.BFMatcher().knnMatch(a, b, 2), ["u1", "f4"]),
    "findHomography": (lambda cv, a, b: cv.findHomography(a, b)[0], ["i4", "f4", "f8"]),
    "estimateAffinePartial2D": (lambda cv, a, b: cv.estimateAffinePartial2D(a, b)[0], ["i4", "f4", "f8"]),
    "matchTemplate": (lambda cv, a, b: cv.matchTemplate(a, b, cv.TM_CCOEFF_NORMED), ["u1", "f4"]),
}


@given(ODD_ARRAYS, ODD_ARRAYS)
def test_odd_arrays_raise_nothing_but_an_input_error(a, b):
    for call, _ in CALLS.values():
        with suppress(tp.InputError):
            call(cv2, a, b)


@pytest.mark.parametrize("name", CALLS)
def test_odd_shapes_get_an_answer_wherever_opencv_has_one(name):
    (call, dtypes), answered = CALLS[name], 0
    for dtype, *shapes in itertools.product(dtypes, SHAPES, [None, *SHAPES]):
        a, b = (shape and RANDOM.integers(0, 256, shape).astype(dtype) for shape in shapes)
        if name == "detect" and shapes[1] not in (None, shapes[0][:2]):
            continue  # OpenCV would read beyond such a mask
        if name == "matchTemplate" and (4,) in shapes:
            continue  # a vector is a row to OpenCV 5.0, and an error to 5.1 and to us
        try:
            expected = call(real, a, b)
        except real.error:
            continue
        if expected is not None and np.size(expected):
            assert np.shape(call(cv2, a, b)) == np.shape(expected), (dtype, shapes)
            answered += 1
    assert answered >= 4


@given(arrays(float, st.tuples(st.just(2), st.integers(0, 12), st.just(2))), st.sampled_from([0, 4, 8]))
def test_odd_points_give_a_finite_matrix_or_none(points, method):
    fits = [cv2.findFundamentalMat, cv2.estimateAffine2D, cv2.estimateAffinePartial2D]
    if points.shape[1] >= 4:
        fits.append(cv2.findHomography)
    else:
        with pytest.raises(tp.InputError, match="at least 4"):
            cv2.findHomography(*points, method=method)
    for fit in fits:
        matrix, mask = fit(*points, method=method)
        assert np.isfinite(matrix).all() if matrix is not None else not np.any(mask)


@pytest.mark.parametrize(
    ("make", "option"),
    [
        ("SIFT_create", {"sigma": None}),
        ("FastFeatureDetector_create", {"nonmaxSuppression": np.ones(3)}),
        ("BFMatcher", {"crossCheck": np.ones(3)}),
    ],
)
def test_an_option_of_the_wrong_type_is_named(make, option):
    with pytest.raises(cv2.error, match=next(iter(option))):
        getattr(cv2, make)(**option)
