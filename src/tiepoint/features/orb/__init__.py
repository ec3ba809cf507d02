"""ORB: E. Rublee, V. Rabaud, K. Konolige and G. Bradski, "ORB: an efficient alternative to SIFT or SURF",
ICCV 2011.

1. Pyramid. Each level is resized from the one before, and rounded to whole 255ths of the value range.
2. Corners. FAST-9 with suppression on every level.
3. Selection. The levels share `max_features` in proportion to their width. Either FAST's score decides, or
   it shortlists twice as many for Harris's det − 0.04·trace² of the Sobel gradients in 7 × 7 pixels.
4. Orientation. The direction from the point to the centroid of intensity in a disc 31 pixels across.
5. Descriptor. The pattern is turned by that angle and each of its points rounded to a pixel of the blurred
   level. Each tuple of `wta_k` points gives the index of its brightest, packed from the lowest bit up.

Angles are degrees clockwise from +x. All arithmetic is float32 in one order, on uint8 and float32 planes.
"""
