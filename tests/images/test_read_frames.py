import gc
import struct
import tracemalloc
from itertools import product

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import tiepoint as tp
from support import texture
from tiepoint.images.folders import image_files
from tiepoint.images.series import Frames

FRAMES = np.stack([texture(24, 40, seed) for seed in range(6)])
# Three times of two channels.
HYPER = FRAMES.reshape(3, 2, 24, 40)


def frames(source, **options):
    return np.array(list(tp.read_frames(source, **options)))


def appended(path, images, **options):
    for image in images:
        tifffile.imwrite(path, image, append=True, **options)


def animate(path, images):
    first, *later = map(Image.fromarray, images)
    first.save(path, save_all=True, append_images=later, lossless=True)


def test_a_folder_is_in_natural_order_and_a_list_in_its_own(tmp_path):
    names = ["f1.png", "F2.TIF", "f10.pgm"]
    for name, frame in zip(names, FRAMES, strict=False):
        Image.fromarray(frame).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("no frame")
    assert_array_equal(frames(tmp_path), FRAMES[:3])
    assert_array_equal(frames(str(tmp_path / names[at]) for at in (2, 0, 2)), FRAMES[[2, 0, 2]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"bigtiff": True, "byteorder": ">", "compression": "zlib"},
        {"truncate": True},
        {"imagej": True, "metadata": {"axes": "TYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True, "byteorder": ">"},
        {"ome": True, "metadata": {"axes": "TYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}, "tile": (16, 16)},
    ],
    ids=str,
)
def test_a_stack_gives_every_page(tmp_path, options):
    deep = FRAMES * np.uint16(15)
    tifffile.imwrite(path := tmp_path / "stack.tif", deep, **options)
    assert_array_equal(frames(path), deep, strict=True)
    assert_array_equal(frames(path, start=3, step=2), deep[3::2])
    assert Frames(path).count() == 6


@pytest.mark.parametrize("name", ["pages.tif", "pages.ome.tif"])
def test_pages_that_were_written_one_at_a_time(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / name) as file:
        for frame in FRAMES:
            file.write(frame)
    assert_array_equal(frames(tmp_path / name), FRAMES)


@pytest.mark.parametrize("suffix", [".png", ".webp"])
def test_an_animation_gives_every_frame(tmp_path, suffix):
    animate(path := tmp_path / f"film{suffix}", FRAMES)
    assert_array_equal(frames(path, start=1, step=2), FRAMES[1::2])


def test_start_stop_and_step_count_through_all_the_files(tmp_path):
    animate(tmp_path / "a.tif", FRAMES[:3])
    Image.fromarray(FRAMES[3]).save(tmp_path / "b.png")
    animate(tmp_path / "c.png", FRAMES[4:])
    for start, stop, step in product((0, 2, 4, 7), (None, 0, 5), (1, 2, 5)):
        found = list(Frames(tmp_path).read(start, stop, step))
        assert [name.number for name, _ in found] == list(range(6)[start:stop:step])
        assert all((image == FRAMES[name.number]).all() for name, image in found)
    names = [name.within(name.path.name) for name, _ in Frames(tmp_path).read(2, 5)]
    assert names == ["a.tif, page 3", "b.png", "c.png, frame 0"]
    assert Frames(tmp_path).count() == 6


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
def test_thumbnails_and_masks_are_no_frames(tmp_path, bigtiff, byteorder):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", bigtiff=bigtiff, byteorder=byteorder) as file:
        for frame in FRAMES[:2]:
            file.write(frame[::4, ::4], subfiletype=1, metadata=None)
            file.write(frame, metadata=None, subifds=1)
            file.write(frame[::2, ::2], subfiletype=1, metadata=None)
            file.write(frame > 99, subfiletype=4, photometric="mask", metadata=None)
    assert_array_equal(frames(path), FRAMES[:2])
    assert_array_equal(tp.read_image(path), FRAMES[0])


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TCYX", {"imagej": True}),
        ("ZCYX", {"imagej": True, "truncate": True}),
        ("TCYX", {"ome": True}),
        ("CTYX", {"ome": True}),
        ("CZYX", {}),
        ("TSYX", {"planarconfig": "separate"}),
        ("TYXS", {"planarconfig": "contig"}),
    ],
    ids=str,
)
def test_channels_need_a_choice(tmp_path, axes, options):
    stored = np.moveaxis(HYPER, 1, axes.replace("S", "C").index("C"))
    tifffile.imwrite(
        path := tmp_path / "a.tif", stored, metadata={"axes": axes}, photometric="minisblack", **options
    )
    for channel in (0, 1):
        assert_array_equal(frames(path, channel=channel), HYPER[:, channel])
    with pytest.raises(tp.InputError, match=r"a\.tif: it has 2 channels.*channel="):
        frames(path)
    with pytest.raises(tp.InputError, match="no channel 2"):
        frames(path, channel=2)


def test_time_points_of_several_channels_appended_to_one_file(tmp_path):
    appended(path := tmp_path / "a.tif", HYPER, metadata={"axes": "CYX"})
    assert_array_equal(frames(path, channel=1), HYPER[:, 1])


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}], ids=str)
def test_times_by_depths_are_no_series(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", HYPER, metadata={"axes": "TZYX"}, **options)
    with pytest.raises(tp.InputError, match=r"3 times by 2 depths.*save one depth"):
        frames(path)


def test_an_ome_data_set_with_a_file_for_each_plane(tmp_path):
    planes = list(product(range(3), range(2)))
    runs = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" IFD="0"><UUID>urn:{t}{c}</UUID></TiffData>' for t, c in planes
    )
    pixels = f'<Pixels DimensionOrder="XYZCT" SizeZ="1" SizeC="2" SizeT="3">{runs}</Pixels>'
    for t, c in planes:
        description = f'<?xml version="1.0"?><OME UUID="urn:{t}{c}"><Image>{pixels}</Image></OME>'
        tifffile.imwrite(tmp_path / f"t{t}c{c}.tif", HYPER[t, c], description=description, metadata=None)
    assert_array_equal(frames(tmp_path, channel=1), HYPER[:, 1])


def test_a_metamorph_stack(tmp_path):
    planes = np.tile(np.uint32([1, 1, 2460000, 0, 2460000, 0]), 6).tobytes()
    tags = [(33628, "I", 2, (0, 0)), (33629, "2I", 18, planes)]
    tifffile.imwrite(path := tmp_path / "a.stk", FRAMES.reshape(-1, 40), metadata=None, extratags=tags)
    # MetaMorph counts the planes where it should count numbers, and gives one plane's size.
    data = path.read_bytes()
    for tag, kind, written, wanted in ((33629, 5, 18, 6), (33628, 4, 2, 0)):
        data = data.replace(struct.pack("<HHI", tag, kind, written), struct.pack("<HHI", tag, kind, wanted))
    path.write_bytes(data)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["ImageLength"].overwrite(24)
    assert_array_equal(frames(tmp_path), FRAMES)


def test_the_positions_of_an_ome_file_are_not_joined(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for position in HYPER:
            file.write(position, metadata={"axes": "TYX"})
    with pytest.raises(tp.InputError, match="3 separate series"):
        frames(path)


@pytest.mark.parametrize(
    "description",
    [
        "ImageJ=1.54\nimages=6\nchannels=2\nframes=3\n",
        '<OME><Image><Pixels SizeC="2" SizeT="3"><TiffData/></Pixels></Image></OME>',
        "<OME>R&D</OME>",
        '{"shape": [6, 24, 40]}',
        '{"shape": "dog bone"}',
    ],
)
def test_a_lone_page_is_one_frame_whatever_its_description_says(tmp_path, description):
    tifffile.imwrite(path := tmp_path / "a.tif", FRAMES[0], description=description, metadata=None)
    assert_array_equal(frames(path), FRAMES[:1])


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}], ids=str)
def test_a_colour_stack(tmp_path, options):
    rgb = np.moveaxis(FRAMES.reshape(2, 3, 24, 40), 1, 3)
    tifffile.imwrite(path := tmp_path / "a.tif", rgb, photometric="rgb", metadata={"axes": "TYXS"}, **options)
    assert_array_equal(frames(path, color=True), rgb)
    assert_array_equal(frames(path, channel=2), rgb[..., 2])
    assert abs(frames(path) - rgb @ [0.299, 0.587, 0.114]).max() < 0.51


@pytest.mark.parametrize(
    "write",
    [
        appended,
        animate,
        lambda path, images: tifffile.imwrite(path, images, imagej=True, metadata={"axes": "TYX"}),
        lambda path, images: tifffile.imwrite(path, images, truncate=True),
    ],
)
def test_a_truncated_stack_gives_its_whole_pages_and_then_an_error(tmp_path, write, caplog):
    write(path := tmp_path / "a.tif", FRAMES)
    whole = path.read_bytes()
    for page, cut in ((3, whole.index(FRAMES[2].tobytes()) + 9), (5, whole.index(FRAMES[4].tobytes()))):
        path.write_bytes(whole[:cut])
        series = tp.read_frames(path)
        assert_array_equal([next(series) for _ in range(page - 1)], FRAMES[: page - 1])
        with pytest.raises(tp.InputError, match=f"a.tif, page {page}: .*truncated"):
            next(series)
    assert not caplog.records


@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize("channel", [0, 1])
def test_a_cut_shows_in_every_channel(tmp_path, kind, channel):
    tifffile.imwrite(path := tmp_path / "a.tif", HYPER, metadata={"axes": "TCYX"}, **{kind: True})
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.index(FRAMES[3].tobytes()) + 9])
    with pytest.raises(tp.InputError, match="truncated"):
        frames(path, channel=channel)


def test_an_ome_file_that_lost_only_its_description_does_not_mix_its_channels(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", HYPER, metadata={"axes": "TCYX"})
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(tp.InputError, match="description of its pages is missing"):
        frames(path)


def test_an_unreadable_file_raises_in_its_turn(tmp_path):
    Image.fromarray(FRAMES[0]).save(good := tmp_path / "a.png")
    (tmp_path / "cut.tif").write_bytes(b"II*\0\x08\0\0\0")
    for name in ("cut.tif", "absent.png"):
        series = tp.read_frames([good, tmp_path / name])
        assert_array_equal(next(series), FRAMES[0])
        with pytest.raises(tp.InputError, match=name):
            next(series)


@pytest.mark.parametrize(
    "options",
    [{"start": -1}, {"stop": 1.5}, {"step": 0}, {"channel": -1}, {"color": 1}, {"channel": 0, "color": True}],
)
def test_options_are_checked_at_once(options):
    with pytest.raises(tp.InputError, match=next(iter(options))):
        tp.read_frames("a.tif", **options)


def test_extract_many_takes_every_page_of_a_stack(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", FRAMES[:5])
    found = tp.FAST().extract_many([path, FRAMES[5]], device="cpu")
    for features, frame in zip(found, FRAMES, strict=True):
        assert len(features)
        assert_array_equal(features.xy, tp.FAST().extract(frame, device="cpu").xy)


def test_arrays_are_no_source():
    with pytest.raises(tp.InputError, match="name of a file"):
        tp.read_frames(FRAMES)


@pytest.mark.filterwarnings("error")
def test_only_a_few_frames_are_held_and_a_dropped_series_closes_its_file(tmp_path):
    stack = np.zeros((200, 256, 256), np.uint8)
    tifffile.imwrite(path := tmp_path / "long.tif", stack)
    next(tp.read_frames(path))
    gc.collect()
    tracemalloc.start()
    try:
        assert sum(1 for _ in tp.read_frames(path)) == 200
        assert tracemalloc.get_traced_memory()[1] < stack.nbytes / 8
    finally:
        tracemalloc.stop()


def test_a_folder_lists_raw_and_heic_photos_unless_they_are_there_in_a_handier_form(tmp_path):
    for name in ("1.JPG", "1.CR2", "1.HEIC", "2.heic", "2.dng", "3.NEF", "4.png", "4.tif", "5.mp4", "5.xmp"):
        (tmp_path / name).touch()
    assert [path.name for path in image_files([tmp_path])] == ["1.JPG", "2.heic", "3.NEF", "4.png", "4.tif"]
