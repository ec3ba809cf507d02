"""The constants that the CPU's and the GPU's kernels share."""

from tiepoint.correlation.record import Status

STATUS_OK = int(Status.OK)
STATUS_EDGE = int(Status.EDGE)
STATUS_NO_TEXTURE = int(Status.NO_TEXTURE)
STATUS_LOW_SCORE = int(Status.LOW_SCORE)
STATUS_NOT_CONVERGED = int(Status.NOT_CONVERGED)

# Column c of an overlap is summed in lane c % LANES.
LANES = 32
# The most cells on one level and after the correction, and the most steps in one cell.
MOST_CELLS, CORRECTION_CELLS, MOST_STEPS = 10, 4, 12
# A step that is shorter than this ends a level, and a motion may be this far outside its cell. A coarse level
# only has to bring the next within reach. The fine one needs some leeway for a motion of whole pixels.
FINE_TOLERANCE, COARSE_TOLERANCE = 0.002, 0.04
FINE_LEEWAY, COARSE_LEEWAY = 0.02, 0.25
LONGEST_STEP = 3.0
# An overlap keeps this far from the other frame's edge, so that it lasts for a few cells.
EDGE_SLACK = 1
NARROWEST_OVERLAP = 3
# In squared levels of intensity, on which the value range spans 255: of the pixels, and of the gradient in
# its weaker direction.
LEAST_VARIANCE, LEAST_TEXTURE = 1e-3, 1e-3
# A guess beyond this is outside any frame.
FARTHEST = 1e9
# A tracker drops a point that is nearer to an older one than this share of `min_distance`.
CROWDED = 0.5
# It expects this share of a point's last motion. All of it gains little on smooth video, and loses on shaky.
LEAD = 0.5
# If it finds fewer than one in so many points again, the scene has changed and those are chance matches.
POINTS_PER_CHANCE_MATCH = 10
