"""`register` on steep views, on unrelated photos, and at its most thorough."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import numpy as np
from PIL import Image

import tiepoint as tp
from benchmarks.harness import Case, GpuRow, Place, Report, data_path, verdict
from benchmarks.homographies import corners, mapped
from benchmarks.oxford import SCENES
from tiepoint.devices.registry import choose_device

_NEAR, _UNRELATED = 10, 100


def _attempt(a: Any, b: Any, **options: Any) -> tp.Registration | None:
    try:
        return tp.register(a, b, **options)
    except tp.NoFitError:
        return None


def _line(name: str, found: tp.Registration | None, xy_a: Any, xy_b: Any) -> tuple[bool, str]:
    if found is None:
        return False, f"{name}: no fit"
    error = np.linalg.norm(mapped(found.fit.matrix, xy_a) - xy_b, axis=1).mean()
    return (
        error < _NEAR,
        f"{name}: {error:.1f} px, {found.fit.inliers.sum()} inliers, {', '.join(found.steps)}",
    )


def _hard_pairs(device: str) -> Iterator[str]:
    solved = 0
    for table in sorted(data_path("hard_pairs").glob("*.csv")):
        truth = np.loadtxt(table, delimiter=",", skiprows=1)
        found = _attempt(*(table.with_name(f"{table.stem}_{side}.png") for side in "ab"), device=device)
        near, line = _line(table.stem, found, truth[:, :2], truth[:, 2:])
        solved += near
        yield line
    yield f"{solved} within {_NEAR} px of their labelled matches; target 6: {verdict(solved >= 6)}"
    graf = data_path("oxford/graf")
    for view in (5, 6):
        found, xy = _attempt(graf / "img1.png", graf / f"img{view}.png", device=device), corners((640, 800))
        truth = mapped(np.loadtxt(graf / f"H1to{view}.txt"), xy)
        near, line = _line(f"Oxford's graf 1 to {view}, at the corners", found, xy, truth)
        yield f"{line}: {verdict(near)}"


def _photos(side: int) -> list[np.ndarray]:
    """A photo of each of many scenes."""
    paths = [data_path(f"oxford/{scene}/img1.png") for scene in SCENES]
    paths += [path for path in sorted(data_path("hard_pairs").glob("*_a.png")) if path.stem != "graf_a"]
    paths += sorted(data_path("flow").glob("*_a.png"))
    paths += [min(data_path(name).glob("*.[jJ][pP][gG]")) for name in ("sfm/fountain-P11", "sfm/sceaux")]
    photos = [Image.fromarray(tp.read_image(path)) for path in paths]
    for photo in photos:
        photo.thumbnail((side, side))
    return list(map(np.asarray, photos))


def _unrelated(device: str) -> Iterator[str]:
    # Each pair takes every round, so a CPU gets smaller photos.
    photos = _photos(320 if choose_device(device).kind == "cpu" else 1600)
    pairs = list(islice(combinations(photos, 2), _UNRELATED))
    for model in ("homography", "fundamental"):
        accepted = sum(_attempt(a, b, model=model, device=device) is not None for a, b in pairs)
        yield f"{model}: {accepted} of {len(pairs)} accepted; target 0: {verdict(not accepted)}"


def _thorough(device: str, place: Place) -> Case:
    a, b = (tp.read_image(data_path(f"frames/{name}_1080p.png")) for name in "ab")
    plain = tp.register(a, b, effort="fast", device="cpu")
    a, b = place(a), place(b)

    def check(found: tp.Registration) -> None:
        assert "tilts to 8" in found.steps and found.fit.inliers.sum() >= 0.99 * plain.fit.inliers.sum()
        # The scene has depth, so other passes may settle on another plane, but its matches must be real.
        depth = tp.find_fundamental(plain.matches.xy_a, plain.matches.xy_b, device="cpu").matrix
        inliers = found.matches[found.fit.inliers]
        lines = inliers.xy_a @ depth[:, :2].T + depth[:, 2]
        gaps = ((lines[:, :2] * inliers.xy_b).sum(axis=1) + lines[:, 2]) / np.hypot(*lines[:, :2].T)
        assert np.median(np.abs(gaps)) < 0.5

    return Case(lambda: tp.register(a, b, effort="thorough", device=device), check)


ROWS = [
    GpuRow(
        "J7", "thorough register of the two 1080p frames", 40, [], _thorough, tensor_cores=True, on_card=False
    ),
    Report("hard-pairs", "default register on extreme changes of view", _hard_pairs),
    Report("unrelated", "default register on photos of different scenes", _unrelated),
]
