"""Pictures of results. Each function draws on Matplotlib axes, new ones unless given, and returns them."""

from tiepoint.plot.axes import epipolar, keypoints, matches, overlay, trails
from tiepoint.plot.collection import connections
from tiepoint.plot.fields import field
from tiepoint.plot.poses import trajectory

__all__ = ["connections", "epipolar", "field", "keypoints", "matches", "overlay", "trails", "trajectory"]
