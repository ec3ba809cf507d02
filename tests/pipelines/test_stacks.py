import itertools
import pickle
from functools import cache

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image
from scipy import ndimage

import tiepoint as tp
from benchmarks.homographies import mapped
from benchmarks.stacks import corner_error, faint, rigid, view
from support import texture

SHAPE = (200, 240)
MOTION = rigid(SHAPE, 2.3, (7.4, -5.8))
# With one feature, only correlation can find a fit.
FEATURELESS = {"features": tp.SIFT(max_features=1)}


@cache
def photo():
    return tp.read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))


def pair(scene, motion=MOTION, shape=SHAPE):
    return view(scene, shape, np.eye(3), 0), view(scene, shape, motion, 1)


def registered(reference, frame, device="cpu", **options):
    (found,) = tp.register_many(reference, [frame], device=device, **options)
    return found


def error(found, motion=MOTION):
    return corner_error(found.fit.matrix, motion, found.features_a.image_shape)


@pytest.mark.parametrize("options", [{}, FEATURELESS], ids=["features", "correlation"])
def test_a_photo_s_corners_are_within_a_fiftieth_of_a_pixel(device, options):
    found = registered(*pair(photo()), device, **options)
    assert error(found) < 0.02
    assert (found.features_b.kind == "patch") == bool(options)
    fit, matches = found.fit, pickle.loads(pickle.dumps(found)).matches
    np.testing.assert_array_equal(matches.xy_b, found.features_b.xy[matches.pairs[:, 1]])
    errors = np.linalg.norm(mapped(fit.matrix, matches.xy_a) - matches.xy_b, axis=1)
    np.testing.assert_array_equal(fit.inliers, errors <= fit.threshold)
    assert fit.rms == pytest.approx(np.sqrt(np.mean(errors[fit.inliers] ** 2)))


@pytest.mark.parametrize("options", [{}, FEATURELESS], ids=["features", "correlation"])
def test_a_blurred_and_faint_one_s_are_within_three_tenths(options):
    motion = rigid((400, 400), -2.1, (11.3, 6.6))
    assert error(registered(*pair(faint(photo()), motion, (400, 400)), **options), motion) < 0.3


def test_without_refining_the_fit_is_that_of_register():
    images = pair(photo())
    expected = tp.register(*images, model="rigid", device="cpu").fit
    np.testing.assert_equal(vars(registered(*images, refine=False).fit), vars(expected))


@pytest.mark.parametrize(
    ("model", "motion"),
    [
        ("translation", rigid(SHAPE, 0, (31.3, -22.6))),
        ("similarity", MOTION @ np.diag([1.02, 1.02, 1])),
        ("affine", MOTION @ [[1.02, 0.01, 0], [0, 0.99, 0], [0, 0, 1]]),
        ("homography", MOTION @ [[1, 0, 0], [0, 1, 0], [5e-5, -4e-5, 1]]),
    ],
)
def test_correlation_finds_each_model(model, motion):
    found = registered(*pair(texture(300, 340), motion), model=model, **FEATURELESS)
    assert found.fit.model == model and error(found, motion) < 0.03
    assert found.fit.matrix[2, 2] == 1 and found.fit.matrix[2, :2].any() == (model == "homography")
    assert (found.fit.matrix[:2, :2] == np.eye(2)).all() == (model == "translation")


def stars(seed):
    random, sky = np.random.default_rng(seed), np.zeros((340, 340))
    sky[tuple(random.integers(0, 340, (2, 40)))] = 300 * (1 + random.pareto(1.5, 40).clip(0, 6))
    return ndimage.gaussian_filter(sky, 1.3) + 20


def stamped(image):
    image = image.copy()
    image[4:24, 6:170] = 255 * (texture(20, 164, 5) > np.median(texture(20, 164, 5)))
    return image


def test_faint_stars_at_any_turn():
    motion = rigid(SHAPE, 141, (9.2, 4.7))
    assert error(registered(*pair(stars(0), motion)), motion) < 0.1


def test_hot_pixels_do_not_hold_the_stars_still():
    hot = 3000 * (np.random.default_rng(0).random(SHAPE) < 0.002)
    assert error(registered(*(np.uint16(one + hot) for one in pair(stars(0))))) < 0.1


def test_another_sky_has_no_fit_though_its_brightest_stars_can_be_made_to_meet():
    reference, *frames = (view(stars(seed), SHAPE, np.eye(3), seed) for seed in range(4))
    assert list(tp.register_many(reference, frames, device="cpu")) == [None] * 3


def test_a_time_stamp_does_not_hold_a_faint_scene_still():
    motion = rigid((400, 400), 1.2, (21.3, 16.6))
    images = [stamped(one) for one in pair(faint(photo()), motion, (400, 400))]
    assert error(registered(*images, refine=False), np.eye(3)) < 1
    assert error(registered(*images), motion) < 0.3


def test_a_time_stamp_alone_makes_no_fit():
    images = stamped(photo()[:400, :400]), stamped(np.zeros((400, 400), np.uint8))
    assert registered(*images, refine=False) and registered(*images) is None


def test_min_inliers_says_when_correlation_takes_over():
    images = pair(photo())
    count = int(registered(*images, refine=False).fit.inliers.sum())
    steps = [
        registered(*images, features=tp.SIFT(), min_inliers=least).steps[-1] for least in (count, count + 1)
    ]
    assert steps == ["refined", "correlated"]


def test_light_that_changes_and_a_thing_that_moves_do_not_pull_the_fit():
    scene = texture(300, 340)
    reference, frame = pair(scene)
    frame[:70, :110] = view(scene, SHAPE, rigid(SHAPE, 2.3, (8.2, -5.8)), 2)[:70, :110]
    assert error(registered(reference, frame * np.linspace(40, 60, SHAPE[1]) + 900)) < 0.03


@pytest.mark.parametrize("options", [{}, FEATURELESS], ids=["features", "correlation"])
@pytest.mark.parametrize("hidden_by", ["mask", "frame_mask", "nan"])
def test_what_is_hidden_is_not_followed(hidden_by, options):
    images, shown = np.float32(pair(texture(300, 340))), np.indices(SHAPE)[1] >= 140
    images[:, ~shown] = texture(*SHAPE, 1)[~shown]
    assert error(registered(*images, **options), np.eye(3)) < 0.1
    if hidden_by == "nan":
        images[:, ~shown] = np.nan
    else:
        options = options | {hidden_by: shown}
    assert error(registered(*images, **options)) < 0.1


@pytest.mark.parametrize("scene", [np.asarray, faint])
def test_frames_of_something_else_have_no_fit(scene):
    reference, other = (view(scene(texture(*SHAPE, seed)), SHAPE, np.eye(3), seed) for seed in range(2))
    frames = [other, reference[:, ::-1], np.zeros(SHAPE), np.full(SHAPE, np.nan), reference[:1, :3]]
    assert list(tp.register_many(reference, frames, device="cpu")) == [None] * 5
    assert registered(np.zeros(SHAPE), reference) is None


def test_files_stacks_and_arrays_give_the_same(tmp_path):
    reference, frame = pair(photo())
    Image.fromarray(frame).save(tmp_path / "frame.png")
    Image.fromarray(reference).save(
        tmp_path / "both.tif", save_all=True, append_images=[Image.fromarray(frame)]
    )
    frames = [tmp_path / "both.tif", frame, tmp_path / "frame.png"]
    itself, *others = (one.fit.matrix for one in tp.register_many(frames[0], frames, device="cpu"))
    np.testing.assert_allclose(itself, np.eye(3), atol=0.002)
    np.testing.assert_array_equal(others, [registered(reference, frame).fit.matrix] * 3)


def test_frames_are_taken_as_needed_and_the_reference_is_extracted_once(monkeypatch):
    (reference, frame), taken, extracted = pair(photo()), itertools.count(), []
    extract = tp.SIFT.extract
    monkeypatch.setattr(
        tp.SIFT, "extract", lambda *given, **more: extracted.append(1) or extract(*given, **more)
    )
    results = tp.register_many(reference, (frame for _ in taken), device="cpu")
    reference[:] = 0  # as a camera may reuse its buffer
    assert all(error(found) < 0.02 for found in itertools.islice(results, 3))
    assert (next(taken), len(extracted)) == (3, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "fundamental"}, "model must be one of"),
        ({"min_inliers": 1}, "min_inliers"),
        ({"refine": "yes"}, "refine"),
        ({"features": tp.FAST()}, "descriptors"),
        ({"frames": 3}, "frames must be"),
        ({"frames": [np.zeros(9)]}, "frame 0"),
        ({"frames": ["absent.png"]}, "absent.png"),
        ({"mask": np.ones((5, 5))}, "the reference: mask must have"),
        ({"frame_mask": np.ones((5, 5))}, "frame 0: frame_mask must have"),
        ({"channel": 0}, "within files"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(tp.InputError, match=message):
        list(tp.register_many(**{"reference": texture(40, 50), "frames": [texture(40, 50)]} | change))
