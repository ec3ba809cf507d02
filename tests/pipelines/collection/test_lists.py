"""The user's files of pairs and of priors."""

import unicodedata

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import tiepoint as tp
from tiepoint.pipelines.collection.lists import read_pairs, read_priors

NAMES = ["a.jpg", "sub/é 1.jpg", "2.jpg", "#3.jpg", "b.png", "B.png"]


def written(folder, text):
    (folder / "list.txt").write_text(text, encoding="utf-8")
    return folder / "list.txt"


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
        (",0,1,2\na.jpg,1,2,3\n", [1, 2, 3, 0, 0, 0, 1]),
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
        (read_pairs, "a.cr2 b.cr2\na.jpg 2.jpg\n", "line 1: there is no photo 'a.cr2'"),
        (read_pairs, "a.jpg b.3fr\na.jpg 2.jpg\n", "line 1: there is no photo 'b.3fr'"),
        (read_pairs, "sub/é 1,#3\na.jpg,2.jpg\n", "line 1: there is no photo 'sub/é 1'"),
        (read_priors, "EPSG:4326\na.jpg 40 120 3\n", "line 2: the latitude 120"),
        (read_priors, "name,lat,lon,alt (ft)\na.jpg,40,12,3\n", "altitude in metres"),
        (read_priors, "a.jpg 48.1 11.5 520\n2.jpg 52.5 13.4 34\nb.png 50 8 110\n", "may be degrees"),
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


def flight(folder, above, row, latitude=47.3, longitude=9.2):
    """The distances between a photo, one 30 m east of it and one 40 m north of it."""
    step = 1 / 111_195  # a metre along a meridian
    places = [(0, 0), (0, 30 * step / np.cos(np.radians(latitude))), (40 * step, 0)]
    rows = [
        row.format(name=name, lat=f"{latitude + north:.8f}", lon=f"{longitude + east:.8f}") + "\n"
        for name, (north, east) in zip(("a.jpg", "2.jpg", "b.png"), places, strict=True)
    ]
    priors = read_priors(written(folder, above + "".join(rows)), NAMES)
    return pdist(np.array(list(priors.values())))


@pytest.mark.parametrize(
    ("above", "row"),
    [
        ("EPSG:4326\n", "{name} {lon} {lat} 520.5"),
        ("EPSG:4326\n", "{name}\t{lon}\t{lat}"),
        ("epsg:4258\n", "{name} {lon} {lat} 520 90 0 0 0.02"),
        ("+proj=longlat +ellps=WGS84 +datum=WGS84 +no_defs\n", "{name} {lon} {lat} 520"),
        ("EPSG:4326\nname x y z\n", "{name} {lon} {lat} 520"),
        ("# name lat lon alt\n", "{name} {lat} {lon} 520"),
        ("name,latitude,longitude\n", "{name},{lat},{lon}"),
        ("name,latitude,longitude,z,omega,phi,kappa\n", "{name},{lat},{lon},520,1,2,3"),
    ],
)
def test_gps_lists_that_state_their_order(tmp_path, above, row):
    assert flight(tmp_path, above, row) == pytest.approx([30, 40, 50], abs=0.02)


@pytest.mark.parametrize(
    "row",
    ["{name} {lat} {lon} 520", "{name},{lon},{lat},520,38.6,3.5,8.3", "{name},{lat},{lon},5,0,0,0,0.02,0.04"],
)
def test_other_gps_lists_are_read_only_if_a_longitude_can_be_no_latitude(tmp_path, row):
    assert flight(tmp_path, "", row, -33.9, 151.2) == pytest.approx([30, 40, 50], abs=0.02)
    for above in ("", "# EPSG:4326\n"):
        with pytest.raises(tp.InputError, match=r"may be degrees.* latitude longitude altitude"):
            flight(tmp_path, above, row)


def test_x_and_y_that_may_be_degrees_need_a_unit(tmp_path):
    with pytest.raises(tp.InputError, match=r"may be degrees.* x_m y_m z_m"):
        flight(tmp_path, "name x y z\n", "{name} {lon} {lat} 520")
    assert flight(tmp_path, "name x_m y_m z_m\n", "{name} {lon} {lat} 520").max() < 0.001


@pytest.mark.parametrize("system", ["WGS84 UTM 32N", "EPSG:32632", "+proj=utm +zone=32 +units=m +no_defs"])
@pytest.mark.parametrize(("rest", "height"), [("", 0), (" 9", 9), (" 9 1 0 0 0", 9)])
def test_a_map_in_metres(tmp_path, system, rest, height):
    priors = read_priors(written(tmp_path, f"{system}\na.jpg 474191.5 5091809{rest}\n"), NAMES)
    assert priors["a.jpg"].tolist() == [474191.5, 5091809, height, 0, 0, 0, 1]


@pytest.mark.parametrize("scale", [0.3, 5, 50])
def test_a_walk_in_a_small_scene_is_not_taken_for_degrees(tmp_path, scale):
    turns = np.linspace(0, 3, 100)
    places = scale * np.column_stack([1 + np.cos(turns), np.sin(turns), 0.2 * turns])
    text = "".join(f"{at}.jpg {x} {y} {z}\n" for at, (x, y, z) in enumerate(places))
    priors = read_priors(written(tmp_path, text), [f"{at}.jpg" for at in range(100)])
    np.testing.assert_array_equal(np.array(list(priors.values()))[:, :3], places)
