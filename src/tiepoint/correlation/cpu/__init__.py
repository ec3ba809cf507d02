"""The CPU's kernels for tracking and `normxcorr`."""
