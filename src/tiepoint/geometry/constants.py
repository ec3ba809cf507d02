"""The constants of the search, which the CPU's kernels and the GPU's share."""

# Rows of points are padded to whole vectors of this many floats.
LANES = 16

# A match scores FULL_SCORE * (1 - error² / threshold²), rounded up. Sums of integers have no order.
FULL_SCORE = 64
MAX_MATCHES = 1 << 24

# With `quality`, odd sample i is drawn from the best FIRST_POOL + i // POOL_PACE matches.
FIRST_POOL = 12
POOL_PACE = 8

# A sample's triangle is flat if twice its area is below this share of the sum of its squared sides.
FLATNESS = 5e-5

# A round deals its models into this many hands, and the best of each is refined.
CANDIDATES = 8

# Refinement weights a match by (1 - error² / reach²)². The squared reach starts wide, to gather what a
# rough model misses, and then is REACH_PER_NOISE times the mean squared error, within limits that are
# multiples of threshold². For Gaussian noise that is 7 sigma, where 98% of the information is used.
FIRST_REACH = 16.0
MAX_REACH = 4.0
MIN_REACH = 1 / 64
REACH_PER_NOISE = 26.0
MAX_STEPS = 12
# The mean squared error is per match beyond those that the model uses up, but at least this many.
LEAST_SPARE = 1e-3
# Refinement ends when a step lowers the squared error by less than one share, and the reach keeps another.
SETTLED = 1e-4
STEADY_REACH = 0.9
# Keeps the normal equations solvable in float32 when the inliers barely fix the model.
DAMPING = 1e-5

# A refined candidate is a row of float32: nine for its matrix, then these two as int32.
SCORE_AT = 9
SUPPORT_AT = 10
CANDIDATE_SIZE = 11
