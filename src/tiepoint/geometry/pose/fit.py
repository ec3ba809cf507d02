"""`PoseFit`: a camera's pose and the matches that agree with it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tiepoint.devices.call import Call, to_host
from tiepoint.devices.device import Array
from tiepoint.geometry.fit import printed

if TYPE_CHECKING:  # it loads LLVM
    from tiepoint.cameras.camera import Camera


@dataclass(frozen=True, eq=False, repr=False)
class PoseFit:
    """A pose that was fitted to N matches. Its arrays are of the kind that the points were.

    A point X of camera a's frame, or of the world, is at ``rotation @ X + translation`` in the camera's.

    Attributes:
        model: "relative_pose" or "absolute_pose".
        rotation: (3, 3) float64.
        translation: (3,) float64. If relative it has length 1, or is zero if a rotation alone explains the
            matches.
        inliers: (N,) bool: the matches whose error under the pose is within the threshold.
        rms: The root mean square of the inliers' errors, in pixels.
        iterations: How many samples were drawn.
        threshold: The largest error that an inlier may have.
        uncertainty: By how many degrees the pose may be off: three standard errors of the rotation or of
            the camera's position as the scene sees it, plus the distance to any `alternative`.
        parallax: If relative, the median angle in degrees at which an inlier's two rays meet.
        alternative: (3, 4): another pose that the matches support about as well, or None.
        cameras: The cameras a and b or, if absolute, the one camera.
    """

    model: str
    rotation: Array
    translation: Array
    inliers: Array
    rms: float
    iterations: int
    threshold: float
    uncertainty: float = 0.0
    parallax: float | None = None
    alternative: Array | None = None
    cameras: tuple["Camera", ...] = ()

    def __repr__(self) -> str:
        support = f"{int(self.inliers.sum())} of {len(self.inliers)} matches"
        return f"<PoseFit: {self.model}, {support}, rms {self.rms:.3g}, within {self.uncertainty:.2g}°>"

    @property
    def matrix(self) -> Array:
        """(3, 4): the pose as [R | t]."""
        return Call("cpu", self.rotation).give(np.c_[to_host(self.rotation), to_host(self.translation)])

    @property
    def essential(self) -> Array:
        """(3, 3): the essential matrix [t]× R of a relative pose. For an inlier's rays, bᵀ E a is near 0."""
        essential = np.cross(to_host(self.translation), to_host(self.rotation), axis=0)
        return Call("cpu", self.rotation).give(np.ascontiguousarray(essential))

    def _report(self) -> tuple[dict[str, Any], list[str]]:
        """What a command stores of a relative pose, and the lines that it prints."""
        facts = {name: getattr(self, name).tolist() for name in ("matrix", "rotation", "translation")}
        alternative = None if self.alternative is None else self.alternative.tolist()
        facts |= {"parallax": self.parallax, "uncertainty": self.uncertainty, "alternative": alternative}
        turn = math.degrees(math.acos(min(max((self.rotation.trace() - 1) / 2, -1), 1)))
        move = f"moved, with {self.parallax:.3g}° of parallax" if self.translation.any() else "shows no move"
        summary = (
            f"The camera turned by {turn:.2f}° and {move}. To within {self.uncertainty:.2g}°, [R | t] is"
        )
        return facts, [summary, *printed(facts["matrix"])]
