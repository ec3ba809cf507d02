"""FAST: E. Rosten and T. Drummond, "Machine learning for high-speed corner detection", ECCV 2006.

1. Segment test. A pixel is a corner if `arc_length` consecutive pixels of the ring of 16 around it are all
   brighter than it, or all darker, by more than the threshold.
2. Strength. Either the least such difference along the best arc, or the sum over the ring of what each
   difference exceeds the threshold by, taken for the brighter or the darker pixels, whichever gives more.
3. Suppression. A corner stays if it is stronger than each of its eight neighbours.
4. The border and the mask are applied last, so a corner that they drop still suppresses its neighbours.

The search takes any number of planes, which is how ORB runs it on a pyramid.
"""
