// The strain at each point: the twin of cpu/strain.py. It needs double, so only arrays that are on a CUDA card
// come here. It keeps to the portable dialect otherwise, so that PoCL can test it.
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define TERMS 6 // 1, x, y, xx, xy and yy
#define DEGREES 57.29577951308232

typedef struct {
  double ux, uy, vx, vy;
} Gradient;

DEVICE bool counts(GLOBAL const double *displacement, GLOBAL const u8 *solved, i64 point) {
  return solved[point] && isfinite(displacement[2 * point] + displacement[2 * point + 1]);
}

// By least squares, from sums about the point itself.
DEVICE Gradient plane_at(GLOBAL const double *points, GLOBAL const i64 *starts, GLOBAL const int *members,
                         GLOBAL const double *displacement, GLOBAL const u8 *solved, double collinear, i64 point) {
  double count = 0, x = 0, y = 0, u = 0, v = 0, xx = 0, xy = 0, yy = 0, xu = 0, yu = 0, xv = 0, yv = 0;
  for (i64 link = starts[point]; link < starts[point + 1]; link++) {
    i64 other = members[link];
    if (!counts(displacement, solved, other)) continue;
    double dx = points[2 * other] - points[2 * point], du = displacement[2 * other] - displacement[2 * point];
    double dy = points[2 * other + 1] - points[2 * point + 1];
    double dv = displacement[2 * other + 1] - displacement[2 * point + 1];
    count += 1, x += dx, y += dy, u += du, v += dv;
    xx += dx * dx, xy += dx * dy, yy += dy * dy;
    xu += dx * du, yu += dy * du, xv += dx * dv, yv += dy * dv;
  }
  double mean_x = x / count, mean_y = y / count;
  xx -= mean_x * x, xy -= mean_x * y, yy -= mean_y * y;
  xu -= mean_x * u, yu -= mean_y * u, xv -= mean_x * v, yv -= mean_y * v;
  double determinant = xx * yy - xy * xy;
  bool fits = counts(displacement, solved, point) && count >= 3 && determinant > collinear * ((xx + yy) * (xx + yy));
  double scale = fits ? 1 / determinant : as_float(0x7fc00000);
  Gradient slopes = {(yy * xu - xy * yu) * scale, (xx * yu - xy * xu) * scale, (yy * xv - xy * yv) * scale,
                     (xx * yv - xy * xv) * scale};
  return slopes;
}

// The same slopes of a quadratic. `sums` takes the normal equations, with the sides of u and v last.
DEVICE Gradient quadratic_at(GLOBAL const double *points, GLOBAL const i64 *starts, GLOBAL const int *members,
                             GLOBAL const double *displacement, GLOBAL const u8 *solved, double dependent, i64 point) {
  double sums[TERMS][TERMS + 2] = {{0}};
  for (i64 link = starts[point]; link < starts[point + 1]; link++) {
    i64 other = members[link];
    if (!counts(displacement, solved, other)) continue;
    double dx = points[2 * other] - points[2 * point], du = displacement[2 * other] - displacement[2 * point];
    double dy = points[2 * other + 1] - points[2 * point + 1];
    double dv = displacement[2 * other + 1] - displacement[2 * point + 1];
    double terms[TERMS + 2] = {1, dx, dy, dx * dx, dx * dy, dy * dy, du, dv};
    UNROLL for (int row = 0; row < TERMS; row++)
      UNROLL for (int column = 0; column < TERMS + 2; column++) sums[row][column] += terms[row] * terms[column];
  }
  double squares[TERMS];
  UNROLL for (int row = 0; row < TERMS; row++) squares[row] = sums[row][row];
  // Gauss-Jordan. A term that these points cannot tell from the others, as on two rows, stays 0.
  UNROLL for (int pivot = 0; pivot < TERMS; pivot++) {
    if (pivot >= 3 && !(sums[pivot][pivot] > dependent * squares[pivot])) continue;
    UNROLL for (int row = 0; row < TERMS; row++) {
      if (row == pivot) continue;
      double share = sums[row][pivot] / sums[pivot][pivot];
      UNROLL for (int column = 0; column < TERMS + 2; column++) sums[row][column] -= share * sums[pivot][column];
    }
  }
  Gradient slopes = {sums[1][TERMS] / sums[1][1], sums[2][TERMS] / sums[2][2], sums[1][TERMS + 1] / sums[1][1],
                     sums[2][TERMS + 1] / sums[2][2]};
  return slopes;
}

DEVICE bool differ(double a, double b) { return a != b && !(isnan(a) && isnan(b)); }

DEVICE double along_axis(double squared_stretch, int measure) {
  if (measure == GREEN) return (squared_stretch - 1) / 2;
  return measure == ENGINEERING ? sqrt(squared_stretch) - 1 : log(squared_stretch) / 2;
}

// A work-item takes one point. `strain` gets a row for each field of Strain. If the points that were `given` are
// not those that the neighbourhoods were made for, `moved` is set.
KERNEL(ITEMS) fit_strain(GLOBAL const double *points, GLOBAL const i64 *starts, GLOBAL const int *members,
                         GLOBAL const double *given, GLOBAL const double *displacement, GLOBAL const u8 *solved,
                         int count, double collinear, double dependent, int measure, GLOBAL double *strain,
                         GLOBAL int *moved) {
  i64 point = GROUP(0) * ITEMS + ITEM;
  if (point >= count) return;
  if (differ(given[2 * point], points[2 * point]) || differ(given[2 * point + 1], points[2 * point + 1])) *moved = 1;
  Gradient g = plane_at(points, starts, members, displacement, solved, collinear, point);
  if (ORDER == 2 && isfinite(g.ux)) g = quadratic_at(points, starts, members, displacement, solved, dependent, point);
  double xx = (1 + g.ux) * (1 + g.ux) + g.vx * g.vx, yy = g.uy * g.uy + (1 + g.vy) * (1 + g.vy);
  double xy = (1 + g.ux) * g.uy + g.vx * (1 + g.vy);
  // On Mohr's circle of F'F, whose principal axes every measure shares.
  double centre = (xx + yy) / 2, apart = (xx - yy) / 2, radius = sqrt(apart * apart + xy * xy);
  double major = along_axis(centre + radius, measure), minor = along_axis(centre - radius, measure);
  double mean = (major + minor) / 2, gain = radius == 0 ? 0 : (major - minor) / (2 * radius);
  double angle = DEGREES / 2 * atan2(xy, apart), rotation = DEGREES * atan2(g.vx - g.uy, 2 + g.ux + g.vy);
  double von_mises = sqrt(4.0 / 3 * (major * major + major * minor + minor * minor));
  double fields[FIELDS] = {mean + gain * apart, mean - gain * apart, gain * xy, major, minor, angle, von_mises, rotation};
  UNROLL for (int row = 0; row < FIELDS; row++) strain[row * (i64)count + point] = fields[row];
}
