"""Scripts that work with OpenCV keep working, also where tiepoint computes nothing."""

import importlib
import warnings

import cv2 as real
import numpy as np
import pytest

from support import texture
from tiepoint.compat import cv2
from tiepoint.compat.cv2 import installed

pytestmark = pytest.mark.usefixtures("on_cpu")

IMAGE = texture(130, 140)
ROWS = np.random.default_rng(0).random((1100, 8), np.float32)
A = np.random.default_rng(1).uniform(0, 500, (60, 2)).astype(np.float32)
B = np.vstack([A[:45] * 1.1 + 7, A[45:][::-1]])
AKAZE = "xfeatures2d" if hasattr(real, "xfeatures2d") and not hasattr(real, "AKAZE_create") else ""


@pytest.fixture(autouse=True)
def nothing_said_yet(monkeypatch):
    monkeypatch.setattr(installed, "_warned", set())


def plain(value):
    if isinstance(value, tuple | list):
        return [plain(one) for one in value]
    if isinstance(value, real.KeyPoint | real.DMatch):
        return getattr(value, "pt", None) or value.distance
    return value.get() if isinstance(value, real.UMat) else value


def features(detector):
    return detector.detectAndCompute(IMAGE, None), detector.descriptorSize(), detector.defaultNorm()


def akaze(cv, **options):
    if not hasattr(getattr(real, AKAZE, real), "AKAZE_create"):
        pytest.skip("this OpenCV has no AKAZE")
    return features(getattr(cv, AKAZE, cv).AKAZE_create(**options))


def with_a_setter(cv):
    orb = cv.ORB_create(50)
    orb.setWTA_K(3)
    orb.setFirstLevel(1)
    return features(orb), orb.getFirstLevel()


SCRIPTS = {
    "patchSize": lambda cv: features(cv.ORB_create(patchSize=15)),
    "firstLevel": with_a_setter,
    "edgeThreshold": lambda cv: features(cv.ORB_create(edgeThreshold=5)),
    "nOctaveLayers": lambda cv: features(cv.SIFT_create(20, nOctaveLayers=8)),
    "descriptor_type": lambda cv: akaze(cv, descriptor_type=cv2.AKAZE_DESCRIPTOR_KAZE),
    "nOctaves": lambda cv: akaze(cv, nOctaves=2),
    "type=0": lambda cv: cv.FastFeatureDetector_create(type=0).detect(IMAGE),
    "octave": lambda cv: cv.ORB_create(nlevels=1).compute(IMAGE, [cv.KeyPoint(60, 60, 31, 0, 0, 2)]),
    "FLANN": lambda cv: cv.DescriptorMatcher_create(cv.DescriptorMatcher_FLANNBASED).match(ROWS[:9], ROWS),
    "neighbours": lambda cv: cv.BFMatcher().knnMatch(ROWS[:2], ROWS, 1050),
    "refineIters": lambda cv: cv.estimateAffine2D(A, B, refineIters=0),
    "confidence": lambda cv: cv.findFundamentalMat(A, B + ROWS[:60, :2], cv.FM_RANSAC, 3, 0),
    "mask": lambda cv: cv.matchTemplate(IMAGE, IMAGE[:9, :9], cv.TM_SQDIFF, mask=np.eye(9, dtype=np.uint8)),
    "useHarrisDetector": lambda cv: cv.goodFeaturesToTrack(IMAGE, 20, 0.01, 5, useHarrisDetector=True),
    "winSize": lambda cv: cv.calcOpticalFlowPyrLK(IMAGE, IMAGE[::-1], A / 5, None, winSize=(9, 15))[:2],
    "SIFT for AffineFeature_create": lambda cv: cv.AffineFeature_create(cv.SIFT_create(9), 1).detect(IMAGE),
    "ORB for AffineFeature": lambda cv: cv.AffineFeature.create(backend=cv.ORB_create(9)).detect(IMAGE),
    "ORB for detail": lambda cv: cv.detail.computeImageFeatures2(cv.ORB_create(20), IMAGE).descriptors,
}


@pytest.mark.parametrize("cause", SCRIPTS)
def test_opencv_takes_over_with_one_warning(cause):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found, _ = SCRIPTS[cause](cv2), SCRIPTS[cause](cv2)
    np.testing.assert_equal(plain(found), plain(SCRIPTS[cause](real)))
    assert len(said) == 1 and cause in str(said[0].message) and said[0].filename == __file__


@pytest.mark.parametrize("cause", ["patchSize", "FLANN", "refineIters", "mask"])
def test_without_opencv_it_is_an_error(cause, monkeypatch):
    monkeypatch.setattr(installed, "opencv", None)
    with pytest.raises(cv2.error, match=r"does not offer.*pip install opencv"):
        SCRIPTS[cause](cv2)


@pytest.mark.filterwarnings("ignore:OpenCV computes")
def test_a_detector_comes_back_to_tiepoint_and_is_stored_by_opencv(tmp_path):
    orb = cv2.ORB_create(30, patchSize=15)
    orb.setPatchSize(31)
    np.testing.assert_equal(plain(features(orb)), plain(features(cv2.ORB_create(30))))
    orb.write(str(tmp_path / "orb.yml"))
    (loaded := cv2.ORB_create()).read(str(tmp_path / "orb.yml"))
    assert loaded.getMaxFeatures() == 30


@pytest.mark.filterwarnings("error")
def test_umats_give_umats_as_in_opencv():
    def script(cv):
        image, (a, b) = cv.UMat(IMAGE), map(cv.UMat, (A, B))
        _, descriptors = cv.ORB_create().detectAndCompute(image, None)
        assert all(match.distance == 0 for match in cv.BFMatcher(6).match(descriptors, descriptors))
        scores = cv.matchTemplate(image, IMAGE[:9, :9], cv.TM_CCORR_NORMED)
        return scores, *cv.findHomography(a, b, cv.RANSAC), *cv.estimateAffine2D(a, b)

    for found, expected in zip(script(cv2), script(real), strict=True):
        assert type(found) is type(expected)
        np.testing.assert_allclose(plain(found), plain(expected), atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["findHomography", "findFundamentalMat", "estimateAffine2D"])
def test_usac_params_are_read(name):
    params, moved = cv2.UsacParams(), B + 3 * ROWS[:60, :2]
    params.threshold, params.sampler = 0.7, cv2.SAMPLING_PROSAC
    options = {"method": cv2.USAC_PROSAC, "ransacReprojThreshold": 0.7, "confidence": params.confidence}
    expected = getattr(cv2, name)(A, moved, **options, maxIters=params.maxIterations)
    np.testing.assert_equal(getattr(cv2, name)(A, moved, params), expected)
    np.testing.assert_equal(getattr(cv2, name)(A, moved, params=params), expected)


def test_opencvs_modules_can_be_imported():
    import tiepoint.compat.cv2.aruco as aruco
    from tiepoint.compat.cv2.detail import Blender

    assert aruco is real.aruco and Blender is real.detail.Blender
    assert importlib.import_module("tiepoint.compat.cv2.utils.logging") is real.utils.logging
    assert isinstance(real.AffineFeature_create(real.ORB_create()), cv2.AffineFeature)
    with pytest.raises(ImportError):
        importlib.import_module("tiepoint.compat.cv2.no_such_module")
