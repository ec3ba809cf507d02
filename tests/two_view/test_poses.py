"""A relative pose through the jobs that take a model: guiding, registering, drawing and the command."""

import numpy as np
import pytest

import tiepoint as tp
from geometry.pose_scenes import FISHEYE, LENSES, WIDE, error_of, room, views
from geometry.scenes import MOVE
from support import counted_transfers, texture
from tiepoint import plot
from tiepoint.geometry.models.relative_pose import RELATIVE_POSE
from tiepoint.plot import scene
from tiepoint.two_view.many import match_and_fit_many
from tiepoint.two_view.pair import fit_options


@pytest.mark.parametrize("lens", ["skewed", "distorted", "fisheye", "sphere"])
@pytest.mark.parametrize("move", [MOVE, np.zeros(3)])
def test_a_pose_guides_matching(lens, move):
    camera = LENSES[lens]
    a, b, _ = views(200, 150, noise=0.1, lenses=(camera, camera), move=move)
    fit = tp.find_relative_pose(a, b, camera)
    rows = np.random.default_rng(0).integers(0, 256, (200, 32), np.uint8)
    features = (tp.Features(xy, descriptors=rows, metric="l2") for xy in (a, b))
    kept = [i for i, j in tp.match(*features, guide=fit, ratio=None).pairs if i == j]
    off_pole = np.flatnonzero(a[:150, 1] > 1)  # where a panorama's whole row is one point
    assert len(kept) <= 152 and np.isin(off_pole, kept).all()


def test_an_absolute_pose_is_no_guide():
    _, xy, xyz = views(20, 20)
    features = tp.Features(xy, descriptors=np.eye(20, dtype=np.uint8), metric="l2")
    with pytest.raises(tp.InputError, match="must relate two images"):
        tp.match(features, features, guide=tp.find_absolute_pose(xy, xyz, LENSES["pinhole"]))


def test_register_finds_the_pose_between_two_lenses_and_it_is_drawn_as_curves(device):
    a, b = room(WIDE, False), room(FISHEYE, True)
    found = tp.register(a, b, camera_a=WIDE, camera_b=FISHEYE, device=device)
    assert error_of(found.fit) < 1 and found.steps == ("plain",)
    matches = found.matches
    alone = tp.find_relative_pose(
        matches.xy_a, matches.xy_b, WIDE, FISHEYE, quality=-matches.ratio, device=device
    )
    np.testing.assert_equal(vars(found.fit), vars(alone))
    groups = scene.epipolar_links(matches, found.fit, [a.shape, b.shape], 400, 12)
    assert len(groups) > 8 and plot.epipolar(a, b, matches, found.fit).collections
    for _, ends, lines in groups:
        assert np.linalg.norm(lines[:, :1] - ends, axis=2).min(0).max() < 2


def test_a_warm_register_with_a_pinhole_waits_once_even_for_a_bare_matrix(gpu_device, monkeypatch):
    counts, images = counted_transfers(monkeypatch, gpu_device), (room(WIDE, False), room(WIDE, True))
    for _ in range(3):
        counts.clear()
        found = tp.register(*images, camera_a=WIDE.matrix, device=gpu_device)
    assert counts == {"uploads": 2, "downloads": 1, "waits": 1} and error_of(found.fit) < 1
    with pytest.raises(tp.NoFitError, match="uncertain by"):
        tp.register(*images, camera_a=WIDE, max_uncertainty=1e-3, effort="fast", device=gpu_device)
    tp.release_memory()


def test_each_photo_of_a_batch_has_its_own_camera(device):
    cameras, pairs = [WIDE, FISHEYE, WIDE, WIDE], [(0, 1), (0, 3), (0, 2)]
    images = room(WIDE, False), room(FISHEYE, True), room(WIDE, True), np.zeros(WIDE.shape)
    features = [tp.SIFT().extract(image, device="cpu") for image in images]
    batches = match_and_fit_many(
        features, pairs, 0.8, RELATIVE_POSE, fit_options(RELATIVE_POSE), device, cameras
    )
    first, blank, second = (fit for batch in batches for fit in batch.fits)
    assert blank is None and error_of(first) < 1 and error_of(second) < 1


def test_register_refuses_unrelated_photos_and_cameras_that_do_not_suit():
    image = room(WIDE, False)
    with pytest.raises(tp.NoFitError):
        tp.register(image, texture(240, 320, seed=5), camera_a=WIDE, effort="fast")
    for options, message in [
        ({"camera_a": FISHEYE}, "image_a is 320 × 240 pixels, but the calibration is for another image size"),
        ({"camera_a": WIDE, "model": "homography"}, "homography has no use for camera_a"),
        ({"model": "relative_pose"}, "needs camera_a"),
    ]:
        with pytest.raises(tp.InputError, match=message):
            tp.register(image, image, **options)
