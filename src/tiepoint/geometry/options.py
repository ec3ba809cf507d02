"""The options that every fit takes."""

from dataclasses import dataclass

from tiepoint import checks

MAX_ITERATIONS = 1 << 30


@dataclass(slots=True)
class Options:
    """The options of a fit, checked. `find_homography` describes them."""

    threshold: float
    confidence: float
    max_iterations: int
    seed: int
    check_chance: bool

    def __post_init__(self) -> None:
        self.threshold = checks.number("threshold", self.threshold, 0, above=True)
        self.confidence = checks.number("confidence", self.confidence, 0, 1, above=True)
        self.max_iterations = checks.integer("max_iterations", self.max_iterations, 1, MAX_ITERATIONS)
        self.seed = checks.integer("seed", self.seed, 0) % (1 << 32)
        self.check_chance = checks.flag("check_chance", self.check_chance)
