"""The ways of choosing pairs."""

import itertools

import numpy as np
import pytest

import tiepoint as tp
from album import save, save_strip, tried_pairs
from support import texture
from tiepoint.pipelines.collection import retrieval, threads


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


def test_sparse_pairs_still_come_in_full_blocks(tmp_path, collect, monkeypatch):
    save_strip(tmp_path / "photos", 20)
    sizes, match_block = [], threads.match_block
    monkeypatch.setattr(threads, "match_block", lambda *job: sizes.append(len(job[0])) or match_block(*job))
    collect(pairs="sequential", overlap=4, device="cpu")
    assert sorted(sizes) == [6, 16, 16, 16, 16]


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
