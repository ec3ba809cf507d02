import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import typer

import tiepoint as tp
from tiepoint.cli.program import app


@pytest.mark.parametrize("features", ["orb", "AKAZE"])
def test_match_takes_binary_features(run, features):
    assert run("match", "a.png", "b.png", "-o", "out", "--features", features).status == 0
    result = json.loads(Path("out/result.json").read_text())
    assert result["settings"]["features"] == features.lower()
    centre = np.array(result["matrix"]) @ [160, 120, 1]
    np.testing.assert_allclose(centre[:2] / centre[2], [144, 112], atol=0.3)


@pytest.mark.parametrize(
    ("arguments", "extractor"),
    [
        (
            "--no-root --feature-threshold 0.05 --spread 2",
            tp.SIFT(root=False, contrast_threshold=0.05, spread=2),
        ),
        ("--features orb --wta-k 3 --max-features 50", tp.ORB(wta_k=3, max_features=50)),
        ("--features akaze --upright", tp.AKAZE(upright=True)),
        ("--features fast --feature-threshold 30", tp.FAST(threshold=30)),
        ("--features corners --feature-threshold 0.3", tp.Corners(quality=0.3)),
    ],
)
def test_options_reach_the_extractor(run, arguments, extractor):
    assert run("features", "a.png", "-o", "out", *arguments.split()).status == 0
    saved, expected = tp.Features.load("out/a.png.npz"), extractor.extract(tp.read_image("a.png"))
    assert saved.kind == expected.kind
    np.testing.assert_array_equal(saved.xy, expected.xy)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--features surf", "--features must be one of"),
        ("--features orb --upsample", "--upsample is not an option of --features orb"),
        ("--features fast", "FAST has none"),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(run, arguments, cause):
    done = run("match", "a.png", "b.png", "-o", "out", *arguments.split())
    assert done.status == 2
    assert cause in done.errors[0]


@pytest.mark.parametrize(
    ("command", "function", "options"),
    [
        ("match", tp.register, "model ratio threshold effort refine min_inliers seed device"),
        (
            "collect",
            tp.collect,
            "max_size cameras camera_model overlap neighbours rotation_weight ratio threshold seed",
        ),
    ],
)
def test_a_command_has_the_defaults_of_its_function(command, function, options):
    """It cannot read them from there, since --help must not import the work."""
    declared = {one.name: one.default for one in typer.main.get_command(app).commands[command].params}
    for option in options.split():
        assert declared[option] == inspect.signature(function).parameters[option].default, option
