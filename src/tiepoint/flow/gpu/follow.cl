// Following points from one pyramid to another: the twin of cpu/follow.py.
//
// A work-group is one warp and follows one point through every level, there and back. A point's time is a chain of
// short sums, so the card is filled by the points, and none waits for a slower one. All work-items hold the same
// scalars and take the same branches.

// One over the sum of the weights, T's mean and variance, and what turns sums of g' J into a step.
typedef struct {
  float share, mean, variance, xx, xy, yy;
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
  return make_int2(first, min(min(centre + WINDOW / 2, length - 2), length - 2 - EDGE_SLACK - whole) - first + 1);
}

DEVICE bool holds_cell(Overlap overlap, int height, int width, int x, int y) {
  int left = overlap.left + x, top = overlap.top + y;
  return min(left, top) >= 0 && left + overlap.columns < width && top + overlap.rows < height;
}

DEVICE Template make_template(GLOBAL const float *RESTRICT first, GLOBAL const float *RESTRICT second, Overlap overlap,
                              float2 *gradient, LOCAL Sums *sums) {
  sum_template(first, second, overlap, gradient, sums);
  LOCAL const float *total = sums->totals;
  float share = 1.0f / total[0], t = total[1] * share, x = total[3] * share, y = total[4] * share;
  float variance = total[2] * share - t * t, xt = total[5] * share - x * t, yt = total[6] * share - y * t;
  float2 slope = make_float2(xt / fmax(variance, LEAST_VARIANCE), yt / fmax(variance, LEAST_VARIANCE));
  float xx = total[7] * share - x * x - slope.x * xt, xy = total[8] * share - x * y - slope.x * yt;
  float yy = total[9] * share - y * y - slope.y * yt;
  project_gradient(first, overlap, slope, make_float2(x - slope.x * t, y - slope.y * t), gradient);

  float j = total[10] * share, other = total[11] * share - j * j, determinant = xx * yy - xy * xy;
  bool textured = fmin(variance, other) > LEAST_VARIANCE && fmin(xx, yy) > 0.0f &&
                  determinant > 4.0f * LEAST_TEXTURE * (xx + yy);
  float scale = 2.0f * share * sqrt(variance / other);
  Template made = {share, t, variance, yy / determinant * scale, -xy / determinant * scale, xx / determinant * scale,
                   textured};
  return made;
}

// Step until the fraction of a cell in `progress` settles, which gives true, or leaves its cell.
DEVICE bool walk_cell(Template made, LOCAL const float *total, bool fine, Progress *progress) {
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

DEVICE float score_of(Template made, LOCAL const float *total) {
  float j = total[0] * made.share, variance = fmax(total[1] * made.share - j * j, LEAST_VARIANCE);
  return fmin(fmax((total[2] * made.share - j * made.mean) / sqrt(variance * made.variance), -1.0f), 1.0f);
}

// Improve a motion on one level, and give the status. `score`, if it is `scored`, gets the correlation.
DEVICE int align(GLOBAL const float *RESTRICT first, GLOBAL const float *RESTRICT second, Plane plane, int2 centre,
                 GLOBAL const float *weights, bool fine, bool scored, LOCAL Sums *sums, float2 *motion, float *score) {
  int height = plane.height, width = plane.width, status = STATUS_NOT_CONVERGED, start = 0, moved = 0;
  float2 gradient[STRIPS * WINDOW];
  Overlap overlap = {0, 0, width, 0, (int)plane.pitch, weights, weights};
  Progress progress = {*motion, make_float2(0.0f, 0.0f), 1.0f};
  Template made = {0.0f};
  weights += (fine ? 0 : WINDOW + LANES) + WINDOW / 2;
  for (int cell = 0; cell < MOST_CELLS && status == STATUS_NOT_CONVERGED; cell++) {
    int x = (int)floor(motion->x), y = (int)floor(motion->y);
    bool stale = !holds_cell(overlap, height, width, x, y);
    if (stale) {
      int2 across = overlap_along(centre.x, x, width), down = overlap_along(centre.y, y, height);
      if (min(across.y, down.y) < NARROWEST_OVERLAP) return STATUS_EDGE;
      overlap.left = across.x, overlap.columns = across.y, overlap.column_weights = weights + (across.x - centre.x);
      overlap.top = down.x, overlap.rows = down.y, overlap.row_weights = weights + (down.x - centre.y);
    }
    start = (int)plane.offset + overlap.top * overlap.pitch + overlap.left, moved = start + y * overlap.pitch + x;
    if (stale) made = make_template(first + start, second + moved, overlap, gradient, sums);
    if (!made.textured) return STATUS_NO_TEXTURE;
    sum_cell(second + moved, overlap, gradient, sums);
    progress.at = make_float2(motion->x - (float)x, motion->y - (float)y);
    if (walk_cell(made, sums->totals, fine, &progress)) status = STATUS_OK;
    *motion = make_float2((float)x + progress.at.x, (float)y + progress.at.y);
  }
  if (scored && status == STATUS_OK) {
    sum_match(first + start, second + moved, overlap, progress.at, sums);
    *score = score_of(made, sums->totals);
  }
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
  SHARED Sums sums;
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
      int2 centre = make_int2((int)rint(xy.x * scale), (int)rint(xy.y * scale));
      status = align(backward ? frame_b : frame_a, backward ? frame_a : frame_b, planes[level], centre, weights,
                     level == 0, level == 0 && !backward, &sums, &motion, &score);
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
