// What ORB computes around a point: the twin of cpu_patches.py.
#define WINDOW (2 * HARRIS_RADIUS + 1)
#define TESTS_PER_BYTE (WTA_K == 2 ? 8 : 4)

// In the order of the CPU's sum over eight lanes.
DEVICE float window_mean(const float sums[WINDOW]) {
  return (((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + sums[3])) * HARRIS_SCALE;
}

// A work-item puts Harris's response into one key, or 0 where it is negative. Work-groups are small, so
// that a few thousand keys reach every multiprocessor.
KERNEL(HARRIS_ITEMS) rank_by_harris(GLOBAL const Pixel *RESTRICT pixels, GLOBAL const Plane *RESTRICT planes,
                                    int level_count, GLOBAL const u64 *shortlist, GLOBAL u64 *keys,
                                    int capacity, GLOBAL int *features) {
  int index = GROUP(0) * HARRIS_ITEMS + ITEM;
  if (index >= min(*feature_table(features, 0).candidates, capacity)) return;
  int place = (u32)shortlist[index], pitch = planes[plane_holding(planes, level_count, place)].pitch;
  float xx[WINDOW], yy[WINDOW], xy[WINDOW];
  UNROLL for (int column = 0; column < WINDOW; column++) {
    float differences[WINDOW + 2], smoothed[WINDOW + 2];
    UNROLL for (int row = 0; row < WINDOW + 2; row++) {
      GLOBAL const Pixel *at = pixels + (place + (row - 1 - HARRIS_RADIUS) * pitch) + (column - HARRIS_RADIUS);
      float left = at[-1], right = at[1];
      differences[row] = right - left, smoothed[row] = fma((float)at[0], 2.0f, left + right);
    }
    xx[column] = yy[column] = xy[column] = 0.0f;
    UNROLL for (int row = 0; row < WINDOW; row++) {
      float gx = fma(differences[row + 1], 2.0f, differences[row] + differences[row + 2]);
      float gy = smoothed[row + 2] - smoothed[row];
      xx[column] = fma(gx, gx, xx[column]), yy[column] = fma(gy, gy, yy[column]), xy[column] = fma(gx, gy, xy[column]);
    }
  }
  float a = window_mean(xx), b = window_mean(yy), c = window_mean(xy);
  keys[index] = candidate_key(fmax(a * b - c * c - HARRIS_K * (a + b) * (a + b), 0.0f), place);
}

DEVICE bool is_multiple(float position, float scale) {
  return fabs(rint(position / scale) * scale - position) <= LATTICE_TOLERANCE * fabs(position);
}

DEVICE int nearest_pixel(float position, int length, int image_length) {
  return rint(fma(position + 0.5f, (float)length / (float)image_length, -0.5f));
}

// The index of a tuple's brightest. As in OpenCV, the second pair of four wins a tie with the first.
DEVICE int winner_of(const float *samples) {
  int winner = samples[1] > samples[0];
#if WTA_K == 3
  if (samples[2] > fmax(samples[0], samples[1])) winner = 2;
#elif WTA_K == 4
  if (fmax(samples[2], samples[3]) >= fmax(samples[0], samples[1])) winner = 2 + (samples[3] > samples[2]);
#endif
  return winner;
}

// A work-item's byte of a descriptor. Each reads other points of the pattern, so that is laid out for
// whole-warp loads through the read-only cache. Constant memory serves one address at a time and made the
// kernel seven times slower; a copy in shared memory costs more than it saves.
DEVICE int own_byte(GLOBAL const Pixel *RESTRICT pixels, GLOBAL const Plane *RESTRICT planes, int level, float scale,
                    GLOBAL const float *RESTRICT pattern, float2 xy, float angle) {
  Plane plane = planes[level];
  int pitch = plane.pitch, height = plane.height, width = plane.width;
  float given_x = fmin(fmax(xy.x, -FARTHEST), FARTHEST), given_y = fmin(fmax(xy.y, -FARTHEST), FARTHEST);
  int x = nearest_pixel(given_x, width, planes->width), y = nearest_pixel(given_y, height, planes->height);
  // OpenCV reports a pixel at its index times the scale, which is less than a pixel from where we do.
  if (is_multiple(given_x, scale) && is_multiple(given_y, scale)) x = rint(given_x / scale), y = rint(given_y / scale);

  float2 turn = unit_vector(angle);
  int xs[TESTS_PER_BYTE * WTA_K], ys[TESTS_PER_BYTE * WTA_K];
  UNROLL for (int i = 0; i < TESTS_PER_BYTE * WTA_K; i++) {
    float along = pattern[2 * i * PATCH_ITEMS + ITEM], down = pattern[(2 * i + 1) * PATCH_ITEMS + ITEM];
    xs[i] = x + (int)rint(along * turn.x - down * turn.y), ys[i] = y + (int)rint(along * turn.y + down * turn.x);
  }
  if (min(min(x, y), min(width - 1 - x, height - 1 - y)) < REACH) {
    // The remainders spare a point that is far outside a long walk between the mirrors.
    UNROLL for (int i = 0; i < TESTS_PER_BYTE * WTA_K; i++)
      xs[i] = mirrored(xs[i] % (2 * width - 2), width), ys[i] = mirrored(ys[i] % (2 * height - 2), height);
  }
  float samples[TESTS_PER_BYTE * WTA_K];
  UNROLL for (int i = 0; i < TESTS_PER_BYTE * WTA_K; i++) samples[i] = pixels[(int)plane.offset + ys[i] * pitch + xs[i]];
  int packed = 0;
  UNROLL for (int test = 0; test < TESTS_PER_BYTE; test++)
    packed |= winner_of(samples + test * WTA_K) << test * (8 / TESTS_PER_BYTE);
  return packed;
}

// A work-group describes one given point.
KERNEL(PATCH_ITEMS) describe(GLOBAL const Pixel *RESTRICT sampled, GLOBAL const Plane *RESTRICT planes,
                             int level_count, GLOBAL const float *RESTRICT scales,
                             GLOBAL const float *RESTRICT pattern, GLOBAL int *features, int rows) {
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0), level = 0;
  if (row >= *table.count) return;
  for (int later = 1; later < level_count; later++)
    level += table.size[row] > PATCH_SIZE / 2 * (scales[later - 1] + scales[later]);
  table.descriptors[(i64)row * DESCRIPTOR_SIZE + ITEM] =
      own_byte(sampled, planes, level, scales[level], pattern, table.xy[row], table.angle[row]);
}

// A work-group makes one chosen key a row of the table. For its angle, a work-item sums one column of the disc.
SHARING_KERNEL(PATCH_ITEMS, 32) make_features(GLOBAL const Pixel *RESTRICT pixels, GLOBAL const Pixel *RESTRICT sampled,
                                              GLOBAL const Plane *RESTRICT planes, int level_count,
                                              GLOBAL const float *RESTRICT scales, GLOBAL const float *RESTRICT pattern,
                                              GLOBAL int *features, int rows, GLOBAL const int *RESTRICT disc,
                                              GLOBAL const u64 *RESTRICT keys, int harris) {
  SHARED float scratch[PATCH_ITEMS];
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0), count = min(*table.candidates, GROUPS(0));
  if (row == 0 && ITEM == 0) *table.count = count;
  if (row >= count) return;
  int place = (u32)keys[row], level = plane_holding(planes, level_count, place), half_height = disc[ITEM];
  Plane plane = planes[level];
  int pitch = plane.pitch, along = ITEM - PATCH_RADIUS;
  float sum = 0.0f, moment = 0.0f;
  UNROLL for (int down = -PATCH_RADIUS; down <= PATCH_RADIUS; down++) {
    float value = half_height >= max(down, -down) ? pixels[place + down * pitch + along] : 0;
    sum += value, moment = fma(value, (float)down, moment);
  }
  float moment_x = group_sum_float(sum * along, scratch, PATCH_ITEMS);
  float moment_y = group_sum_float(moment, scratch, PATCH_ITEMS);
  float degrees = direction_of(moment_x, moment_y) * 360.0f, response = response_of(keys[row]);
  degrees = degrees < 360.0f ? degrees : 0.0f;
  place -= plane.offset;
  float2 xy = make_float2(in_image(place % pitch, plane.width, planes->width),
                          in_image(place / pitch, plane.height, planes->height));
  table.descriptors[(i64)row * DESCRIPTOR_SIZE + ITEM] =
      own_byte(sampled, planes, level, scales[level], pattern, xy, degrees);
  if (ITEM) return;
  table.xy[row] = xy, table.size[row] = PATCH_SIZE * scales[level], table.level[row] = level;
  table.angle[row] = degrees, table.response[row] = harris ? response : whole_threshold(response);
}
