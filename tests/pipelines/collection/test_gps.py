"""Places from EXIF."""

import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

import tiepoint as tp
from album import contents, save, tried_pairs
from support import texture


def placed(tags):
    data = Image.Exif()
    data.get_ifd(34853).update(tags)
    return data


def at(seconds_east, side="E"):
    return {1: "S", 2: (33.0, 30.0, 1.5), 3: side, 4: (0.0, 0.0, seconds_east), 5: b"\1", 6: 12.5}


def test_places_choose_pairs_and_retrieval_serves_photos_without_one(tmp_path, collect):
    # The first two lie on either side of Greenwich.
    for name, tags in {"a": at(1.0, "W"), "c": at(1.0), "b": at(30.0, "W"), "d": at(31.0, "W")}.items():
        save(tmp_path / f"photos/{name}.jpg", texture(96, 128, ord(name)), exif=placed(tags))
    options = {"pairs": "gps", "neighbours": 1}
    expected = {("a.jpg", "c.jpg"), ("b.jpg", "d.jpg")}
    assert tried_pairs(collect(**options).database) == expected
    save(tmp_path / "photos/e.jpg", texture(96, 128, ord("c"))[4:])
    assert tried_pairs(collect(**options).database) == expected | {("c.jpg", "e.jpg")}


def test_a_receiver_without_a_fix_gives_no_place(tmp_path, collect):
    faults = [{9: "V"}, {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}, {2: (IFDRational(0, 0),) * 3}, {2: (91.0,)}]
    for number, fault in enumerate(faults):
        save(tmp_path / f"photos/{number}.jpg", texture(48, 64), exif=placed(at(1.0) | fault))
    with pytest.raises(tp.InputError, match="none of the photos has a GPS position"):
        collect(pairs="gps")
    assert not contents(collect().database)["pose_priors"]


def test_the_priors_are_colmaps_own(tmp_path, collect):
    pycolmap = pytest.importorskip("pycolmap")
    no_altitude = {tag: value for tag, value in at(2.0).items() if tag < 5}
    for number, tags in enumerate([at(7.25, "W"), no_altitude, {}, at(3.0) | {1: "N", 5: b"\0"}]):
        save(tmp_path / f"photos/{number}.jpg", texture(48, 64), exif=placed(tags))
    pycolmap.extract_features(tmp_path / "theirs.db", tmp_path / "photos")
    found = []
    for database in (collect().database, tmp_path / "theirs.db"):
        with pycolmap.Database.open(database) as opened:
            images = {image.image_id: image for image in opened.read_all_images()}
            priors = {images[one.corr_data_id.id].name: one for one in opened.read_all_pose_priors()}
            assert all(one.corr_data_id == images[one.corr_data_id.id].data_id for one in priors.values())
            found.append(priors)
    ours, theirs = found
    assert ours.keys() == theirs.keys() == {"0.jpg", "3.jpg"}
    for name, prior in ours.items():
        np.testing.assert_allclose(prior.position, theirs[name].position, rtol=1e-6)
        assert prior.coordinate_system == theirs[name].coordinate_system
