"""The constants that the CPU's and the GPU's kernels share."""

# Rounding leaves a straight edge a response that is not quite zero.
LEAST_RESPONSE = 1e-3
# More than any pixels within the value range can give. A peak above it is a hot pixel or a star, and does not
# count as the strongest.
MOST_RESPONSE = 8192.0
# Just under a half, so that a position rounds to its own pixel.
LARGEST_FRACTION = 0.49
