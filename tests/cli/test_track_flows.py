"""The manual's recipes for particles and for ice, and what the command says when most points are lost."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import tiepoint as tp
from benchmarks.speckle import photographed, speckle

SHAPE = (160, 200)
Y, X = np.indices(SHAPE, float)
QUICK = ("-o", "out", "--device", "cpu", "--maps", "none")


def saved(*frames):
    names = [f"{number}.tif" for number in range(len(frames))]
    for name, frame in zip(names, frames, strict=True):
        Image.fromarray(frame).save(name)
    return names


def errors(flow):
    """Those of the last frame's points that stay clear of the border, where `highpass` leaves shading."""
    tracks = tp.read_tracks("out")[-1]
    truth = flow(tracks.xy[:, 1:]) * [1, 0]
    clear = (tracks.xy[:, 0] + truth[:, 0] < SHAPE[1] - 22) & (tracks.xy[:, 1] > 15)
    return np.hypot(*(tracks.displacement - truth).T)[clear]


def jet(y):
    return 3 + 2 * np.sin(y / 40)


def particles(time):
    """A third of them leave the sheet of light between frames, and others enter."""
    x, y = np.random.default_rng(0).uniform((-20, 0), SHAPE[::-1], (1500, 2))[300 * time :][:900].T
    across, down = np.exp(-((X[:1].T - x - time * jet(y)) ** 2) / 1.5), np.exp(-((Y[:, :1] - y) ** 2) / 1.5)
    return photographed(20 + 130 * down @ across.T, 3, time)


def test_particles_get_advice_once_and_it_works(run):
    pair = saved(particles(0), particles(1), particles(1))
    result = run("track", *pair, *QUICK)
    (advice,) = (line for line in result.errors if "Most points" in line)
    assert "of 1.tif" in advice and "score about 0.6" in advice and "--min-score 0.3" in advice
    recipe = ("--step", 16, "--refine", "translation", "--min-score", 0.3, "--highpass", 5)
    result = run("track", *pair, *recipe, *QUICK)
    assert not result.errors and errors(jet).max() < 0.6


def test_ice_under_another_sun_needs_highpass(run):
    def flow(y):
        return 14 + 4 * np.tanh((y - 80) / 40)

    hills = np.gradient(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 14))
    ice = speckle(SHAPE), speckle(SHAPE, lambda xy: xy - flow(xy[:, 1:]) * [1, 0])
    scenes = (20000 + 8 * one + 2500 * shade / shade.std() for one, shade in zip(ice, hills, strict=True))
    pair = saved(*(scene.astype(np.uint16) for scene in scenes))
    options = ("--search", 30, "--min-score", 0.5, "--step", 16, *QUICK)
    assert "--highpass" in run("track", *pair, *options).errors[0]
    assert not run("track", *pair, "--highpass", 3, *options).errors and errors(flow).max() < 0.5


def test_a_subset_may_be_a_rectangle(run):
    pair = saved(photographed(speckle(SHAPE)), photographed(speckle(SHAPE, lambda xy: xy - (2, 0))))
    assert run("track", *pair, "--subset", "41x13", *QUICK).status == 0
    with np.load("out/tracks.npz") as archive:
        assert json.loads(str(archive["settings"]))["subset"] == [41, 13]
        assert archive["xy"][0].tolist() == [20, 6] and errors(lambda y: 2 + 0 * y).max() < 0.1


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (lambda u: 128 + 45 * np.cos((X - u) * 0.8) + 45 * np.cos(Y * 0.9), "the pattern repeats"),
        (lambda u: speckle(SHAPE, lambda xy: xy - (u, 0)) * (u == 0), "blank"),
    ],
)
def test_the_advice_names_the_cause(run, frame, cause):
    pair = saved(*(photographed(frame(u), 0) for u in (0, 2.3)))
    result = run("track", *pair, "--step", 30, *QUICK)
    assert result.status == 1 and cause in result.errors[0]
    assert (run("track", *pair, "--step", 30, "--no-validate", *QUICK).status == 0) == (cause != "blank")
