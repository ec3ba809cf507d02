"""The ways of choosing pairs."""

import itertools
import unicodedata

import numpy as np
import pytest

import tiepoint as tp
from album import save, save_strip, tried_pairs
from support import texture
from tiepoint.pipelines.collection import retrieval
from tiepoint.pipelines.collection.lists import read_pairs, read_priors

NAMES = ["a.jpg", "sub/é 1.jpg", "2.jpg", "#3.jpg", "b.png", "B.png"]


def numbered(collection):
    return {(int(a[:-4]), int(b[:-4])) for a, b in tried_pairs(collection.database)}


def written(folder, text):
    (folder / "list.txt").write_text(text, encoding="utf-8")
    return folder / "list.txt"


def test_choices_add_up_and_only_overlapping_photos_are_verified(tmp_path, collect):
    save_strip(tmp_path / "photos", 20)
    everything = set(itertools.combinations(range(20), 2))
    listed = written(tmp_path, "11.png 2.png\n2.png 11.png\n3.png 3.png\n")
    assert numbered(collect(pairs_file=listed)) == {(2, 11)}
    near = collect(pairs="sequential", overlap=2)
    assert numbered(near) == {(a, b) for a, b in everything if b - a <= 2} | {(2, 11)}
    rest = collect()
    assert numbered(rest) == everything and rest.matched == len(everything) - near.matched - 1
    assert np.diff(rest.pairs).max() <= 3 and not rest.groups.any()


def test_priors_choose_the_nearest_poses(tmp_path, collect):
    save_strip(tmp_path / "photos", 12)
    random = np.random.default_rng(0)
    positions, turns = random.uniform(0, 10, (12, 3)), random.uniform(0, np.pi, 12)
    poses = np.column_stack([positions, np.zeros((12, 2)), np.sin(turns / 2), np.cos(turns / 2)])
    rows = [f"{at}.png {' '.join(map(str, pose))}\n" for at, pose in enumerate(poses)]
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 3 * abs(turns[:, None] - turns)
    expected = {tuple(sorted((a, b))) for a in range(12) for b in distances[a].argsort()[1:3]}
    priors = written(tmp_path, "".join(rows))
    assert numbered(collect(priors=priors, neighbours=2, rotation_weight=3)) == expected
    with pytest.raises(tp.InputError, match=r"no pose for 0\.png"):
        collect(priors=written(tmp_path, "".join(rows[1:])))


@pytest.mark.parametrize("extractor", [tp.SIFT(), tp.ORB()], ids=lambda one: one.kind)
def test_retrieval_keeps_shuffled_scenes_apart_and_connected(tmp_path, collect, extractor, monkeypatch):
    scenes = np.random.default_rng(0).permutation(20) // 4
    for number, scene in enumerate(scenes):
        left = 20 * np.sum(scenes[:number] == scene)
        save(tmp_path / f"photos/{number}.png", texture(160, 260, scene)[:, left : left + 200])
    options = {"features": extractor, "pairs": "retrieval", "neighbours": 3}
    collection = collect(**options)
    assert collection.matched <= 40
    assert np.array_equal(collection.groups[:, None] == collection.groups, scenes[:, None] == scenes)
    monkeypatch.setattr(retrieval, "_SEARCH_ROWS", 9)
    assert collect(**options).matched == 0
    save(tmp_path / "photos/20.png", texture(160, 260, 0)[:, 10:210])
    later = collect(**options)
    assert later.matched == sum(20 in pair for pair in numbered(later))
    assert later.groups[20] == later.groups[scenes.argmin()]


@pytest.mark.parametrize(
    "text",
    [
        'a.jpg "sub/é 1.jpg"\n2.jpg a.jpg\n',
        "My pairs\n\nfirst;second;score\r\na.jpg;sub\\é 1.jpg;0,5\r\n# a.jpg;a.jpg\r\n2.jpg;./a.jpg;1\r\n",
        'A.JPG "SUB/É 1.jpg"\n2.JPG a.jpg\n',
        unicodedata.normalize("NFD", ",a,b\n0,a.jpg,sub/é 1.jpg\n1,2.jpg,a.jpg"),
    ],
)
def test_forms_of_a_pairs_file(tmp_path, text):
    assert read_pairs(written(tmp_path, text), NAMES) == [("a.jpg", "sub/é 1.jpg"), ("2.jpg", "a.jpg")]


def test_a_name_that_starts_like_a_remark_is_read(tmp_path):
    text = '#3.jpg a.jpg\n"#3.jpg" B.png\n#a.jpg 2.jpg\n'
    assert read_pairs(written(tmp_path, text), NAMES) == [("#3.jpg", "a.jpg"), ("#3.jpg", "B.png")]
    assert list(read_priors(written(tmp_path, "#3.jpg 1 2 3\na.jpg 4 5 6\n"), NAMES)) == ["#3.jpg", "a.jpg"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.jpg 1 2 3\ngone.jpg 0 0 0\n", [1, 2, 3, 0, 0, 0, 1]),
        ("a.jpg 1 2 3 0 1 0 0\n", [1, 2, 3, 0, 1, 0, 0]),
        ("QW;QX;QY;QZ;Z [m];Y [m];X [m];File\n0;1;0;0;3;2;1,5;a.jpg\n", [1.5, 2, 3, 1, 0, 0, 0]),
        ("A.JPG 1 2 3\n", [1, 2, 3, 0, 0, 0, 1]),
        ("name,lon_deg,lat_deg,alt_m\na.jpg,90,0,100\n", [0, 6_371_100, 0, 0, 0, 0, 1]),
        ("#Label,X/Longitude,Y/Latitude,Z/Altitude\na.jpg,90,0,100\n", [0, 6_371_100, 0, 0, 0, 0, 1]),
        ("SourceFile,GPSLongitude,GPSLatitude,GPSAltitude\na.jpg,90,0,100\n", [0, 6_371_100, 0, 0, 0, 0, 1]),
    ],
)
def test_forms_of_priors(tmp_path, text, expected):
    assert read_priors(written(tmp_path, text), NAMES) == {"a.jpg": pytest.approx(expected, abs=1e-6)}


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_pairs, "b.jpg c.jpg\na.jpg 2.jpg\n", "line 1: there is no photo 'b.jpg'"),
        (read_pairs, "a.jpg 2.jpg\na 2\n", "line 2: expected the names of two"),
        (read_pairs, "a 2\n", "names no pair"),
        (read_priors, "a 1 2 3\n", "names none of the photos"),
        (read_priors, "a.jpg 1 2 3\na.jpg 1 2 4\n", "line 2: a.jpg has a pose already"),
        (read_priors, "a.jpg 1 2 3 0 0 0 0\n", "line 1: .* quaternion of length 0"),
        (read_priors, "a.jpg 1 0 0 0 5 6 7\n", "line 1: .* name its columns"),
        (read_priors, "a.jpg 1e20 2 3\n", "line 1: .* beyond"),
        (read_priors, "name yaw pitch roll\na.jpg 1 2 3\n", "cannot tell the columns .*'yaw'"),
        (read_pairs, "a.jpg b.PNG\n", "there is no photo 'b.PNG'"),
        (read_priors, "a.jpg 1 2 3 4\n", "cannot tell the columns"),
        (read_priors, "name x y z qx qy qz\na.jpg 1 2 3 0 0 1\n", "cannot tell the columns"),
        (read_priors, "name lat lon alt\na.jpg 120 40 3\n", "line 2: the latitude"),
    ],
)
def test_faulty_lists(tmp_path, read, text, message):
    with pytest.raises(tp.InputError, match=message):
        read(written(tmp_path, text), NAMES)


def test_a_no_break_space_is_a_space_unless_a_photo_has_one(tmp_path):
    listed = written(tmp_path, "a.jpg,b\xa01.jpg\n")
    assert read_pairs(listed, ["a.jpg", "b 1.jpg"]) == [("a.jpg", "b 1.jpg")]
    assert read_pairs(listed, ["a.jpg", "b\xa01.jpg", "b 1.jpg"]) == [("a.jpg", "b\xa01.jpg")]


@pytest.mark.parametrize(
    "text",
    [
        "# x y z qw qx qy qz\na.jpg 1 2 3 1 0 0 0\n",
        "# ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA, NAME\n# POINTS2D as (X, Y)\n1 1 0 0 0 1 2 3 1 a.jpg\n",
    ],
    ids=["scalar first", "COLMAP's world to camera"],
)
def test_priors_in_another_convention_are_not_misread(tmp_path, text):
    with pytest.raises(tp.InputError, match="header"):
        read_priors(written(tmp_path, text), NAMES)
