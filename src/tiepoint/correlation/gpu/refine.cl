#define BASIS (2 * SOLVED_TERMS + 2)
#define PIXELS (WIDTH * HEIGHT)
#define LONGEST (WIDTH > HEIGHT ? WIDTH : HEIGHT)
#define LAST (BASIS - 1)
#define ENTRY(row, column) ((row) * ((row) + 1) / 2 + (column))
#define ENTRIES ENTRY(BASIS, 0)
// Sums go through shared memory this many at a time, and rows of ITEMS + 1 keep them in different banks.
#define BATCH 16

// totals[k] becomes the sum of values[k] over the work-group.
DEVICE void sum_each(const float *values, int count, LOCAL float *scratch, LOCAL float *totals) {
  UNROLL for (int first = 0; first < count; first += BATCH) {
    UNROLL for (int k = 0; k < BATCH; k++)
      if (first + k < count) scratch[k * (ITEMS + 1) + ITEM] = values[first + k];
    BARRIER();
    if (ITEM < min(BATCH, count - first)) {
      float total = 0.0f;
      for (int item = 0; item < ITEMS; item++) total += scratch[ITEM * (ITEMS + 1) + item];
      totals[first + ITEM] = total;
    }
    BARRIER();
  }
}

// Six times the value, and twice the slope, of the spline along one row of coefficients.
DEVICE float2 knots(GLOBAL const float *RESTRICT at, float level) {
  float before = at[-1] - level, after = at[1] - level;
  return make_float2(fma(at[0] - level, 4.0f, before + after), after - before);
}

// The basis at the pixel (x, y) from the centre. Its monomials run from -1 to 1 across the subset.
DEVICE void basis_at(GLOBAL const float *RESTRICT centre, int pitch, int x, int y, float level, float *basis) {
  GLOBAL const float *at = centre + (y * pitch + x);
  float2 above = knots(at - pitch, level), here = knots(at, level), below = knots(at + pitch, level);
  float fx = fma(here.y, 4.0f, above.y + below.y) * (1.0f / 12), fy = (below.x - above.x) * (1.0f / 12);
  float across = x * (1.0f / HALF_X), down = y * (1.0f / HALF_Y);
  float monomials[6] = {1.0f, across, down, across * across, across * down, down * down};
  basis[0] = 1.0f, basis[LAST] = fma(here.x, 4.0f, above.x + below.x) * (1.0f / 36);
  UNROLL for (int term = 0; term < SOLVED_TERMS; term++)
    basis[2 * term + 1] = fx * monomials[term], basis[2 * term + 2] = fy * monomials[term];
}

// Replace a Gram matrix by its Cholesky factor. The first entry becomes -1 if the texture is too poor.
DEVICE void factorise(LOCAL float *factor) {
  float least = FLAT * (factor[ENTRY(1, 1)] + factor[ENTRY(2, 2)]);
  bool textured = true;
  UNROLL for (int row = 0; row < BASIS; row++)
    UNROLL for (int column = 0; column <= row; column++) {
      float rest = factor[ENTRY(row, column)];
      UNROLL for (int k = 0; k < column; k++) rest -= factor[ENTRY(row, k)] * factor[ENTRY(column, k)];
      if (row && column == row) textured &= rest > least;
      factor[ENTRY(row, column)] = column < row ? rest / factor[ENTRY(column, column)] : sqrt(rest);
    }
  if (!textured) factor[0] = -1.0f;
}

// Six times the cubic B-spline's weights, for the four knots around a fraction.
DEVICE float4 spline_weights(float t) {
  float s = 1.0f - t, t2 = t * t, s2 = s * s;
  return make_float4(s2 * s, fma(fma(t, 3.0f, -6.0f), t2, 4.0f), fma(fma(s, 3.0f, -6.0f), s2, 4.0f), t2 * t);
}

DEVICE float along_row(GLOBAL const float *RESTRICT at, float4 weights) {
  return fma(at[2], weights.w, fma(at[1], weights.z, fma(at[0], weights.y, at[-1] * weights.x)));
}

// One axis of the displacement at (x, y), from every second coefficient.
DEVICE float displacement(const float *warp, float x, float y) {
#if TERMS > 3
  return fma(fma(x, warp[6], fma(warp[8], y, warp[2])), x, fma(fma(warp[10], y, warp[4]), y, warp[0]));
#else
  return fma(warp[2], x, fma(warp[4], y, warp[0]));
#endif
}

// The spline under the subset's pixel (x, y), less `level`.
DEVICE float sample(GLOBAL const float *RESTRICT frame, View view, const float *warp, float x, float y, float level) {
  Spot spot = locate(view, x + displacement(warp, x, y), y + displacement(warp + 1, x, y));
  float4 wx = spline_weights(spot.across), wy = spline_weights(spot.down);
  GLOBAL const float *at = frame + spot.at;
  float value = fma(along_row(at, wx), wy.y, along_row(at - view.pitch, wx) * wy.x);
  value = fma(along_row(at + 2 * view.pitch, wx), wy.w, fma(along_row(at + view.pitch, wx), wy.z, value));
  return fma(value, 1.0f / 36, -level);
}

// From the samples' products with the basis and with themselves, leave the Gauss-Newton step in
// step[1..LAST-1], and return the score: 0 if the samples are flat.
DEVICE float solve(LOCAL const float *products, LOCAL const float *factor, float *step) {
  float spread = 0.0f, covariance = 0.0f;
  UNROLL for (int row = 0; row < BASIS; row++) {
    float rest = products[row], own = factor[ENTRY(LAST, row)];
    UNROLL for (int k = 0; k < row; k++) rest -= factor[ENTRY(row, k)] * step[k];
    step[row] = rest / factor[ENTRY(row, row)];
    if (row) spread += own * own, covariance += own * step[row];
  }
  float variance = products[BASIS] - step[0] * step[0], gain = sqrt(spread / variance);
  UNROLL for (int row = LAST - 1; row > 0; row--) {
    float rest = gain * step[row] - factor[ENTRY(LAST, row)];
    UNROLL for (int k = row + 1; k < LAST; k++) rest -= factor[ENTRY(k, row)] * step[k];
    step[row] = rest / factor[ENTRY(row, row)];
  }
  return variance > FLAT * products[BASIS] ? fmax(fmin(covariance * gain / spread, 1.0f), -1.0f) : 0.0f;
}

// Compose the warp with the step's inverse, to first order. Returns the step's squared length.
DEVICE float compose(float *warp, const float *step) {
  float xx = warp[2] + 1.0f, yx = warp[3], xy = warp[4], yy = warp[5] + 1.0f, length = 0.0f;
  float x = 1.0f / HALF_X, y = 1.0f / HALF_Y, scales[6] = {1.0f, x, y, x * x, x * y, y * y};
  UNROLL for (int term = 0; term < SOLVED_TERMS; term++) {
    float u = step[2 * term + 1], v = step[2 * term + 2], scale = scales[term];
    warp[2 * term] -= (xx * u + xy * v) * scale;
    warp[2 * term + 1] -= (yx * u + yy * v) * scale;
    length += u * u + v * v;
  }
  return length;
}

// That of the displacement, as the package's docstring derives it.
DEVICE float standard_error(LOCAL const float *factor, float score, const float *warp, float area, float blur) {
  float column[BASIS], inverse = 0.0f, spread = 0.0f;
  UNROLL for (int axis = 1; axis < 3; axis++)
    UNROLL for (int row = axis; row < LAST; row++) {
      float rest = row == axis ? 1.0f : 0.0f;
      UNROLL for (int k = axis; k < row; k++) rest -= factor[ENTRY(row, k)] * column[k];
      column[row] = rest / factor[ENTRY(row, row)];
      inverse += column[row] * column[row];
    }
  UNROLL for (int row = 1; row < BASIS; row++) spread += factor[ENTRY(LAST, row)] * factor[ENTRY(LAST, row)];
  float xx = factor[ENTRY(1, 1)], yx = factor[ENTRY(2, 1)], yy = factor[ENTRY(2, 2)], xy = warp[4];
  float damping = 1.0f + blur * (xx * xx + yx * yx + yy * yy) / spread;
  float samples = fmax(factor[0] * factor[0] / area - LAST, 1.0f);
  xx = warp[2] + 1.0f, yx = warp[3], yy = warp[5] + 1.0f;
  float stretch = (xx * xx + yx * yx + xy * xy + yy * yy) * 0.5f;
  return sqrt(fmax(1.0f - score, LEAST_RESIDUAL) * spread * inverse * stretch / samples) / damping;
}

// A work-group refines one subset. It is a single warp of the hardware, so that a slow subset holds up no
// other. A work-item takes every ITEMS-th pixel, and all of them solve the same small system. The basis is
// rebuilt from the cache at each step, which leaves the size of a subset unlimited.
KERNEL(ITEMS) refine_subsets(GLOBAL const float *RESTRICT reference, GLOBAL const float *RESTRICT frame,
                             int reference_pitch, int reference_height, int reference_width, int pitch, int height,
                             int width, GLOBAL const u8 *RESTRICT stencils, GLOBAL const Place *RESTRICT places,
                             GLOBAL float *warps, GLOBAL float *RESTRICT scores, GLOBAL const u8 *RESTRICT status,
                             GLOBAL float *RESTRICT sigma, GLOBAL u8 *RESTRICT converged, int border, float noise_area,
                             float smooth, GLOBAL float *factors) {
  SHARED float scratch[BATCH * (ITEMS + 1)], factor[ENTRIES], products[BASIS + 1];
  int point = GROUP(0);
  if (status[point] != STATUS_OK) return;
  Place place = places[point];
  float basis[BASIS], warp[WARP];
  read_warp(warps, point, warp);
  int twin = placed_outside(place, reference_height - 2 * MARGIN, reference_width - 2 * MARGIN, border) ||
             outside(footprint(warp, place), height - 2 * MARGIN, width - 2 * MARGIN, border);
  int stencil = place.stencil + twin;
  View view = {pitch, height, width, place.x + MARGIN, place.y + MARGIN};
  GLOBAL const float *centre = reference + view.y * reference_pitch + view.x;
  GLOBAL const u8 *counted = stencils + (i64)stencil * PIXELS;
  GLOBAL float *kept = factors + (2 * (i64)place.number + twin) * ENTRIES;
  float subset_level = *centre;

  bool known = kept[0] != 0.0f;
  float gram[ENTRIES] = {0.0f};
  for (int i = ITEM; i < (known ? 0 : PIXELS); i += ITEMS) {
    if (stencil && !counted[i]) continue;
    basis_at(centre, reference_pitch, i % WIDTH - HALF_X, i / WIDTH - HALF_Y, subset_level, basis);
    UNROLL for (int row = 0; row < BASIS; row++)
      UNROLL for (int k = 0; k <= row; k++) gram[ENTRY(row, k)] = fma(basis[row], basis[k], gram[ENTRY(row, k)]);
  }
  sum_each(gram, ENTRIES, scratch, factor);
  if (!known && ITEM == 0) factorise(factor);
  GLOBAL_BARRIER();
  for (int k = ITEM; k < ENTRIES; k += ITEMS) {
    if (known) factor[k] = kept[k];
    else kept[k] = factor[k];
  }
  BARRIER();

  float score = 0.0f, length = INFINITE;
  int steps_left = factor[0] > 0.0f ? MAX_STEPS : 0;
  while (steps_left > 0) {
    float level = frame[locate(view, warp[0], warp[1]).at], sums[BASIS + 1] = {0.0f}, step[BASIS];
    for (int i = ITEM; i < PIXELS; i += ITEMS) {
      if (stencil && !counted[i]) continue;
      int x = i % WIDTH - HALF_X, y = i / WIDTH - HALF_Y;
      float value = sample(frame, view, warp, x, y, level);
      basis_at(centre, reference_pitch, x, y, subset_level, basis);
      UNROLL for (int k = 0; k < BASIS; k++) sums[k] = fma(basis[k], value, sums[k]);
      sums[BASIS] = fma(value, value, sums[BASIS]);
    }
    sum_each(sums, BASIS + 1, scratch, products);
    score = solve(products, factor, step);
    length = score > 0.0f ? compose(warp, step) : INFINITE;
    steps_left = length < TOLERANCE * TOLERANCE || length > LONGEST * LONGEST ? 0 : steps_left - 1;
    BARRIER();
  }
  if (ITEM) return;
  write_warp(warp, warps, point);
  scores[point] = score, converged[point] = length < TOLERANCE * TOLERANCE;
  sigma[point] = score > 0.0f ? standard_error(factor, score, warp, noise_area, smooth * smooth) : 0.0f;
}
