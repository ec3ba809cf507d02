// Whether any point of a frame is doubtful: the twin of cpu/screening.py. A work-item takes one point.

#ifndef __OPENCL_VERSION__
#define atomic_max atomicMax
#endif

// A cell holds one more than the number of its last point, or 0.
KERNEL(ITEMS) claim_cells(int count, GLOBAL const Place *places, GLOBAL const u8 *usable, int side, int columns,
                          GLOBAL int *cells) {
  int point = POINT;
  if (point >= count || usable[point] != STATUS_OK) return;
  atomic_max(cells + places[point].y / side * columns + places[point].x / side, point + 1);
}

typedef struct {
  float slip, slope, bend;
} Limits;

// Whether two motions, b at (x, y) from a, lie on one smooth field. `sigma` is their lesser standard error.
DEVICE bool agree(const float *a, const float *b, float x, float y, float sigma, Limits limits) {
  float slip = 0.0f, bend = 0.0f;
  UNROLL for (int axis = 0; axis < 2; axis++) {
    float ax = a[2 + axis], ay = a[4 + axis], bx = b[2 + axis], by = b[4 + axis];
    slip = fmax(slip, fabs(b[axis] - a[axis] - ((ax + bx) * x + (ay + by) * y) * 0.5f));
    float in_x = fabs(bx - ax), in_y = fabs(by - ay);
#if TERMS > 3
    // Quadratics have measured a curvature, which may account for that.
    float xx = a[6 + axis] + b[6 + axis], xy = a[8 + axis] + b[8 + axis], yy = a[10 + axis] + b[10 + axis];
    in_x = fmin(in_x, fabs(bx - ax - (xx * x + xy * y * 0.5f)));
    in_y = fmin(in_y, fabs(by - ay - (yy * y + xy * x * 0.5f)));
#endif
    bend = fmax(bend, fmax(in_x * HALF_X, in_y * HALF_Y));
  }
  float distance = fmax(fabs(x), fabs(y)), noise = NOISE_REACH * sigma;
  float lever = fmax(fmax(fabs(x) * (1.0f / HALF_X), fabs(y) * (1.0f / HALF_Y)), 1.0f);
  return (slip <= limits.slip + limits.slope * distance + noise * lever) & (bend <= limits.bend + 2.0f * noise);
}

typedef struct {
  GLOBAL const Place *places;
  GLOBAL const float *warps, *sigma, *rivals;
  GLOBAL const u8 *status;
  GLOBAL const int *cells;
  int side, rows, columns;
} Survey;

typedef struct {
  bool seen, borne_out, contradicted;
} Evidence;

// Add what the point of a cell says of another. There is no branch, so the loads of nine cells overlap.
DEVICE void consult(Survey all, int point, int row, int column, Limits limits, Evidence *evidence) {
  bool inside = (row >= 0) & (row < all.rows) & (column >= 0) & (column < all.columns);
  int other = all.cells[inside ? row * all.columns + column : 0] - 1;
  other = inside & (other >= 0) ? other : point;
  float own[WARP], theirs[WARP], sigma = all.sigma[point], their_sigma = all.sigma[other];
  read_warp(all.warps, point, own), read_warp(all.warps, other, theirs);
  float x = all.places[other].x - all.places[point].x, y = all.places[other].y - all.places[point].y;
  bool counts = (other != point) & (all.status[other] == STATUS_OK);
  bool noisier = sigma > fmax(SIGMA_RATIO * their_sigma, LEAST_SIGMA);
  evidence->contradicted |= counts & (noisier | !agree(own, theirs, x, y, fmin(sigma, their_sigma), limits));
  evidence->borne_out |= counts & (bool)isnan(all.rivals[2 * other]);
  evidence->seen |= counts;
}

// Doubt a point that a neighbour contradicts, or that neither its own score nor a neighbour bears out.
KERNEL(ITEMS) screen_points(int count, GLOBAL const Place *places, GLOBAL const float *warps,
                            GLOBAL const float *scores, GLOBAL const u8 *status, GLOBAL const float *sigma,
                            GLOBAL const float *rivals, int side, int rows, int columns, GLOBAL const int *cells,
                            float slip, float slope, float bend, GLOBAL int *tally) {
  int point = POINT;
  if (point >= count || status[point] != STATUS_OK) return;
  Survey all = {places, warps, sigma, rivals, status, cells, side, rows, columns};
  Limits limits = {slip, slope, bend};
  Evidence evidence = {false, false, false};
  int row = places[point].y / side, column = places[point].x / side, across = 2 * FURTHEST_CELL + 1;
  UNROLL for (int i = 0; i < 9; i++) consult(all, point, row + i / 3 - 1, column + i % 3 - 1, limits, &evidence);
  if (!evidence.seen)
    for (int i = 0; i < across * across; i++)
      consult(all, point, row + i / across - FURTHEST_CELL, column + i % across - FURTHEST_CELL, limits, &evidence);
  bool sure = isnan(rivals[2 * point]) && scores[point] >= TRUSTED_SCORE;
  if (evidence.contradicted || !(sure || evidence.borne_out)) atomic_add(tally + DOUBTFUL, 1);
}
