"""What holds for every extractor, on every device."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial import KDTree

import tiepoint as tp
from results import assert_same
from support import refuse_large_buffers, skip_unless_large, texture
from tiepoint.devices.call import Call
from tiepoint.devices.plans import cached_bytes

EXTRACTORS = {
    "sift": tp.SIFT(),
    "sift-upsampled": tp.SIFT(upsample=True, root=False, ranking="contrast"),
    "akaze": tp.AKAZE(),
    "fast": tp.FAST(),
    "corners": tp.Corners(),
    "orb": tp.ORB(),
}
PHOTO = texture(203, 261)


@pytest.fixture(params=EXTRACTORS)
def extractor(request):
    return EXTRACTORS[request.param]


@pytest.fixture(params=[name for name, extractor in EXTRACTORS.items() if extractor.descriptor_size])
def describer(request):
    return EXTRACTORS[request.param]


def keeping(extractor, count):
    return dataclasses.replace(extractor, max_features=count)


def with_one_ranking(extractor):
    """ORB keeps the strongest of each level, and ranks twice. Its own tests cover that."""
    is_orb = isinstance(extractor, tp.ORB)
    return dataclasses.replace(extractor, levels=1, ranking="fast") if is_orb else extractor


def share_within(a, b, distance):
    return (KDTree(b.xy).query(a.xy)[0] <= distance).mean()


@pytest.mark.parametrize("shape", [(203, 261), (71, 224), (129, 67)])
def test_every_device_and_every_run_gives_the_same_bits(extractor, gpu_device, shape):
    expected = extractor.extract(texture(*shape), device="cpu")
    assert len(expected) > 0
    for _ in range(3):  # direct, recorded and replayed
        assert_same(extractor.extract(texture(*shape), device=gpu_device), expected)


def test_the_thread_count_changes_nothing(extractor, monkeypatch):
    results = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("TIEPOINT_THREADS", threads)
        results.append(extractor.extract(texture(531, 603), device="cpu"))
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])


def test_threads_and_later_calls_do_not_disturb_a_result(extractor, device):
    images = [texture(131, 157, seed) for seed in range(3)]
    expected = [pickle.loads(pickle.dumps(extractor.extract(image, device=device))) for image in images]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda image: extractor.extract(image, device=device), images * 3))
    for result, wanted in zip(results, expected * 3, strict=True):
        assert_same(result, wanted)


def test_a_small_image_after_a_larger_one_gives_what_a_fresh_start_gives(extractor, device):
    tp.release_memory()
    fresh = extractor.extract(texture(71, 224), device=device)
    tp.release_memory()
    extractor.extract(PHOTO * 1e6, value_range=(0, 255), device=device)
    assert_same(extractor.extract(texture(71, 224), device=device), fresh)


def test_points_of_an_image_turned_half_round_have_no_offset(extractor, device):
    image = texture(240, 320)
    upright, turned = (extractor.extract(view, device=device) for view in (image, image[::-1, ::-1]))
    back = [319, 239] - turned.xy
    distance, nearest = KDTree(back).query(upright.xy)
    offsets = (back[nearest] - upright.xy)[distance < 2]
    assert len(offsets) > 0.7 * len(upright)
    assert abs(offsets.mean(axis=0)).max() < 0.02


def test_a_mask_is_applied_before_the_limit(extractor, device):
    image, mask = texture(400, 500), np.zeros((400, 500), np.uint8)
    mask[:200, 250:] = 1
    features = keeping(extractor, 100).extract(image, mask, device=device)
    x, y = np.rint(features.xy).astype(int).T
    assert len(features) == 100
    assert mask[y, x].all()
    for same_mask in (255 * mask, mask > 0, 0.5 * mask, 256 * mask.astype(int)):
        assert_same(keeping(extractor, 100).extract(image, same_mask, device=device), features)
    assert len(extractor.extract(image.astype(float), 0 * mask, device=device)) == 0


def test_a_limit_keeps_the_strongest(extractor, device):
    assert_same(*(keeping(extractor, 3).extract(PHOTO, device=each) for each in (device, "cpu")))
    extractor = with_one_ranking(extractor)
    everything = keeping(extractor, None).extract(PHOTO, device=device)
    assert (np.diff(everything.response) <= 0).all()
    for _ in range(2):
        assert_same(keeping(extractor, 3).extract(PHOTO, device=device), everything[:3])


def test_spread_keeps_one_textured_corner_from_taking_all_points(extractor, device):
    image = texture(400, 500) // 2 + np.uint8(64)
    image[:200, :250] = np.clip(2.0 * texture(200, 250, 1) - 128, 0, 255)
    shares = {}
    for spread in (None, 2):
        chosen = dataclasses.replace(extractor, max_features=120, spread=spread)
        features = chosen.extract(image, device=device)
        assert len(features) == 120
        assert (np.diff(features.response) <= 0).all()
        assert_same(features, chosen.extract(image, device="cpu"))
        shares[spread] = (features.xy < [250, 200]).all(axis=1).mean()
    assert shares[None] > 0.6
    assert shares[2] < 0.4


def test_copies_in_other_dtypes_give_the_same_points(extractor, device):
    copies = {65535: PHOTO.astype(np.uint16) * 257, 4080: PHOTO.astype(np.uint16) * 16, 1: PHOTO / 255}
    copies[255] = PHOTO.astype(np.float32)
    first, *others = (extractor.extract(copy, device=device) for copy in copies.values())
    assert all(share_within(first, other, 0.01) >= 0.99 for other in others)
    original = extractor.extract(PHOTO, device=device)
    for white, copy in copies.items():
        assert_same(extractor.extract(copy, value_range=(0, white), device=device), original)


def test_strides_and_channels_change_nothing(extractor, device):
    expected = extractor.extract(PHOTO, device=device)
    colour = np.stack([PHOTO, PHOTO, PHOTO, 255 - PHOTO], axis=2)
    for image in (np.asfortranarray(PHOTO), colour[..., 0], colour[..., :1], colour[..., :3], colour):
        assert_same(extractor.extract(image, device=device), expected)


def test_a_hot_pixel_changes_only_its_neighbourhood(extractor, device):
    clean = texture(400, 500).astype(np.uint16) * 16
    hot = clean.copy()
    hot[50, 60] = 65535
    without, with_hot = (keeping(extractor, None).extract(image, device=device) for image in (clean, hot))
    far = np.linalg.norm(without.xy - [60, 50], axis=1) > 30 + 3 * without.size
    assert share_within(without[far], with_hot, 0.01) >= 0.99


@pytest.mark.parametrize("shape", [(0, 0), (0, 9), (1, 1), (1, 300), (300, 1), (2, 2), (5, 6), (90, 120)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_blank_and_tiny_images_give_an_empty_result(extractor, device, shape, dtype):
    features = extractor.extract(np.full(shape, 77, dtype), device=device)
    assert (features.xy.shape, features.size.shape, features.image_shape) == ((0, 2), (0,), shape)
    assert features.descriptors is None or features.descriptors.shape == (0, extractor.descriptor_size)


@pytest.mark.parametrize("shape", [(1, 261), (3, 261), (203, 7), (12, 13), (20, 33)])
def test_an_image_smaller_than_the_pyramid_uses_the_levels_that_fit(extractor, device, shape):
    image = PHOTO[: shape[0], : shape[1]]
    features = extractor.extract(image, device=device)
    assert ((features.xy >= 0) & (features.xy <= np.array(shape[::-1]) - 1)).all()
    assert_same(features, extractor.extract(image, device="cpu"))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("value_range", [None, (0, 255)])
def test_a_pixel_that_is_not_finite_must_be_masked_out(extractor, device, bad, value_range):
    image, mask = PHOTO.astype(float), np.ones(PHOTO.shape, bool)
    image[17, 40], mask[17, 40] = bad, False
    with pytest.raises(tp.InputError, match="x=40, y=17"):
        extractor.extract(image, value_range=value_range, device=device)
    features = extractor.extract(image, mask, value_range, device=device)
    assert np.isfinite(features.response).all()
    assert share_within(extractor.extract(PHOTO, device=device), features, 0.1) > 0.8


@pytest.mark.parametrize("pattern", ["noise", "tiles", "checkerboard"])
def test_a_flood_of_candidates_leaves_the_same_strongest_everywhere(extractor, device, pattern):
    noise = np.random.default_rng(0).integers(0, 256, (600, 700), np.uint8)
    image = {
        "noise": noise,
        "tiles": np.tile(np.pad(np.full((2, 2), 255, np.uint8), 2), (100, 116)),  # all of equal strength
        "checkerboard": (np.indices((600, 700)) // 4).sum(axis=0).astype(np.uint8) % 2 * 255,
    }[pattern]
    if isinstance(extractor, tp.FAST | tp.ORB) and pattern != "noise":
        # Equal neighbours suppress each other, and a crossing has no arc, so add equal peaks.
        image = image // 2
        image[2::12, 2::12] = 255
    tp.release_memory()
    assert_same(*(keeping(extractor, 700).extract(image, device=each) for each in (device, "cpu")))
    extractor = with_one_ranking(extractor)
    strongest = keeping(extractor, 700).extract(image, device=device)
    everything = keeping(extractor, None).extract(image, device="cpu")
    assert len(everything) > 700
    assert_same(strongest, everything[:700])
    assert_same(keeping(extractor, None).extract(image, device=device), everything)


def test_describe_gives_a_subset_the_rows_of_the_whole(describer, device):
    features = describer.extract(PHOTO, device=device)
    rows = np.random.default_rng(0).permutation(len(features))[:70]
    assert_same(describer.describe(PHOTO, features, device=device), features)
    assert_same(describer.describe(PHOTO, features[rows], device=device), features[rows])
    assert_same(describer.describe(PHOTO, features[:0], device=device), features[:0])


@pytest.mark.parametrize("shape", [(203, 261), (2, 2)])
def test_describe_takes_any_points(describer, gpu_device, shape):
    xy = [[0, 0], [260, 202], [-40.5, 900], [100, 100], [100, 100], [3e38, -3e38], [50, 60], [50, 60]]
    points = tp.Features(
        xy, size=[0, 5, 9, 0.01, 5000, 4, 3e38, -1], angle=[0, -1, 720.5, 90, 33, 1e30, 7, -3e38]
    )
    image = PHOTO[: shape[0], : shape[1]]
    described = describer.describe(image, points, device="cpu")
    np.testing.assert_array_equal(described.xy, points.xy)
    assert_same(describer.describe(image, points, device=gpu_device), described)


def test_cupy_arrays_stay_on_the_gpu(extractor, cupy):
    mask = np.ones(PHOTO.shape, bool)
    mask[:50] = False
    with cupy.cuda.Stream(non_blocking=True):
        image = cupy.asarray(PHOTO / 255)[:, 1:]
        features = extractor.extract(image, cupy.asarray(mask)[:, 1:])
        assert isinstance(features.xy, cupy.ndarray)
        assert_same(features, extractor.extract(PHOTO[:, 1:] / 255, mask[:, 1:], device="cpu"))
        if extractor.descriptor_size:
            described = extractor.describe(image, features[::2], mask[:, 1:])
            assert isinstance(described.xy, cupy.ndarray)
            assert_same(described, features[::2])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros(9),), r"shape \(H, W\)"),
        ((np.zeros((3, 40, 50)),), r"shape \(H, W\)"),
        ((np.zeros((9, 9), complex),), "real numbers"),
        (("photo.jpg",), "use read_image"),
        ((np.broadcast_to(np.uint8(0), (20_000, 20_000)),), "over the limit"),
        ((PHOTO, PHOTO.T), "mask must have the image's shape"),
        ((PHOTO, None, (5, 5)), "high end"),
        ((PHOTO, None, (0, np.nan)), "high end"),
        ((PHOTO, None, 255), r"\(low, high\)"),
    ],
)
def test_bad_input_names_its_cause(extractor, arguments, cause):
    with pytest.raises(tp.InputError, match=cause):
        extractor.extract(*arguments)


@pytest.mark.parametrize(
    ("name", "on_cpu", "on_gpu"), [("sift", 26, 41), ("sift-upsampled", 70, 132), ("akaze", 103, 103)]
)
def test_working_memory_is_as_the_manual_states(device, name, on_cpu, on_gpu):
    image, bytes_a_pixel = np.zeros((1000, 1200), np.uint8), on_cpu if device == "cpu" else on_gpu
    bytes_a_pixel += 35 * (name == "akaze" and device.startswith("cuda"))
    tp.release_memory()
    EXTRACTORS[name].extract(image, device=device)
    assert cached_bytes() / image.size == pytest.approx(bytes_a_pixel, rel=0.15)


@pytest.mark.parametrize("name", ["orb", "akaze"])
@pytest.mark.parametrize("shape", [(90, 70), (203, 261), (500, 520)])
def test_the_order_of_work_for_graphs_gives_the_same_bits(gpu_device, monkeypatch, name, shape):
    """OpenCL has no graphs, and so runs the branches in turn."""
    monkeypatch.setattr(Call(gpu_device).gpu, "graphs", True)
    extractor, image = EXTRACTORS[name], texture(*shape)
    expected = extractor.extract(image, device="cpu")
    tp.release_memory()
    for _ in range(3):  # launched, recorded and replayed
        assert_same(extractor.extract(image, device=gpu_device), expected)
    tp.release_memory()


def test_a_hundred_megapixels(extractor, device):
    skip_unless_large(device)
    image = np.full((10_000, 10_000), 128, np.uint8)
    image[-400:, -400:] = texture(400, 400)
    features = extractor.extract(image, device=device)
    tp.release_memory()
    assert (features.xy > 9590).all(axis=1).sum() > max(100, 0.95 * len(features))


def test_an_image_too_large_for_the_device_says_how_much_it_needs(extractor, gpu_device, monkeypatch):
    refuse_large_buffers(monkeypatch, gpu_device, 10**7)
    with pytest.raises(tp.DeviceError, match=r"needs [\d,]+ MB. Use a smaller"):
        extractor.extract(np.broadcast_to(np.uint8(0), (10_000, 10_000)), device=gpu_device)
    assert len(extractor.extract(PHOTO, device=gpu_device)) > 0
