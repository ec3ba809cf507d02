"""Pictures of results. Each function draws on Matplotlib axes, new ones unless given, and returns them."""

from tiepoint.plot.axes import epipolar, keypoints, matches, overlay

__all__ = ["epipolar", "keypoints", "matches", "overlay"]
