"""Simulated views: J.-M. Morel and G. Yu, "ASIFT", SIAM Journal on Imaging Sciences 2(2), 2009.

A plane that is seen at θ from its normal is squeezed along one direction by the tilt t = 1 / cos θ.
Descriptors bear a tilt of about 2 between two images, so each image is squeezed in several ways, in the hope
that some view of one resembles some view of the other.

1. Simulation. A view's rows run along the direction of the squeeze. The image is sampled bilinearly along
   each, at most a pixel apart, and the samples are blurred and thinned. If the view is also shrunk, a sample
   is the mean of several across the row. Beyond its border the image repeats its outermost pixels.
2. Extraction. The extractor sees each view as an image, with a mask of where the real one lies.
3. Pooling. Positions, sizes and angles are taken back to the image, and the views' rows are put end to end.
"""
