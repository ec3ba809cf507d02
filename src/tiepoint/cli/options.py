"""The options that commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tiepoint as tp
from tiepoint.errors import InputError

if TYPE_CHECKING:
    from tiepoint.features.extractor import Extractor

OutputOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results, made if need be.")
]
DeviceOption = Annotated[
    str, typer.Option(help="auto, cpu, cuda or opencl, with :N to choose among several.")
]

_EXTRACTORS = {"sift": "SIFT", "orb": "ORB", "akaze": "AKAZE", "fast": "FAST", "corners": "Corners"}
_THRESHOLDS = {"sift": "contrast_threshold", "corners": "quality"}


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Features", show_default=False)


@dataclasses.dataclass(frozen=True)
class ExtractorOptions:
    """The options that choose an extractor. None leaves the extractor's own default."""

    features: Annotated[str, _option("sift (the default), orb or akaze; fast and corners cannot match.")] = (
        "sift"
    )
    max_features: Annotated[
        int | None,
        _option("The most in an image: 8192; FAST all; corners 1000; SIFT 13000 in collect, 2048 in align."),
    ] = None
    spread: Annotated[int | None, _option("Share them evenly among N × N cells.")] = None
    feature_threshold: Annotated[float | None, _option("Lower finds fainter points.")] = None
    ranking: Annotated[str | None, _option("SIFT: scale or contrast. ORB: harris or fast.")] = None
    upsample: Annotated[bool | None, _option("SIFT: double the image first.", "--upsample")] = None
    root: Annotated[bool | None, _option("SIFT: RootSIFT descriptors (the default), or plain ones.")] = None
    wta_k: Annotated[int | None, _option("ORB: the points in one test, 2 (the default) to 4.")] = None
    upright: Annotated[bool | None, _option("AKAZE: skip the orientation.", "--upright")] = None

    def extractor(self, default: "Extractor | None" = None) -> "Extractor":
        """The extractor that they describe. It starts from `default`, if that is of the chosen kind."""
        from tiepoint import checks

        given = {option: value for option, value in vars(self).items() if value is not None}
        name = checks.choice("--features", given.pop("features").lower(), _EXTRACTORS)
        kind = getattr(tp, _EXTRACTORS[name])
        if "feature_threshold" in given:
            given[_THRESHOLDS.get(name, "threshold")] = given.pop("feature_threshold")
        for option in given.keys() - {field.name for field in dataclasses.fields(kind)}:
            raise InputError(
                f"--{option.replace('_', '-')} is not an option of --features {name}; leave it out"
            )
        base: Any = default if isinstance(default, kind) else kind()
        extractor: Extractor = dataclasses.replace(base, **given)
        return extractor


def with_groups(**groups: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace these parameters of a command by an option for each field of their dataclasses."""
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            for name, group in groups.items():
                arguments[name] = group(**{field: arguments.pop(field) for field in fields[name]})
            command(**arguments)

        own = [one for name, one in inspect.signature(command).parameters.items() if name not in groups]
        grouped = [one for group in fields.values() for one in group.values()]
        parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *grouped)]
        # Typer reads both.
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {one.name: one.annotation for one in parameters}
        return run

    return decorate


with_extractor_options = with_groups(extraction=ExtractorOptions)


def usable_device(name: str) -> "tp.Device":
    """The device, checked before any work so that a bad setting is not reported as a bad image."""
    from tiepoint.devices.registry import choose_device
    from tiepoint.devices.threads import thread_count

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


def prepare_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
    """Make the folder, and check that files of these names can be written without harm to an input."""
    make_folder(folder)
    sources = {_identity(path) for path in inputs if path.exists()}
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"cannot write {target}, which is a folder; give another place with -o")
        if target.exists() and _identity(target) in sources:
            raise InputError(f"the results would overwrite the input {target}; give another folder with -o")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
