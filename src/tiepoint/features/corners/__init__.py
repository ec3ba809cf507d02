"""Corners: J. Shi and C. Tomasi, "Good features to track", CVPR 1994.

1. Response. The smaller eigenvalue of the mean of g gᵀ over a block, where g is Sobel's gradient.
2. Peaks. A pixel is a peak if it is unmasked and its response beats those of its eight neighbours; of equals,
   the first by rows wins. Candidates are the peaks above `quality` times the strongest.
3. Position. A parabola through three responses along each axis gives the fraction of a pixel.
4. Spacing. From the strongest down, a candidate is kept unless its pixel is *taken*. A kept corner takes each
   pixel in which another could lie nearer than `min_distance`.

Pixels may be taken before the search starts, which is how `PointTracker` refills only what is empty.
"""
