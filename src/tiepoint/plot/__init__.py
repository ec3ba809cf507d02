"""Pictures of results. Each function draws on Matplotlib axes, new ones unless given, and returns them."""

from tiepoint.plot.axes import epipolar, keypoints, matches, overlay
from tiepoint.plot.fields import field

__all__ = ["epipolar", "field", "keypoints", "matches", "overlay"]
