"""AKAZE: P. Alcantarilla, J. Nuevo and A. Bartoli, "Fast explicit diffusion for accelerated features in
nonlinear scale spaces", BMVC 2013.

1. Contrast factor. k is the 70th percentile of the image's gradients, leaving out flat areas.
2. Scale space. Level 0 is the image blurred to σ = 1.6. Each later level starts from the one before, halved
   at every fourth. A smoothed copy of that gives the conductivity g(|∇L|² / k²), and one cycle of fast
   explicit diffusion, ∂L/∂t = div(g ∇L), advances it to the time σ² / 2, where σ = 1.6·2^(level / 4).
3. Response. Scharr filters whose taps lie `spacing` pixels apart give the smoothed copy's gradient, and
   from that the determinant of its Hessian. Taken per `spacing`, both are normalised for scale.
4. Extrema. A peak is a pixel whose response beats the threshold and its 8 neighbours. It is a candidate
   unless a stronger peak of its own or an adjacent level lies within one spacing. Whether that peak is
   itself suppressed does not matter, so no order is involved. A quadratic gives the position.
5. Orientation. The direction of the longest sum of gradients that lie within a sector of 60°.
6. Descriptor (M-LDB). A square of 20 spacings is cut into 2 × 2, 3 × 3 and 4 × 4 cells. For each pair of
   cells in a grid, three bits compare their intensities and the two components of their gradients.

Angles are degrees clockwise from +x. Times, sample positions and the order of the bits are OpenCV's, so
that its descriptors and ours can be matched.
"""
