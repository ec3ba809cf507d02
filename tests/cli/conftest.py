from types import SimpleNamespace

import pytest
from PIL import Image

from support import texture
from tiepoint.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder where b.png is a crop of a.png, and other.png is unrelated."""
    monkeypatch.chdir(tmp_path)
    photo = texture(240, 320)
    for name, pixels in {"a.png": photo, "b.png": photo[8:, 16:], "other.png": texture(240, 320, 1)}.items():
        Image.fromarray(pixels).save(name)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        errors = [line for line in err.splitlines() if not line.startswith("Compiling")]
        return SimpleNamespace(status=status, out=out, errors=errors)

    return run
