"""Pairs through shared neighbours, and guided matching."""

import numpy as np
import pytest

import tiepoint as tp
from album import (
    INTRINSICS,
    camera,
    contents,
    render,
    save,
    save_strip,
    seen_points,
    stored_points,
    tried_pairs,
)
from support import texture
from tiepoint.pipelines.collection import run


def test_pairs_are_added_through_shared_neighbours_once(tmp_path, collect):
    save_strip(tmp_path / "photos", 6)
    options = {"pairs": "sequential", "overlap": 1, "expand": 3}
    collection = collect(**options)
    assert tried_pairs(collection.database) == {
        (f"{a}.png", f"{b}.png") for a in range(6) for b in range(6) if 0 < b - a <= 2
    }
    assert collection.matched == len(collection.pairs) == 9 and collect(**options).matched == 0


def test_retrieval_is_expanded_unless_that_is_turned_off(tmp_path, collect):
    save_strip(tmp_path / "photos", 8)
    options = {"pairs": "retrieval", "neighbours": 1}
    plain = tried_pairs(collect(expand=0, **options).database)
    assert plain == tried_pairs(collect("once", retry=False, **options).database)
    assert plain < tried_pairs(collect(**options).database)


def test_a_noisy_photo_gains_right_matches_and_an_unrelated_one_none(tmp_path, collect):
    noisy = render(4) + np.random.default_rng(0).normal(0, 20, render(4).shape)
    save(tmp_path / "photos/a.png", render(0))
    save(tmp_path / "photos/b.png", noisy.clip(0, 255).astype(np.uint8))
    save(tmp_path / "photos/c.png", texture(300, 400, 8))
    right = []
    for retry in (False, True):
        collection = collect(features=tp.SIFT(max_features=600), retry=retry)
        assert collection.unmatched == ("c.png",)
        ((_, _, _, blob, *_),) = contents(collection.database)["two_view_geometries"]
        rows, points = np.frombuffer(blob, np.uint32).reshape(-1, 2), stored_points(collection.database)
        a, b = (points[side][rows[:, side], :2] + 0.5 for side in (0, 1))
        centre, rotation = camera(4)
        truth = (seen_points(0, a)[0] - centre) @ rotation @ INTRINSICS.T
        right.append(np.linalg.norm(truth[:, :2] / truth[:, 2:] - b, axis=1) < 3)
    assert right[1].sum() > 1.3 * right[0].sum() and right[1].mean() > 0.85


@pytest.mark.parametrize("stage", ["Matching through neighbours", "Retrying"])
def test_an_interrupted_attempt_ends_with_the_same_rows(tmp_path, collect, monkeypatch, stage):
    save_strip(tmp_path / "photos", 20)
    options = {"features": tp.SIFT(max_features=60), "pairs": "sequential", "overlap": 1, "expand": 1}
    expected = contents(collect("undisturbed", device="cpu", **options).database)

    def interrupt(name, done, total):
        if name == stage and done > 8:
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "_BATCH_PAIRS", 1)
    with pytest.raises(KeyboardInterrupt):
        collect(progress=interrupt, device="cpu", **options)
    assert contents(tmp_path / "scene.db") != expected
    for _ in range(2):
        assert contents(collect(device="cpu", **options).database) == expected
