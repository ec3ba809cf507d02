"""The list of subcommands, and how their errors become a message and an exit status."""

import atexit
import gc
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from tiepoint import __version__
from tiepoint.cli import align, collect, devices, features, flow, match, poses
from tiepoint.cli.compile import compile_kernels
from tiepoint.cli.terminal import compile_notice, note
from tiepoint.cli.track.command import track
from tiepoint.errors import InputError, TiepointError

_FAILED, _BAD_INPUT = 1, 2


class _Command(TyperCommand):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # Typer has no annotation for a repeatable option of several values, so its metavar counts them.
        for parameter in self.params:
            if parameter.multiple and parameter.metavar:
                parameter.nargs = len(parameter.metavar.split())

    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer's help would show ``<bool>`` after a flag, as if it took a value."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


app = typer.Typer(cls=_Group, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
_add = app.command(cls=_Command)
_add(match.match)
_add(features.features)
_add(collect.collect)
_add(align.align)
_add(track)
_add(flow.flow)
_add(poses.poses)
_add(devices.devices)
app.command("compile", cls=_Command)(compile_kernels)


@app.callback(invoke_without_command=True)
def _without_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Find what corresponds to what in images, on the CPU or a GPU."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"tiepoint {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str] | None) -> int:
    """Run a command and return its exit status. An error is one line, without a traceback."""
    atexit.register(gc.freeze)  # spares a last collection of every module's objects
    try:
        # Pillow warns of damaged metadata, which we either do not need or report ourselves.
        with compile_notice(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            return app(arguments, prog_name="tiepoint", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} (see --help)", _BAD_INPUT)
    except InputError as error:
        return _fail(str(error), _BAD_INPUT)
    except TiepointError as error:
        return _fail(str(error), _FAILED)
    except Exception as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise
        return _fail(f"{type(error).__name__}: {error}", _FAILED)


def _fail(message: str, status: int) -> int:
    note(f"tiepoint: {' '.join(message.splitlines())}")
    return status
