"""Sub-pixel tie points: how near the truth `refine_matches` leaves matches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tiepoint as tp
from benchmarks import fountain, oxford
from benchmarks.harness import Report, data_path, verdict

Refine = Callable[[Any, Any, tp.Features, tp.Features, tp.Matches], tp.Matches]


def unrefined(*arguments: Any) -> tp.Matches:
    matches: tp.Matches = arguments[-1]
    return matches


def by_opencv(a: Any, b: Any, _a: tp.Features, _b: tp.Features, matches: tp.Matches) -> tp.Matches:
    """Lucas-Kanade from the matched point, with a patch of the same size. It only translates."""
    import cv2

    options = {"winSize": (31, 31), "maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    xy_b, status, _ = cv2.calcOpticalFlowPyrLK(a, b, matches.xy_a, matches.xy_b.copy(), **options)
    columns = matches.pairs, matches.distance, matches.ratio, matches.xy_a, xy_b
    return tp.Matches(*(column[status.ravel() == 1] for column in columns))


def on_oxford(refine: Refine, device: str) -> tuple[int, float]:
    """Over the 20 pairs: how many matches are within 3 px of the truth, and their share of all."""
    right = total = 0
    for scene in (data_path("oxford") / name for name in oxford.SCENES):
        images = [tp.read_image(scene / f"img{view}.png") for view in range(1, 7)]
        features = list(tp.SIFT(max_features=4096).extract_many(images, device=device))
        for at in range(1, 6):
            sides = features[0], features[at]
            matches = refine(images[0], images[at], *sides, tp.match(*sides, device=device))
            right += oxford.count_right(matches, scene, at + 1)
            total += len(matches)
    return right, right / total


def on_fountain(refine: Refine, device: str) -> tuple[int, float]:
    """Over the views two apart: how many matches there are, and their median distance from the true lines."""
    folder = data_path("sfm/fountain-P11")
    images = [tp.read_image(folder / f"{view:04}.jpg") for view in range(fountain.VIEWS)]
    features, distances = list(tp.SIFT().extract_many(images, device=device)), []
    for at in range(fountain.VIEWS - 2):
        sides = features[at], features[at + 2]
        matches = refine(images[at], images[at + 2], *sides, tp.match(*sides, device=device))
        steps = fountain.to_lines(fountain.true_matrix(folder, at, at + 2), matches.xy_a, matches.xy_b)
        distances.extend(np.linalg.norm(steps, axis=1))
    return len(distances), float(np.median(distances))


def _quality(device: str) -> Iterator[str]:
    ours = partial(tp.refine_matches, device=device)
    (right, share), (count, median) = on_oxford(ours, device), on_fountain(ours, device)
    met = verdict(right >= 20_500 and share >= 0.97)
    yield f"Oxford, 4,096 features: {right:,} within 3 px, {share:.3f} of all; target 20,500 and 0.97 {met}"
    right, share = on_oxford(unrefined, device)
    yield f"  unrefined: {right:,}, {share:.3f}"
    yield f"fountain two apart: {count:,}, median {median:.3f} px; target 0.10 {verdict(median <= 0.1)}"
    for name, other in {"unrefined": unrefined, "OpenCV's Lucas-Kanade": by_opencv}.items():
        count, median = on_fountain(other, device)
        yield f"  {name}: {count:,} at {median:.3f} px"


ROWS = [Report("refine-matches", "refined SIFT matches against the true geometry", _quality)]
