"""The settings that results depend on. A database records them, and takes no results made with others."""

import dataclasses
import importlib
import json
from dataclasses import dataclass
from typing import Any

from tiepoint import checks
from tiepoint.errors import InputError, TiepointError
from tiepoint.features.extractor import Extractor
from tiepoint.pipelines.collection.colmap_tables import CAMERA_MODELS
from tiepoint.pipelines.registration import describing

SHARINGS = ("auto", "shared", "folder", "each")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Those of `collect`. `colmap` says whether the database has COLMAP's tables besides ours."""

    features: Extractor
    max_size: int | None
    ratio: float
    threshold: float
    seed: int
    cameras: str
    camera_model: str
    colmap: bool

    def __post_init__(self) -> None:
        describing(self.features)
        vars(self).update(
            max_size=None if self.max_size is None else checks.integer("max_size", self.max_size, 32),
            ratio=checks.number("ratio", self.ratio, 0, 1, above=True),
            threshold=checks.number("threshold", self.threshold, 0, 1000, above=True),
            seed=checks.integer("seed", self.seed, 0, 2**32 - 1),
        )
        checks.choice("cameras", self.cameras, SHARINGS)
        if self.colmap:
            checks.choice("camera_model", self.camera_model, CAMERA_MODELS)
        elif not isinstance(self.camera_model, str):
            raise InputError(f"camera_model must be the name of one of COLMAP's, not {self.camera_model!r}")

    def recorded(self) -> dict[str, str]:
        """Each setting as JSON, the extractor's options among them."""
        extractor: Any = self.features
        values = {**vars(self), "features": type(extractor).__name__.lower()}
        values |= {f"features.{name}": value for name, value in dataclasses.asdict(extractor).items()}
        return {
            name: json.dumps(value, default=lambda scalar: scalar.tolist()) for name, value in values.items()
        }


def require(module: str, extra: str) -> Any:
    """A module that one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TiepointError(
            f"{module} cannot be imported ({error}); in tiepoint's folder, pip install '.[{extra}]'"
        ) from error
