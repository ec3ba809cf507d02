"""Optical flow at points: B. Lucas and T. Kanade, IJCAI 1981, on a pyramid as J.-Y. Bouguet describes it.

Level n + 1 of a *pyramid* is level n blurred by [1 4 6 4 1] / 16 each way, at its even pixels. A point's
motion is found on the smallest level first, and doubled to start the next. On one level:

1. **Template.** The *window* is the square around the point, cut to the *overlap* that lies inside both
   frames, and weighted by a Gaussian. Its bilinear samples are T and their gradient is g. The frame is thus
   sampled as it was when the point was found in it, so the errors of sampling cancel along a video.
2. **Exposure.** Whatever of g a change of brightness or contrast would explain is projected out:
   g' = g - mean(g) - (T - mean(T)) · cov(g, T) / var(T), with the Hessian H = mean(g' g'ᵀ).
3. **Steps.** With the other frame J sampled at the present motion, Gauss-Newton's step is
   -H⁻¹ · mean(g' J) / gain, where gain = std(J) / std(T).
4. **Cells.** Sampling is bilinear, so mean(g' J) is the bilinear blend of its values at the four whole
   motions around the present one. Those are summed once for each such *cell*, and a step within it costs a
   few scalar operations.
5. **Correction.** Noise in T is projected out too, which biases the motion. So once the finest level has
   settled, the correlation r of T and J is measured, and it settles again with mean(g' J) / gain less
   cov(g, T) · (1 - r). That is the exact condition for the least normalised squared difference.

Every sum runs down each column, and then over the columns by the halving tree of the prelude's reductions,
so that all devices round alike.
"""
