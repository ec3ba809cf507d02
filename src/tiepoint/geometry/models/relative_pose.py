"""The relative pose of two calibrated cameras: X_b = R X_a + t, with t of unit length."""

from tiepoint.geometry.model import Model
from tiepoint.geometry.models.families import RELATIVE

RELATIVE_POSE = Model(
    name="relative_pose",
    noun="relative pose",
    threshold=1.0,
    sample_size=5,
    # Of up to ten roots, so many are hardly ever in front of both cameras. An odd number fills every bucket.
    solutions=7,
    parameters=5,
    degeneracy="collinear or repeated points, or points that cannot all be in front of two cameras",
    family=RELATIVE,
    reach_per_noise=25.0,
)
