"""Calibrated cameras: lenses, rigs, their files, and triangulation. All of it is work for the host."""
