"""Keypoints and descriptors: the `Features` record, and a folder for each extractor."""
