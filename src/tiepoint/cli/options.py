"""The options that commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tiepoint.devices.device import Device
from tiepoint.devices.registry import choose_device
from tiepoint.devices.threads import thread_count
from tiepoint.errors import InputError
from tiepoint.features.extractor import Extractor
from tiepoint.features.sift.options import SIFT

OutputOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results, made if need be.")
]
DeviceOption = Annotated[
    str, typer.Option(help="auto, cpu, cuda or opencl, with :N to choose among several.")
]

_SIFT = SIFT()


def _option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Features")


def _extractor(
    max_features: Annotated[
        int | None, _option("The most keypoints to keep in an image.")
    ] = _SIFT.max_features,
    upsample: Annotated[bool, _option("Double the image first, to find finer points.")] = _SIFT.upsample,
    contrast_threshold: Annotated[float, _option("Lower finds fainter points.")] = _SIFT.contrast_threshold,
    root: Annotated[bool, _option("RootSIFT descriptors, which match better.")] = _SIFT.root,
    ranking: Annotated[str, _option("Keep the strongest by 'scale' or by 'contrast'.")] = _SIFT.ranking,
) -> Extractor:
    return SIFT(
        max_features=max_features,
        upsample=upsample,
        contrast_threshold=contrast_threshold,
        root=root,
        ranking=ranking,
    )


def with_extractor_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `extractor` parameter by the options that describe one."""
    shared = inspect.signature(_extractor).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        extractor = _extractor(**{name: arguments.pop(name) for name in shared})
        command(**arguments, extractor=extractor)

    own = [one for name, one in inspect.signature(command).parameters.items() if name != "extractor"]
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *shared.values())]
    # Typer reads both.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def usable_device(name: str) -> Device:
    """The device, checked before any work so that no image is blamed for a bad setting."""
    thread_count()
    return choose_device(name)


def make_folder(folder: Path) -> None:
    """Make a folder for results, and those above it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the folder {folder}: {error.strerror}; give another with -o"
        ) from error
