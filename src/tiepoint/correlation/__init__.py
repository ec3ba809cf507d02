"""Digital image correlation: where the patch around each point went, and the strain that follows.

A point's *subset* is the box of reference pixels around the whole pixel nearest to it. Its *warp* is the
displacement of the pixel at (x, y) from that centre, as a polynomial: the warps of N subsets are a float32
array (N, terms, 2) of the coefficients of 1, x, y and, for a quadratic, x², xy, y², each for u and v.

A frame passes through these stages on its device, with no wait between them (see `solver`):

- **Planes.** An image becomes float32 with a mirrored margin, its lone spikes replaced. One separable filter
  then gives the cubic B-spline coefficients of its Gaussian blur.
- **Search.** The deformed image is resampled through the warp, and the subset is correlated with that at
  every whole offset. A quadratic through the nine scores around the best gives the fraction of a pixel.
  Another peak that scores nearly as well is noted as its *rival*.
- **Refinement.** Inverse-compositional Gauss-Newton on the zero-mean normalised sum of squared differences
  (Baker and Matthews, "Lucas-Kanade 20 years on", 2004). The subset's *basis* is the images 1, then fx·m
  and fy·m for each monomial m, then the subset f itself. With the Cholesky factor L of their Gram matrix,
  which depends on the reference alone, y = L⁻¹·(basis · g) for the warped samples g holds all that a step
  needs: y[0] carries the mean of g, the last row of L times y is its covariance with f, and the rows between
  solve the normal equations.
- **The standard error.** The residual is 2 (1 − score) times the subset's sum of squares. Over the count
  of independent pixels, of which the blur leaves fewer, it is the noise's variance; times the inverse of the
  normal equations, it is that of the motion. Blurred noise meets the gradients less than white noise would,
  by a factor that follows, for Gaussian speckles, from the ratio of the gradients' squares to the subset's.
- **Judging.** Each point gets its status, and the solved ones their motion, which is also their next guess.
- **Screening.** Each solved point is compared with those around it, and the doubtful ones are counted.

The host then reads a few counts. Only if some points are lost or doubtful does it start a `review`, or
without validation the plain `retries`.
"""
