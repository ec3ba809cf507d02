"""Exact nearest neighbours of descriptors, and the tests that make matches of them."""
