"""Robust fits of a model to matched points: one RANSAC loop, and the models that plug into it."""

from collections.abc import Callable

from tiepoint.geometry.fit import Fit
from tiepoint.geometry.homography import find_homography

FINDERS: dict[str, Callable[..., Fit]] = {"homography": find_homography}
"""The public function for each model's name."""
