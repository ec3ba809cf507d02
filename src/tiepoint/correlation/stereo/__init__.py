"""Correlation with two cameras: shape, displacement in space, and strain along the surface."""
