"""The absolute pose of a calibrated camera: a point X of the world is at R X + t in its frame."""

from tiepoint.geometry.model import Model
from tiepoint.geometry.models.families import ABSOLUTE

ABSOLUTE_POSE = Model(
    name="absolute_pose",
    noun="absolute pose",
    threshold=4.0,
    sample_size=3,
    solutions=4,
    parameters=6,
    degeneracy="collinear or repeated points, or points that cannot all be in front of the camera",
    family=ABSOLUTE,
)
