"""`optical_flow` against known motions."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

import tiepoint as tp
from benchmarks.rows.flow import middlebury_shares
from results import assert_same
from support import data_path, texture
from tiepoint.devices.plans import Workspace
from tiepoint.flow.cpu.pyramid import build_pyramid
from tiepoint.flow.settings import layout_of
from tiepoint.images.frame import Frame

SCENE = texture(300, 380)
POINTS = np.random.default_rng(0).uniform((40, 40), (220, 160), (150, 2))


def view(x=0, y=0):
    """The scene, moved by so many pixels."""
    moved = ndimage.shift(SCENE.astype(float), (y, x), order=5)[50:253, 60:321]
    return np.rint(moved).clip(0, 255).astype(np.uint8)


A, B = view(), view(3.3, -2.6)


def errors(tracks, motion):
    """Infinite for a lost point."""
    return np.nan_to_num(np.linalg.norm(tracks.displacement - motion, axis=1), nan=np.inf)


@pytest.mark.parametrize("shape", [(203, 261), (48, 64), (97, 51)])
def test_each_level_is_the_last_blurred_and_halved(shape):
    image, layout = texture(*shape), layout_of(shape, 4)
    pyramid, expected = build_pyramid(Frame(image, None, (0, 255)), layout, Workspace()), image.astype(float)
    assert len(layout.planes) == (4 if shape[0] > 200 else 3)
    for plane in layout.planes:
        level = pyramid[plane.offset : plane.end].reshape(-1, plane.pitch)[:, : plane.width]
        np.testing.assert_allclose(level, expected, rtol=1e-6)
        taps = np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256
        expected = ndimage.convolve(expected, taps, mode="nearest")[::2, ::2]


@pytest.mark.parametrize("motion", [(0, 0), (0.25, 0.5), (3.3, -2.6), (-7, 4), (-14.2, 9.7)])
def test_a_shift_is_found(device, motion):
    tracks = tp.optical_flow(A, view(*motion), POINTS, device=device)
    assert errors(tracks, motion).max() < 0.1
    assert np.median(errors(tracks, motion)) < 0.032
    assert tracks.score.min() > 0.97
    assert_same(tracks.xy, POINTS)
    assert not tracks.gradient.any()


@pytest.mark.parametrize(("gain", "offset"), [(0.25, 100), (1, -30), (3, 5000)])
def test_exposure_changes_nothing(device, gain, offset):
    expected = tp.optical_flow(A, B, POINTS, device=device)
    found = tp.optical_flow(A, B * float(gain) + offset, POINTS, value_range=(0, 255), device=device)
    assert errors(found, expected.displacement).max() < 0.005


def test_the_score_is_the_weighted_correlation():
    noisy = B + np.random.default_rng(0).normal(0, 15, B.shape)
    tracks = tp.optical_flow(A, noisy, [[100, 80]], value_range=(0, 255), device="cpu")
    y, x = np.mgrid[-10:11, -10:11].reshape(2, -1)
    u, v = tracks.displacement[0]
    patches = A[80 + y, 100 + x], ndimage.map_coordinates(noisy, [80 + y + v, 100 + x + u], order=1)
    covariance = np.cov(patches, aweights=np.exp(-0.5 * (x * x + y * y) / (0.2 * 21) ** 2))
    assert tracks.score[0] == pytest.approx(
        covariance[0, 1] / np.sqrt(covariance.diagonal().prod()), abs=1e-3
    )


def test_levels_and_a_guess_widen_the_reach(device):
    b, motion = view(16, 12), np.array([16, 12])

    def share(**options):
        return (errors(tp.optical_flow(A, b, POINTS, device=device, **options), motion) < 0.1).mean()

    assert share(levels=1) < 0.1 < 0.9 < share()
    assert share(levels=1, guess=motion + 1) == share(levels=1, guess=np.tile(motion - 1, (150, 1))) == 1
    assert share(guess=[np.nan, 0]) == share(guess=[1e300, 0]) == share()
    assert share(guess=[-1e8, 1e8]) == 0


def test_the_check_and_the_score_each_lose_the_points_of_another_scene():
    other = texture(203, 261, 1)

    def kept(**options):
        return tp.optical_flow(A, other, POINTS, device="cpu", **options).ok.mean()

    assert kept(check=None, min_score=-1) > 0.4
    assert kept(min_score=-1) < 0.15
    assert kept(check=None, min_score=0.9) < 0.02
    assert kept() < 0.1


def test_points_at_the_edge_are_followed_until_they_leave(device):
    inside = [[0, 100], [-0.5, 202.5], [130, 202], [256, 100], [100, 3]]
    outside = [[-0.6, 100], [261, 50], [9, -1e300], [np.nan, 5], [5, np.inf], [259, 100], [100, 1]]
    tracks = tp.optical_flow(A, B, inside + outside, device=device)
    assert errors(tracks, (3.3, -2.6))[:5].max() < 0.15
    assert tracks.status[5:].tolist() == [tp.Status.EDGE] * 7
    assert np.isnan(tracks.displacement[5:]).all()
    assert np.isnan(tracks.gradient[5:]).all()
    np.testing.assert_array_equal(tracks.xy, inside + outside)


def test_flat_and_striped_patches_have_no_texture(device):
    blank, stripes = np.full_like(A, 77), np.tile(A[0], (203, 1))
    for pair in ((blank, blank), (A, blank), (blank, A), (stripes, stripes), (blank * 1.0, A)):
        assert (tp.optical_flow(*pair, POINTS, device=device).status == tp.Status.NO_TEXTURE).all()


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (1, 200), (5, 4), (14, 23)])
def test_tiny_frames(device, shape):
    image = A[: shape[0], : shape[1]]
    tracks = tp.optical_flow(image, image, [[0, 0], [7, 7]], device=device)
    assert tracks.status.tolist() == [tp.Status.OK if shape == (14, 23) else tp.Status.EDGE] * 2
    assert tp.optical_flow(image, image, [], device=device).displacement.shape == (0, 2)


def test_other_forms_of_frame_give_the_same_motion(device):
    expected = tp.optical_flow(A, B, POINTS, device=device)
    for form in (lambda grey: np.dstack([grey] * 3), lambda grey: np.dstack([grey] * 4), np.asfortranarray):
        assert_same(tp.optical_flow(form(A), form(B), POINTS, device=device), expected)
    for form in (lambda grey: grey * np.uint16(16), lambda grey: grey / 1e6, lambda grey: grey - 1e4):
        assert (
            errors(tp.optical_flow(form(A), form(B), POINTS, device=device), expected.displacement).max()
            < 0.01
        )


@pytest.mark.parametrize("options", [{}, {"check": None, "levels": 2, "guess": (2, 0)}, {"window": 41}])
def test_every_device_gives_the_same_bits(gpu_device, options):
    random = np.random.default_rng(1)
    b = ndimage.rotate(B, 9, reshape=False)  # so that some points are lost, in every way
    b[:60, :60] = 9
    for count, dtype in ((256, np.float32), (201, np.float32), (230, np.float32), (256, np.float64)):
        xy = random.uniform(-3, (264, 206), (count, 2)).astype(dtype)
        expected = tp.optical_flow(A, b, xy, device="cpu", **options)
        assert 0.2 < expected.ok.mean() < 0.95
        assert_same(tp.optical_flow(A, b, xy, device=gpu_device, **options), expected)


@pytest.mark.parametrize("window", [5, 15, 33, 81])
def test_any_window(window):
    tracks = tp.optical_flow(A, B, POINTS, window=window, device="cpu")
    assert np.median(errors(tracks, (3.3, -2.6))) < (0.1 if window == 5 else 0.035)


def test_threads_and_later_calls_change_nothing(device, monkeypatch):
    def flow(b):
        return tp.optical_flow(A, b, POINTS, device=device)

    monkeypatch.setenv("TIEPOINT_THREADS", "1")
    frames = [B, A, view(5, 5)]
    expected = pickle.loads(pickle.dumps(list(map(flow, frames))))
    monkeypatch.setenv("TIEPOINT_THREADS", "3")
    with ThreadPoolExecutor(3) as pool:
        for found, wanted in zip(list(pool.map(flow, frames * 3)), expected * 3, strict=True):
            assert_same(found, wanted)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"b": B[1:]}, r"one size, not \(203, 261\) and \(202, 261\)"),
        ({"b": np.where(np.indices(B.shape).sum(0) == 0, np.nan, B)}, r"frame b.*x=0, y=0.*such pixels$"),
        ({"a": A[0]}, "a must have the shape"),
        ({"points": POINTS.T}, "points must have the shape"),
        ({"guess": POINTS[1:]}, "each of the 150 points"),
        ({"window": 20}, "odd"),
        ({"window": [21]}, "window must be a whole number"),
        ({"levels": 0}, "levels"),
        ({"check": 0}, "check"),
    ],
)
def test_bad_input_names_its_cause(device, change, cause):
    with pytest.raises(tp.InputError, match=cause):
        tp.optical_flow(**{"a": A, "b": B, "points": POINTS} | change, device=device)


def test_middlebury():
    data_path("flow")
    right, wrong = middlebury_shares(lambda a, b, xy: tp.optical_flow(a, b, xy, device="cpu").displacement)
    assert right > 0.92
    assert wrong < 0.054
