"""Optical flow on the CPU."""
