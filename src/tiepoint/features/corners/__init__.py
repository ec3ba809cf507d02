"""Corners: J. Shi and C. Tomasi, "Good features to track", CVPR 1994.

1. Response. The smaller eigenvalue of the mean of g gᵀ over a block, where g is Sobel's gradient.
2. Peaks. A pixel is a peak if it is unmasked and its response beats those of its eight neighbours; of equals,
   the first by rows wins. Candidates are the peaks above `quality` times the strongest.
3. Position. A peak lies beside its corner, by a pixel or more. The corner is the point nearest to the edge
   lines around it (W. Förstner and E. Gülch, 1987): it minimises the sum of w · (g · (corner - pixel))² over
   7 × 7 pixels. The weights w are centred on the last estimate, for a few rounds.
4. Spacing. From the strongest down, a corner is kept unless its pixel is masked or *taken*. A kept corner
   takes each pixel in which another could lie nearer than `min_distance`.

Pixels may be taken before the search starts, which is how `PointTracker` refills only what is empty.
"""
