"""Optical flow on a GPU."""
