"""The settings that results depend on. A database records them, and takes no results made with others.

Defaults are for new databases. One that exists goes on with its own: see `default_features` and `LATER`.
"""

import dataclasses
import importlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiepoint import checks
from tiepoint.errors import InputError, TiepointError
from tiepoint.features.extractor import Extractor
from tiepoint.features.sift.options import SIFT
from tiepoint.features.tilted.options import Tilted
from tiepoint.pipelines.collection.colmap_tables import CAMERA_MODELS
from tiepoint.pipelines.collection.functions import Function, name_of
from tiepoint.pipelines.registration import describing

SHARINGS = ("auto", "shared", "folder", "each")
# Ranking by contrast would spend them on foliage and gravel, whose fine points are not found again. The count
# is about what COLMAP keeps.
DEFAULT_FEATURES = SIFT(max_features=13_000)

Recorded = Mapping[str, Any]
"""The settings in a database, by name. A new one has none."""


class Later(NamedTuple):
    """A setting's value in a database that does not record it, and its default for a new one."""

    before: Any
    default: Any


# The settings that the first release did not have. As an argument of `collect`, each is None by default.
LATER = {
    "refine": Later(before=False, default=True),
    "turn_upright": Later(before=False, default=True),
    "write_priors": Later(before=False, default=True),
    "ignore_overlays": Later(before=False, default=True),
    "use_lenses": Later(before=False, default=True),
    "retry": Later(before=False, default=True),
}
# A change of these keeps the features, and has the pairs matched again.
OF_MATCHING = ("ratio", "threshold", "seed", "retry")
CHANGEABLE = (*OF_MATCHING, "refine")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Those of `collect`. `colmap` says whether the database has COLMAP's tables besides ours."""

    features: Extractor | Function
    max_size: int | None
    ratio: float
    threshold: float
    seed: int
    cameras: str
    camera_model: str
    colmap: bool
    turn_upright: bool
    refine: bool
    write_priors: bool
    ignore_overlays: bool
    retry: bool
    use_lenses: bool
    calibration: str | None = None  # its digest

    def __post_init__(self) -> None:
        if not callable(self.features) or isinstance(self.features, type):
            describing(self.features)
        if isinstance(self.features, Tilted):
            raise InputError("collect needs one feature for each point, and Tilted gives several; use SIFT")
        vars(self).update(
            max_size=None if self.max_size is None else checks.integer("max_size", self.max_size, 32),
            ratio=checks.number("ratio", self.ratio, 0, 1, above=True),
            threshold=checks.number("threshold", self.threshold, 0, 1000, above=True),
            refine=checks.flag("refine", self.refine),
            seed=checks.integer("seed", self.seed, 0, 2**32 - 1),
            retry=checks.flag("retry", self.retry),
        )
        checks.choice("cameras", self.cameras, SHARINGS)
        if self.colmap:
            checks.choice("camera_model", self.camera_model, CAMERA_MODELS)
        elif not isinstance(self.camera_model, str):
            raise InputError(f"camera_model must be the name of one of COLMAP's, not {self.camera_model!r}")

    def recorded(self) -> dict[str, str]:
        """Each setting as JSON, the extractor's options among them."""
        extractor: Any = self.features
        if isinstance(self.features, Extractor):
            kind, options = type(extractor).__name__.lower(), dataclasses.asdict(extractor)
        else:
            kind, options = "function", {"name": name_of(extractor)}
        values = {**vars(self), "features": kind} | {f"features.{name}": one for name, one in options.items()}
        return {
            name: json.dumps(value, default=lambda scalar: scalar.tolist()) for name, value in values.items()
        }

    def changes(self, recorded: Recorded) -> dict[str, str]:
        """In words, each setting that a database has another value for."""
        wanted = {name: json.loads(value) for name, value in self.recorded().items()}
        held = {name: later.before for name, later in LATER.items()}
        if dataclasses.is_dataclass(self.features):
            held |= {f"features.{one.name}": one.default for one in dataclasses.fields(self.features)}
        held |= recorded
        # The options of different extractors cannot be compared.
        names = ["features"] if held["features"] != wanted["features"] else wanted
        return {
            name: f"{name} = {json.dumps(held.get(name))}, not {json.dumps(wanted[name])}"
            for name in names
            if held.get(name) != wanted[name]
        }


def default_features(recorded: Recorded) -> SIFT:
    """SIFT with the options that a database has, if that was made with SIFT."""
    if recorded.get("features") != "sift":
        return DEFAULT_FEATURES
    held = {one.name: recorded.get(f"features.{one.name}", one.default) for one in dataclasses.fields(SIFT)}
    options: dict[str, Any] = {
        name: tuple(one) if isinstance(one, list) else one for name, one in held.items()
    }
    return SIFT(**options)


def later_settings(recorded: Recorded, **given: Any) -> dict[str, Any]:
    """Each of `LATER`: as given unless that is None, or else the database's, or else the default."""
    held = {name: recorded.get(name, one.before) if recorded else one.default for name, one in LATER.items()}
    return held | {name: value for name, value in given.items() if value is not None}


def require(module: str, extra: str) -> Any:
    """A module that one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TiepointError(
            f"{module} cannot be imported ({error}); in tiepoint's folder, pip install '.[{extra}]'"
        ) from error
