"""Robust fits of a model to matched points: one RANSAC loop, and the models that plug into it."""
