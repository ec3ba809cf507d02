"""The options that every fit takes."""

from dataclasses import dataclass
from typing import Any

from tiepoint import checks
from tiepoint.errors import InputError
from tiepoint.geometry.constants import FIRST_ROUND
from tiepoint.geometry.model import Model

MAX_ITERATIONS = 1 << 30
MAX_UNCERTAINTY = 10.0


@dataclass(slots=True)
class Options:
    """The options of a fit, checked. `find_relative_pose` describes all but the last.

    Attributes:
        first_round: The samples of the first round, for a search that the host begins. Fewer are quicker on
            easy matches. A GPU that begins a search by itself always tries `FIRST_ROUND`.
    """

    threshold: float
    confidence: float
    max_iterations: int
    seed: int
    check_chance: bool
    max_uncertainty: float | None = MAX_UNCERTAINTY
    cameras: tuple[Any, ...] = ()
    first_round: int = FIRST_ROUND

    def __post_init__(self) -> None:
        self.threshold = checks.number("threshold", self.threshold, 0, above=True)
        self.confidence = checks.number("confidence", self.confidence, 0, 1, above=True)
        self.max_iterations = checks.integer("max_iterations", self.max_iterations, 1, MAX_ITERATIONS)
        self.seed = checks.integer("seed", self.seed, 0) % (1 << 32)
        self.check_chance = checks.flag("check_chance", self.check_chance)
        if self.max_uncertainty is not None:
            self.max_uncertainty = checks.number("max_uncertainty", self.max_uncertainty, 0)

    def for_device(self) -> tuple[Any, ...]:
        """All that a GPU's part of a search depends on. The last is the terms of two pinholes, or none."""
        terms = [pinhole_terms(camera) for camera in self.cameras if is_plain(camera)]
        pinholes = terms[0] + terms[1] if len(terms) == 2 else ()
        return self.threshold, self.confidence, self.max_iterations, self.seed, pinholes


def is_plain(camera: Any) -> bool:
    """Whether a camera's matrix says everything."""
    return camera.model == "pinhole" and not any(camera.distortion.tolist())


def pinhole_terms(camera: Any) -> tuple[float, ...]:
    """How a ray's x changes with a pixel's x, its y with y, and its x with y; and the principal point."""
    (fx, skew, x), (_, fy, y), _ = camera.matrix.tolist()
    return 1 / fx, 1 / fy, -skew / (fx * fy), x, y


def cameras_for(model: Model, camera_a: Any, camera_b: Any) -> tuple[Any, ...]:
    """As many cameras as a model takes, or none if none are given. By default b's is a's."""
    if camera_a is None and camera_b is None:
        return ()
    from tiepoint.cameras.camera import as_camera

    if not model.is_pose:
        raise InputError(f"the {model.noun} takes no cameras; leave them out, or fit the model relative_pose")
    if camera_a is None or (camera_b is not None and model.family.cameras == 1):
        raise InputError(f"give the {model.noun}'s camera as camera_a; camera_b is for a second one")
    first = as_camera("camera_a", camera_a)
    return (first, first if camera_b is None else as_camera("camera_b", camera_b))[: model.family.cameras]
