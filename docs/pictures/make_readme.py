"""Draws the README's picture from generated inputs: `python -m docs.pictures.make_readme`."""

from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from PIL import Image

import tiepoint as tp
from benchmarks.speckle import as_bytes, speckle
from examples.make_pair import second_view
from tiepoint import plot

SPECIMEN = (600, 440)


def draw_matches(ax):
    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as photo:
        a, b = np.asarray(photo), np.asarray(second_view(photo))
    result = tp.register(a, b, features=tp.SIFT(max_features=600))
    plot.matches(a, b, result.matches, result.fit.inliers, max_lines=40, ax=ax)


def before_necking(xy):
    """Where the pixels of a specimen came from, after it has stretched most in a slanting band."""
    across = (xy - np.divide(SPECIMEN[::-1], 2)) @ (0.5, 0.87)
    return xy - np.outer(3 * np.tanh(across / 70) + 0.004 * across, (0, 1))


def draw_strain(ax):
    reference, deformed = as_bytes(speckle(SPECIMEN)), as_bytes(speckle(SPECIMEN, before_necking))
    points = tp.grid(SPECIMEN, step=8, subset=91)  # wider than is tracked, to leave some pattern in view
    tracks = tp.track(reference, deformed, points)
    plot.field(reference, tracks.xy, 100 * tp.strain(tracks).eyy, label="strain (%)", ax=ax)


if __name__ == "__main__":
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1034, SPECIMEN[1]))
    draw_matches(left)
    draw_strain(right)
    figure.savefig(Path(__file__).with_name("readme.jpg"), dpi=120, pil_kwargs={"quality": 80})
