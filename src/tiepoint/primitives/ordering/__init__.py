"""Putting distinct 64-bit keys in order and keeping the smallest.

Detectors append candidates in whatever order their threads run. Sorting keys made of a candidate's
strength and place gives them one order, the same on every device.
"""
