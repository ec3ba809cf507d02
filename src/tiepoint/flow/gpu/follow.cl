// Following points from one pyramid to another: the twin of cpu/follow.py.
//
// A work-group is one warp and follows one point through every level, there and back. A point's time is a chain of
// short sums, so the card is filled by the points, and none waits for a slower one. All work-items hold the same
// scalars and take the same branches.

// One over the sum of the weights, T's moments, g's slope in T, and what turns sums into a step.
typedef struct {
  float share, mean, variance, slope_x, slope_y, xx, xy, yy;
  bool textured;
} Template;

// A motion, the latest step towards it, and the share of Gauss-Newton's step that is taken.
typedef struct {
  float2 at, step;
  float rate;
} Progress;

// The first pixel and the count, along one axis, for the cell at a whole motion.
DEVICE int2 overlap_along(int centre, int whole, int length) {
  int first = max(max(centre - WINDOW / 2, 1), EDGE_SLACK - whole);
  return make_int2(first, min(min(centre + WINDOW / 2, length - 3), length - 2 - EDGE_SLACK - whole) - first + 1);
}

DEVICE bool holds_cell(Overlap overlap, int height, int width, int x, int y) {
  int left = overlap.left + x, top = overlap.top + y;
  return min(left, top) >= 0 && left + overlap.columns < width && top + overlap.rows < height;
}

// From the patch, and from where the overlap starts in the other frame.
DEVICE Template make_template(GLOBAL const float *RESTRICT second, Overlap overlap, float2 *gradient,
                              LOCAL Scratch *scratch) {
  sum_template(second, overlap, gradient, scratch);
  LOCAL const float *total = scratch->totals;
  float share = 1.0f / total[0], t = total[1] * share, x = total[3] * share, y = total[4] * share;
  float variance = total[2] * share - t * t, xt = total[5] * share - x * t, yt = total[6] * share - y * t;
  float2 slope = make_float2(xt / fmax(variance, LEAST_VARIANCE), yt / fmax(variance, LEAST_VARIANCE));
  float xx = total[7] * share - x * x - slope.x * xt, xy = total[8] * share - x * y - slope.x * yt;
  float yy = total[9] * share - y * y - slope.y * yt;
  project_gradient(overlap, slope, make_float2(x - slope.x * t, y - slope.y * t), gradient, scratch);

  float j = total[10] * share, other = total[11] * share - j * j, determinant = xx * yy - xy * xy;
  bool textured = fmin(variance, other) > LEAST_VARIANCE && fmin(xx, yy) > 0.0f &&
                  determinant > 4.0f * LEAST_TEXTURE * (xx + yy);
  float scale = 2.0f * share * sqrt(variance / other);
  Template made = {share, t, variance, slope.x, slope.y, yy / determinant * scale, -xy / determinant * scale,
                   xx / determinant * scale, textured};
  return made;
}

// Step until the fraction of a cell in `progress` settles, which gives true, or leaves its cell.
DEVICE bool walk_cell(Template made, LOCAL const float *totals, float mismatch, bool fine, Progress *progress) {
  float total[8];
  UNROLL for (int i = 0; i < 8; i++) total[i] = totals[i] - (i < 4 ? made.slope_x : made.slope_y) * mismatch;
  float tolerance = fine ? FINE_TOLERANCE : COARSE_TOLERANCE, reach = 0.5f + (fine ? FINE_LEEWAY : COARSE_LEEWAY);
  for (int count = 0; count < MOST_STEPS; count++) {
    float u = progress->at.x, v = progress->at.y, du = progress->step.x, dv = progress->step.y;
    float x = blend(blend(total[0], total[1], u), blend(total[2], total[3], u), v);
    float y = blend(blend(total[4], total[5], u), blend(total[6], total[7], u), v);
    float step_u = fma(made.xx, x, made.xy * y), step_v = fma(made.xy, x, made.yy * y);
    if (fma(step_u, du, step_v * dv) < -0.5f * fma(du, du, dv * dv)) progress->rate *= 0.5f;  // it overshot
    du = fmin(fmax(step_u * progress->rate, -LONGEST_STEP), LONGEST_STEP);
    dv = fmin(fmax(step_v * progress->rate, -LONGEST_STEP), LONGEST_STEP);
    progress->at = make_float2(u - du, v - dv), progress->step = make_float2(du, dv);
    if (fmax(fabs(du), fabs(dv)) < tolerance) return true;
    if (fmax(fabs(u - du - 0.5f), fabs(v - dv - 0.5f)) > reach) break;
  }
  return false;
}

// The correlation. `mismatch` gets by how much the sum of JT falls short of a perfect match's.
DEVICE float take_match(Template made, LOCAL const float *total, float *mismatch) {
  float j = total[0] * made.share, variance = fmax(total[1] * made.share - j * j, LEAST_VARIANCE);
  float covariance = total[2] * made.share - j * made.mean, perfect = sqrt(variance * made.variance);
  *mismatch = (perfect - covariance) / made.share;
  return fmin(fmax(covariance / perfect, -1.0f), 1.0f);
}

// Improve a motion on one level, and give the status. If it is `to_score`, it is also corrected.
DEVICE int align(GLOBAL const float *RESTRICT first, GLOBAL const float *RESTRICT second, Plane plane, float2 xy,
                 GLOBAL const float *weights, bool fine, bool to_score, LOCAL Scratch *scratch, float2 *motion,
                 float *score) {
  int height = plane.height, width = plane.width, status = STATUS_NOT_CONVERGED;
  int2 centre = make_int2((int)floor(xy.x), (int)floor(xy.y));
  float2 phase = make_float2(xy.x - (float)centre.x, xy.y - (float)centre.y), gradient[STRIPS * WINDOW];
  float u = motion->x + phase.x, v = motion->y + phase.y, mismatch = 0.0f;
  Overlap overlap = {0, 0, width, 0, (int)plane.pitch, weights, weights};
  Progress progress = {phase, make_float2(0.0f, 0.0f), 1.0f};
  Template made = {0.0f};
  weights += (fine ? 0 : WINDOW + LANES) + WINDOW / 2;
  for (int cells = MOST_CELLS; cells-- && status == STATUS_NOT_CONVERGED;) {
    int x = (int)floor(u), y = (int)floor(v);
    bool stale = !holds_cell(overlap, height, width, x, y);
    if (stale) {
      int2 across = overlap_along(centre.x, x, width), down = overlap_along(centre.y, y, height);
      if (min(across.y, down.y) < NARROWEST_OVERLAP) {
        status = STATUS_EDGE;
        break;
      }
      overlap.left = across.x, overlap.columns = across.y, overlap.column_weights = weights + (across.x - centre.x);
      overlap.top = down.x, overlap.rows = down.y, overlap.row_weights = weights + (down.x - centre.y);
    }
    int start = (int)plane.offset + overlap.top * overlap.pitch + overlap.left, moved = start + y * overlap.pitch + x;
    if (stale) {
      sample_patch(first + start, overlap, phase, scratch);
      made = make_template(second + moved, overlap, gradient, scratch);
    }
    if (!made.textured) {
      status = STATUS_NO_TEXTURE;
      break;
    }
    sum_cell(second + moved, overlap, gradient, scratch);
    progress.at = make_float2(u - (float)x, v - (float)y);
    bool settled = walk_cell(made, scratch->totals, mismatch, fine, &progress);
    u = (float)x + progress.at.x, v = (float)y + progress.at.y;
    if (settled && !to_score) status = STATUS_OK;
    if (settled && to_score) {
      sum_match(second + moved, overlap, progress.at, scratch);
      *score = take_match(made, scratch->totals, &mismatch);
      to_score = false, cells = CORRECTION_CELLS, progress.step = make_float2(0.0f, 0.0f);
    }
  }
  *motion = make_float2(u - phase.x, v - phase.y);
  return status;
}

// False for NaN.
DEVICE bool is_inside(float2 xy, Plane plane) {
  return xy.x >= -0.5f && xy.y >= -0.5f && xy.x <= (float)plane.width - 0.5f && xy.y <= (float)plane.height - 0.5f;
}

// `points` starts with their count. From byte `xy_at` on it has their positions, which if `wide` are float64, and
// from `guess_at` on their guesses, unless that is 0.
SHARING_KERNEL(LANES, 8) follow_points(
    GLOBAL const float *RESTRICT frame_a, GLOBAL const float *RESTRICT frame_b,
    GLOBAL const Plane *RESTRICT planes, int levels, GLOBAL const float *RESTRICT weights,
    float check, float min_score, GLOBAL const u64 *RESTRICT points, int xy_at, int wide,
    int guess_at, GLOBAL u64 *RESTRICT tracks, int rows) {
  SHARED Scratch scratch;
  int point = GROUP(0);
  if (point >= *(GLOBAL const int *)points) return;
  GLOBAL const u64 *given = points + xy_at / 8;
  float2 start = wide ? make_float2(narrowed(given[2 * point]), narrowed(given[2 * point + 1]))
                      : ((GLOBAL const float2 *)given)[point];
  float2 xy = start, forward = make_float2(0.0f, 0.0f);
  float2 guess = guess_at ? ((GLOBAL const float2 *)points)[guess_at / 8 + point] : forward;
  if (!(fabs(guess.x) < FARTHEST && fabs(guess.y) < FARTHEST)) guess = forward;
  int status = is_inside(xy, planes[0]) ? STATUS_OK : STATUS_EDGE;
  float score = 0.0f;

  for (int backward = 0; backward < (check > 0.0f ? 2 : 1) && status == STATUS_OK; backward++) {
    float scale = 1.0f / (float)(1 << (levels - 1));
    float2 motion = make_float2(guess.x * scale, guess.y * scale);
    for (int level = levels - 1; level >= 0; level--) {
      float2 there = make_float2(xy.x * scale, xy.y * scale);
      status = align(backward ? frame_b : frame_a, backward ? frame_a : frame_b, planes[level], there, weights,
                     level == 0, level == 0 && !backward, &scratch, &motion, &score);
      if (level) motion.x *= 2.0f, motion.y *= 2.0f, scale *= 2.0f;
    }
    if (backward) {
      float x = forward.x + motion.x, y = forward.y + motion.y;
      if (status != STATUS_OK || !(fma(x, x, y * y) <= check * check)) status = STATUS_NOT_CONVERGED;
    } else {
      forward = motion, xy = make_float2(xy.x + motion.x, xy.y + motion.y), guess = make_float2(-guess.x, -guess.y);
      if (!is_inside(xy, planes[0])) status = STATUS_EDGE;
      if (status == STATUS_OK && score < min_score) status = STATUS_LOW_SCORE;
    }
  }

  if (ITEM) return;
  TrackTable table = track_table(tracks, rows);
  float zero = status == STATUS_OK ? 0.0f : NOT_A_NUMBER;
  table.xy[2 * point] = wide ? given[2 * point] : widened(start.x);
  table.xy[2 * point + 1] = wide ? given[2 * point + 1] : widened(start.y);
  table.displacement[2 * point] = widened(forward.x + zero);
  table.displacement[2 * point + 1] = widened(forward.y + zero);
  table.gradient[point] = make_float4(zero, zero, zero, zero);
  table.score[point] = score, table.status[point] = status;
}
