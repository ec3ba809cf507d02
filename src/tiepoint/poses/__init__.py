"""Exact nearest neighbours among rigid poses, and trajectory files."""
