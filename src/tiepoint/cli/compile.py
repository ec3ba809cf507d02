"""``tiepoint compile``."""

import time
from typing import Annotated

import typer

from tiepoint.cli.terminal import say


def compile_kernels(
    device: Annotated[
        list[str] | None,
        typer.Option(help="Only for this device; may be repeated.", show_default="the CPU and each card"),
    ] = None,
) -> None:
    """Compile the kernels now, so that no later run waits for them."""
    from tiepoint.devices import cache
    from tiepoint.devices.registry import CPU, choose_device, discrete_gpus
    from tiepoint.pipelines.ahead_of_time import compile_for

    for chosen in list(map(choose_device, device)) if device else [CPU, *discrete_gpus()]:
        start, outcome = time.perf_counter(), compile_for(chosen)
        say(f"{chosen!s:9} {outcome}, in {time.perf_counter() - start:.1f} s")
    say(f"Kernels that were not installed with tiepoint are kept in {cache.user_folder()}")
