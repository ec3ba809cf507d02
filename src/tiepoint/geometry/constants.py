"""The constants of the search, which the CPU's kernels and the GPU's share."""

import numpy as np

# Rows of points are padded to whole vectors of this many floats.
LANES = 16
# A search has room for this many more matches than its set has: that padding, and any that are pinned.
SPARE_MATCHES = 2 * LANES

# The CPU's solvers take a sample in each lane, and count the solutions in one integer, so many bits each.
COUNT_BITS = 4

# A normalisation spans the values of at most this many points, less one in TRIMMED at each end.
QUANTILE_SAMPLE = 64
TRIMMED = 8
# The finest normalised error that float32 measures well. Below it the fit is finished in float64.
RESOLVED_STEPS = 100_000
RESOLUTION = 1 / RESOLVED_STEPS
# Beyond this normalised threshold every match is an inlier anyway.
LARGEST_THRESHOLD = 1e6

# Rounds end at multiples of the first one's size, and grow no faster than this.
FIRST_ROUND, ROUND_GROWTH, LARGEST_ROUND = 512, 8, 1 << 16

# MSAC: a match scores FULL_SCORE * (1 - error² / threshold²), rounded up. Integer sums have no order.
FULL_SCORE = 64
MAX_MATCHES = 1 << 24
# The cheap test before an error rounds differently, so it allows this many threshold².
ROUNDING_SLACK = 1.25

# PROSAC: with `quality`, odd sample i is drawn from the best FIRST_POOL + i // POOL_PACE matches.
FIRST_POOL = 12
POOL_PACE = 8

# A sample's triangle is flat if twice its area is below this share of the sum of its squared sides.
FLATNESS = 5e-5

# A round sorts its models by number into this many buckets, and the best of each is refined.
CANDIDATES = 8

# Refinement weights a match by (1 - error² / reach)². The reach starts at twice its cap, to gather what a
# rough model misses, and then is `Model.reach_per_noise` times the mean squared error, up to the cap. Even
# candidates have the wide cap, which is as good as least squares on Gaussian noise. Odd ones have the narrow
# cap, which keeps clear of a second surface nearby; they win only by a clear margin. Caps are in threshold².
WIDE_REACH = 16.0
NARROW_REACH = 1.0
WIDE_MERIT, NARROW_MERIT = 103, 100
# A few matches fit too well to show their noise, so the mean counts one more, with this much of threshold².
PRIOR_NOISE = 0.1
MAX_STEPS = 10
# Refinement ends when a step gains less than SETTLED mean squared errors and the reach has stopped shrinking.
SETTLED = 0.2
STEADY_REACH = 0.9
# Keeps the normal equations solvable in float32 when the inliers barely fix the model.
DAMPING = 1e-5

# A refined candidate is a row of float32: nine for its matrix, then these two as int32.
SCORE_AT = 9
SUPPORT_AT = 10
CANDIDATE_SIZE = 11

# A dominant plane among the inliers of a fundamental matrix is found by so many samples of so many of them.
PLANE_SAMPLES, PLANE_MATCHES = 64, 256
# A match is on the plane within this many thresholds: a transfer error has the noise of all four coordinates.
PLANE_WIDTH = 2.5
# Any epipole fits two matches off the plane, and a few more by luck. It takes this many to be worth a search.
LEAST_PARALLAX = 6

# The seven-point solver projects two vectors onto its equations' null space. These are no camera's matrix.
GENERIC = np.array([3, -8, 5, 7, 2, -9, -4, 6, 1, -6, 4, 7, 1, -8, -3, 9, 5, -2], np.float32)
# Keeps that solver finite when its equations repeat one another, as those of an exact plane do.
TINY = 1e-30
# Halvings that take a root in -1..1 to the precision of float32.
BISECTIONS = 24
