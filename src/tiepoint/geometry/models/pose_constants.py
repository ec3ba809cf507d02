"""The constants of the poses' solvers, which the CPU's kernels and the GPU's share."""

import numpy as np

# The five-point solver projects these onto its equations' null space: three skew matrices and one of no
# kind. Between views that are nearly alike, the solutions crowd round the first three, and so are told apart.
NULL_SPACE_GUESSES = np.append(
    np.cross(np.eye(3), np.eye(3)[:, None]), [3, -8, 5, 7, 2, -9, -4, 6, 1]
).astype(np.float32)
# Which of x, y, z and w goes with each. Of the orders, this loses the fewest roots in float32.
UNKNOWN_OF_GUESS = np.array([0, 3, 1, 2])

_QUADRATIC = ["xx", "xy", "xz", "wx", "yy", "yz", "wy", "zz", "wz", "ww"]
_ELIMINATED = ["xxx", "yyy", "xxy", "xyy", "xxz", "wxx", "yyz", "wyy", "xyz", "wxy"]
_CUBIC = [*_ELIMINATED, "xzz", "wxz", "wwx", "yzz", "wyz", "wwy", "zzz", "wzz", "wwz", "www"]
# Where each linear term, and then each quadratic one, goes when it is multiplied by x, y, z and w.
PRODUCT_TERMS = np.array(
    [
        products.index("".join(sorted(term + unknown)))
        for terms, products in (("xyzw", _QUADRATIC), (_QUADRATIC, _CUBIC))
        for term in terms
        for unknown in "xyzw"
    ]
)

LAGUERRE_STEPS = 5
# A root is tried if its imaginary part is within this. One below NEGLIGIBLE is cut before it can underflow.
NEARLY_REAL, NEGLIGIBLE = 0.05, 1e-12
# Newton's steps on each pose through five rays.
POLISHING_STEPS = 2
# With less parallax than this, in radians, noise may put a point of a sample behind the cameras.
FAR_AWAY = 2e-3
# Five rays that a rotation brings this close have no essential matrix that float32 could find.
MOTIONLESS = 1e-4
# A step of refinement that is longer than this comes from singular equations.
LONGEST_STEP = 1e6
# A line that misses a conic by this little would touch it but for rounding.
TANGENT = 1e-6
