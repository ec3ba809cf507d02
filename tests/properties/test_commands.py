"""An odd value for any option gives a result, or a message of ours: never the name of an exception."""

import re

import pytest
import typer

from tiepoint.cli import main
from tiepoint.cli.program import app

COMMANDS = {
    "match": ["photos/a.png", "photos/b.png", "-o", "out"],
    "features": ["photos", "-o", "out"],
    "collect": ["photos", "--hloc", "out", "--overwrite"],
    "track": ["photos", "-o", "out", "--maps", "none"],
    "align": ["photos", "-o", "out"],
    "flow": ["photos", "-o", "out"],
    "poses": ["poses.txt", "-o", "out"],
}
VALUES = ["-1", "9" * 30, "1e300", "nan", "x" * 300]
# These would connect to a server, or start processes.
LEFT_OUT = {"scheduler", "workers"}
SHARED = {"features", "max_features", "spread", "feature_threshold", "ranking", "wta_k", "output"}


@pytest.mark.parametrize("name", COMMANDS)
def test_odd_values_for_each_option(folder, capsys, monkeypatch, name):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # most of the time
    if name == "collect":
        pytest.importorskip("h5py")
    assert main([name, *COMMANDS[name]]) == 0  # or every value could be refused for another reason
    left_out = LEFT_OUT if name == "features" else LEFT_OUT | SHARED
    for option in typer.main.get_command(app).commands[name].params:
        if option.param_type_name == "option" and not option.is_flag and option.name not in left_out:
            for value in VALUES:
                status = main([name, *COMMANDS[name], option.opts[0], *[value] * option.nargs])
                errors = capsys.readouterr().err
                assert bool(status) == ("tiepoint: " in errors), (option.name, value)
                assert not re.search(r"tiepoint: \w+(Error|Warning)", errors), (option.name, value)
