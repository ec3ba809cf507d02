"""SIFT: D. Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 60(2), 2004.

1. Scale space. An octave holds `layers` + 3 Gaussian images, image i blurred to σ·2^(i/layers) of its own
   pixels. Every second pixel of image `layers` starts the next octave.
2. Extrema. A pixel of a difference of neighbouring images that beats its 26 neighbours is a candidate.
   The quadratic through them gives its position, scale and contrast; faint ones and edges are dropped.
3. Selection. The strongest `max_features` go on. Ties go by level, then row, then column.
4. Orientation. The peaks of a 36-bin histogram of gradient directions each give a feature, in order of
   angle, until there are `max_features`.
5. Descriptor. 4 × 4 cells of 3σ, each an 8-bin histogram of gradient directions.

Steps 4 and 5 resample the image on a grid that is scaled and turned with the point, and take gradients on
that. Every point then costs the same, its weights are constants, and its sums have one fixed order.

Angles are degrees clockwise from +x. Descriptor byte (4·row + column)·8 + bin counts columns along the
point's direction, rows a quarter turn clockwise from it, and bins anticlockwise from it, as OpenCV does.
"""
