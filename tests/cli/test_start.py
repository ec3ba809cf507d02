"""What a new process loads before it answers, and what it prints if it is stopped meanwhile."""

import subprocess
import sys

import pytest
import typer

from tiepoint.cli.program import app

COMMANDS = ["", *typer.main.get_command(app).commands]
# The command as its installed script starts it, with a real SIGINT as the import of a module begins.
INTERRUPTED_AT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

class Field:
    __set_name__ = interrupt

class Finder:
    def find_spec(self, name, path, target=None):
        if name == sys.argv[1]:
            type("Made", (), {"field": Field()}) if sys.argv[2] == "class" else interrupt()

sys.meta_path.insert(0, Finder())
from tiepoint.cli import main
sys.exit(main(["match", "a.png", "b.png"]))
"""


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def loaded_by(code):
    done = python(f"import sys\nbefore = set(sys.modules)\n{code}\nprint(*set(sys.modules) - before)")
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_nothing_is_loaded_before_ctrl_c_is_handled():
    assert loaded_by("from tiepoint.cli import main") == {"tiepoint", "tiepoint.cli"}


def test_help_and_a_wrong_option_load_nothing_heavy():
    loaded = loaded_by(f"""
from tiepoint.cli import main
for command in {COMMANDS}:
    assert main([*command.split(), "--help"]) == 0 and main([*command.split(), "--wrong"]) == 2
assert main(["--version"]) == 0 and main(["match", "a", "b", "--ratio", "high"]) == 2
""")
    assert "tiepoint.cli.track" in loaded
    assert not loaded & {"numpy", "numba", "llvmlite", "scipy", "PIL", "matplotlib", "cupy", "pyopencl"}


def test_match_without_a_folder_loads_no_plotting(run):
    loaded = loaded_by(
        'from tiepoint.cli import main\nassert main("match a.png b.png --device cpu".split()) == 0'
    )
    assert "tiepoint.pipelines.registration" in loaded
    assert not loaded & {"tiepoint.plot", "matplotlib", "PIL.ImageDraw", "rich"}


@pytest.mark.parametrize("module", ["typer", "numpy"])
@pytest.mark.parametrize("during", ["import", "class"])
def test_ctrl_c_during_start_up_prints_nothing(module, during):
    done = python(INTERRUPTED_AT, module, during)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_no_value_after_a_flag(run, command):
    text = run(*command.split(), "--help").out
    assert "Show this message" in text and "bool" not in text
