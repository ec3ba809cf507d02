"""The ``tiepoint`` command. Each subcommand has a file."""

import atexit
import gc
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from tiepoint import __version__
from tiepoint.cli import collect, devices, features, match, poses, track
from tiepoint.cli.terminal import compile_notice, note
from tiepoint.errors import InputError, TiepointError

_FAILED, _BAD_INPUT = 1, 2

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(match.match)
app.command()(features.features)
app.command()(collect.collect)
app.command()(track.track)
app.command()(poses.poses)
app.command()(devices.devices)


@app.callback(invoke_without_command=True)
def _without_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Find what corresponds to what in images, on the CPU or a GPU."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"tiepoint {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line, without a traceback."""
    atexit.register(gc.freeze)  # spares a last collection of Numba's objects, a tenth of a short run
    try:
        # Pillow warns of damaged metadata, which we either do not need or report ourselves.
        with compile_notice(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            return app(arguments, prog_name="tiepoint", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} (see --help)", _BAD_INPUT)
    except InputError as error:
        return _fail(str(error), _BAD_INPUT)
    except TiepointError as error:
        return _fail(str(error), _FAILED)
    except Exception as error:
        return _fail(f"{type(error).__name__}: {error}", _FAILED)


def _fail(message: str, status: int) -> int:
    note(f"tiepoint: {' '.join(message.splitlines())}")
    return status
