"""The GPU's kernels for tracking and `normxcorr`."""
