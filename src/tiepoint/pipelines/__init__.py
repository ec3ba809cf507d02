"""Whole jobs, put together from features, matching and geometry."""
