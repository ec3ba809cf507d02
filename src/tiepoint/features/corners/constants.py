"""The constants that the CPU's and the GPU's kernels share."""

# Rounding leaves a straight edge a response that is not quite zero.
LEAST_RESPONSE = 1e-3
# More than any pixels within the value range can give. A peak above it is a hot pixel or a star, and does not
# count as the strongest.
MOST_RESPONSE = 8192.0
# A position comes from the gradients within PLACING_RADIUS of its peak, and lies within FARTHEST_PLACE of it.
PLACING_RADIUS, FARTHEST_PLACE, PLACING_ROUNDS = 3, 2.0, 3
# Keeps the determinant of the largest gradients finite.
PLACING_SCALE = 2.0**-14
