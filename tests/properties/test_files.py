"""Files saved in any usual way give the clean file's result, and damaged ones a result or an InputError."""

import io
from collections import deque
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tiepoint as tp
from properties.calls import FEATURES_A, A
from properties.strategies import damaged, examples
from results import assert_same, leaves
from tiepoint.cli.track.inputs import Series
from tiepoint.cli.track.places import read_points
from tiepoint.pipelines.collection.lists import read_pairs, read_priors

NAMES = ["a.jpg", "b 2.JPG", "left/é.png", "#4.jpg", "c,d;e.jpg", "=1+1.tif"]
HALVES = st.integers(-4000, 4000).map(lambda number: number / 4)


@st.composite
def saved(draw, header, rows):
    """A table's bytes, as one of many people and programs would write them."""
    separator, point = (
        draw(st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"])),
        draw(st.sampled_from(".,")),
    )
    quote_all, case = draw(st.booleans()), draw(st.sampled_from([str, str.upper, str.title]))

    def cell(value):
        text = value if isinstance(value, str) else str(value).replace(".", point)
        marks = " ,;" if isinstance(value, str) else set(separator) & {","}
        return f'"{text}"' if quote_all or any(mark in text for mark in marks) else text

    lines = [separator.join(map(cell, row)) for row in [list(map(case, header)), *rows]]
    for extra in draw(st.lists(st.sampled_from(["", "  ", "# a remark, of no; importance"]), max_size=2)):
        lines.insert(draw(st.integers(0, len(lines))), extra)
    title = draw(
        st.sampled_from([[], ["Measurements"], ["Results of the run of 3 May, left camera only", ""]])
    )
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = end.join(title + lines) + draw(st.sampled_from(["", end]))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))


def written(folder, data):
    (folder / "file").write_bytes(data)
    return folder / "file"


def numbers(width):
    return st.lists(st.lists(HALVES, min_size=width, max_size=width), min_size=1, max_size=len(NAMES))


@examples(50)
@given(st.data(), numbers(3), st.permutations(["x", "y", "score"]))
def test_point_lists(folder, data, rows, header):
    found = read_points(written(folder, data.draw(saved(header, rows))))
    assert_array_equal(found, np.array(rows)[:, [header.index("x"), header.index("y")]])


@examples(50)
@given(st.data(), st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES)), min_size=1))
def test_pair_lists(folder, data, pairs):
    assert read_pairs(written(folder, data.draw(saved(["first", "second"], pairs))), NAMES) == pairs


@examples(30)
@given(st.data(), numbers(3), st.permutations(NAMES))
def test_priors(folder, data, positions, names):
    rows = [[name, *position] for name, position in zip(names, positions, strict=False)]
    found = read_priors(written(folder, data.draw(saved(["name", "x", "y", "z"], rows))), NAMES)
    assert [[name, *pose[:3]] for name, pose in found.items()] == rows


@examples(30)
@given(st.data(), numbers(4), st.permutations(range(8)))
def test_trajectories(folder, data, motion, order):
    table = np.array([[*row, 0, 0.6, 0, 0.8] for row in motion])
    header = np.array(["time", "tx", "ty", "tz", "qx", "qy", "qz", "qw"])[order].tolist()
    found = tp.read_poses(written(folder, data.draw(saved(header, table[:, order].tolist()))))
    assert_allclose(found.poses, table[:, 1:], rtol=1e-15)
    assert_array_equal(found.timestamps, table[:, 0] * 1e9)


TEXTS = {
    "points": (read_points, "id,x,y\n1,2.5,3\n2,4,5e1\n"),
    "pairs": (lambda path: read_pairs(path, NAMES), 'a.jpg "b 2.JPG"\n#4.jpg a.jpg\n'),
    "priors": (lambda path: read_priors(path, NAMES), "name;lat;lon;alt\na.jpg;48,5;2;30\n#4.jpg;48;2;9\n"),
    "tum": (tp.read_poses, "# time [s] x y z qx qy qz qw\n1.5 1 2 3 0 0 0 1\n2 1 2 3 0 1 0 0\n"),
    "kitti": (tp.read_poses, "1 0 0 5 0 1 0 6 0 0 1 7\n" * 2),
}
PIECES = [
    *'\n\r\t ,;|"#%-.e09[]()\0\xa0\ufeff−٣',
    "",
    "nan",
    "inf",
    "e308",
    "e-999",
    "9" * 30,
    "px",
    "\nms,m\n",
]
pieces = st.sampled_from([piece.encode() for piece in PIECES] + [b"\xff"])


@pytest.mark.parametrize("kind", TEXTS)
@examples(40)
@given(data=st.data())
def test_damaged_text(folder, kind, data):
    read, text = TEXTS[kind]
    assert len(read(written(folder, text.encode()))) == 2
    path = written(folder, data.draw(damaged(text.encode(), pieces) | st.lists(pieces).map(b"".join)))
    try:
        found = read(path)
    except tp.InputError as error:
        assert str(path) in str(error)
    else:
        for leaf in leaves(list(found.values()) if isinstance(found, dict) else found):
            assert not isinstance(leaf, np.ndarray) or (leaf.size and np.isfinite(leaf).all())


@cache
def encoded(format):
    picture, file = Image.fromarray(A[:24, :32]), io.BytesIO()
    picture.getexif()[274] = 6
    pages = {"save_all": True, "append_images": [picture]} if format == "TIFF" else {}
    picture.save(file, format, exif=picture.getexif(), **pages)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "JPEG2000"])
@examples(20)
@given(data=st.data())
def test_damaged_images(folder, format, data):
    assert tp.read_image(written(folder, encoded(format))).size == 24 * 32
    path = written(folder, data.draw(damaged(encoded(format))))
    with suppress(tp.InputError):
        list(Series(path, [path]).read(0, deque()))
    try:
        assert tp.read_image(path).ndim == 2
    except tp.InputError as error:
        assert str(path) in str(error)


@examples(50)
@given(st.data())
def test_damaged_features_are_refused_or_unharmed(folder, data):
    assert_same(tp.Features.load(folder / "features.npz"), FEATURES_A)
    path = written(folder, data.draw(damaged((folder / "features.npz").read_bytes())))
    with suppress(tp.InputError):
        assert_same(tp.Features.load(path), FEATURES_A)
