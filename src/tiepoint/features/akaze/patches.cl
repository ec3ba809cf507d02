// Orientations and M-LDB descriptors: the twin of cpu_patches.py.

TABLE float level_sizes[OCTAVES * LAYERS] = SIZES;

// The angle at a place. A work-item votes for four gradients, in integers so that their order does not matter,
// and then sums one or two sectors.
DEVICE float angle_at(Parts field, Level level, int place, GLOBAL const float *RESTRICT pattern, LOCAL int *sums,
                      LOCAL u64 *key_scratch) {
  LOCAL float *scratch = (LOCAL float *)key_scratch;
  for (int i = ITEM; i < 2 * SLICES; i += PATCH_ITEMS) sums[i] = 0;
  float xs[VOTERS / PATCH_ITEMS], ys[VOTERS / PATCH_ITEMS], strongest = 1e-20f;
  UNROLL for (int n = 0; n < VOTERS / PATCH_ITEMS; n++) {
    GLOBAL const float *voter = pattern + (n * PATCH_ITEMS + ITEM);
    float4 pixel = *field_at(field, place + ((int)voter[VOTERS] * level.pitch + (int)voter[0]) * level.spacing);
    xs[n] = pixel.y * voter[2 * VOTERS], ys[n] = pixel.z * voter[2 * VOTERS];
    strongest = fmax(strongest, fmax(fabs(xs[n]), fabs(ys[n])));
  }
  BARRIER();
  float gain = FULL_VOTE / group_max_float(strongest, scratch, PATCH_ITEMS);
  UNROLL for (int n = 0; n < VOTERS / PATCH_ITEMS; n++) {
    int slice = min((int)(direction_of(xs[n], ys[n]) * SLICES), SLICES - 1);
    atomic_add(&sums[2 * slice], (int)(xs[n] * gain));
    atomic_add(&sums[2 * slice + 1], (int)(ys[n] * gain));
  }
  BARRIER();

  u64 own = ~(u64)0;
  float2 best = make_float2(0.0f, 0.0f);
  for (int first = ITEM; first < SLICES; first += PATCH_ITEMS) {
    int x = 0, y = 0;
    UNROLL for (int i = 0; i < SLICES_PER_SECTOR; i++)
      x += sums[(first + i) % SLICES * 2], y += sums[(first + i) % SLICES * 2 + 1];
    float2 sector = make_float2((float)x, (float)y);
    u64 key = candidate_key(fma(sector.x, sector.x, sector.y * sector.y), first);
    if (key < own) own = key, best = sector;
  }
  bool wins = group_min_u64(own, key_scratch, PATCH_ITEMS) == own;
  float degrees = direction_of(best.x, best.y) * 360.0f;
  return group_max_float(wins && degrees < 360.0f ? degrees : 0.0f, scratch, PATCH_ITEMS);
}

// Folds a coordinate into its axis. Returns -1 where the mirrored axis runs backwards, else 1.
DEVICE float fold(int *index, int length) {
  int period = max(2 * length - 2, 1), phase = (*index % period + period) % period;
  *index = min(phase, period - phase);
  return phase >= length ? -1.0f : 1.0f;
}

DEVICE float held(float value, float low, float high) { return fmin(fmax(value, low), high); }

// A work-group describes one point, and is one warp wide because no stage has work for more. First a
// work-item reads one column of the grid, with all its loads in flight, and sums it across each strip; then
// it sums one cell along its strip; then it makes two bytes.
DEVICE void describe_point(Parts field, GLOBAL const Level *RESTRICT levels, int level_count, float2 xy, float size,
                           float angle, GLOBAL const int *RESTRICT cells, GLOBAL const uint4 *RESTRICT comparisons,
                           LOCAL float *strips, LOCAL float *values, GLOBAL u8 *descriptor) {
  const float size_limits[OCTAVES * LAYERS] = SIZE_LIMITS;
  const int spans[2 * STRIP_COUNT] = STRIPS;
  int index = 0;
  UNROLL for (int finer = 0; finer < OCTAVES * LAYERS; finer++) index += size > size_limits[finer];
  index = min(index, level_count - 1);
  Level level = levels[index];
  // OpenCV's rule, which is up to a pixel of the level away from the inverse of fit_peak's.
  float shrink = 1.0f / (float)(1 << index / LAYERS);
  float x = held(xy.x, -MAX_COORDINATE, MAX_COORDINATE) * shrink;
  float y = held(xy.y, -MAX_COORDINATE, MAX_COORDINATE) * shrink;
  float spacing = rint(held(0.5f * size * shrink, 2.0f, MAX_SPACING));
  float2 direction = unit_vector(angle);

  if (ITEM < SIDE) {
    float along = ITEM - REACH, dx = direction.x * spacing, dy = direction.y * spacing, column[SIDE][3];
    UNROLL for (int i = 0; i < SIDE; i++) {
      float across = i - REACH, sign_x = 1.0f, sign_y = 1.0f;
      int u = rint(fma(along, dx, -across * dy) + x), v = rint(fma(along, dy, across * dx) + y);
      if ((u32)u >= (u32)level.width || (u32)v >= (u32)level.height)
        sign_x = fold(&u, level.width), sign_y = fold(&v, level.height);
      float4 pixel = *field_at(field, level.start + v * level.pitch + u);
      column[i][0] = pixel.x, column[i][1] = pixel.y * sign_x, column[i][2] = pixel.z * sign_y;
    }
    UNROLL for (int i = 0; i < 3 * STRIP_COUNT; i++) {
      int strip = i / 3, channel = i % 3, first = spans[2 * strip];
      float sum = 0.0f;
      UNROLL for (int n = 0; n < SIDE; n++)
        if (n >= first && n < first + spans[2 * strip + 1]) sum += column[n][channel];
      strips[(strip * SIDE + ITEM) * 3 + channel] = sum;
    }
  }
  BARRIER();

  if (ITEM < CELL_COUNT) {
    LOCAL const float *at = strips + (cells[3 * ITEM] * SIDE + cells[3 * ITEM + 1]) * 3;
    float intensity = 0.0f, dx = 0.0f, dy = 0.0f;
    for (int n = cells[3 * ITEM + 2]; n; n--, at += 3) intensity += at[0], dx += at[1], dy += at[2];
    values[4 * ITEM] = intensity;
    values[4 * ITEM + 1] = fma(dx, direction.x, dy * direction.y);
    values[4 * ITEM + 2] = fma(dy, direction.x, -dx * direction.y);
  }
  BARRIER();

  for (int byte = ITEM; byte < DESCRIPTOR_SIZE; byte += PATCH_ITEMS) {
    uint4 four = comparisons[byte];
    u32 words[4] = {four.x, four.y, four.z, four.w}, bits = 0;
    UNROLL for (int bit = 0; bit < 8; bit++) {
      u32 pair = words[bit / 2] >> 16 * (bit % 2);
      bits |= (u32)(values[pair & 255] > values[pair >> 8 & 255]) << bit;
    }
    descriptor[byte] = bits;
  }
}

// A work-group describes one given point.
KERNEL(PATCH_ITEMS) describe(PARTS, GLOBAL const Level *RESTRICT levels, int level_count, int upright,
                             GLOBAL const int *RESTRICT cells, GLOBAL const uint4 *RESTRICT comparisons,
                             GLOBAL int *features, int rows) {
  SHARED float strips[STRIP_COUNT * SIDE * 3], values[4 * CELL_COUNT];
  Parts field = FROM_PARTS;
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0);
  if (row >= *table.count) return;
  describe_point(field, levels, level_count, table.xy[row], table.size[row], upright ? 0.0f : table.angle[row], cells,
                 comparisons, strips, values, table.descriptors + (i64)row * DESCRIPTOR_SIZE);
}

// A work-group makes one chosen key a row of the table.
KERNEL(PATCH_ITEMS) make_features(PARTS, GLOBAL const Level *RESTRICT levels, int level_count, int upright,
                                  GLOBAL const int *RESTRICT cells, GLOBAL const uint4 *RESTRICT comparisons,
                                  GLOBAL int *features, int rows, GLOBAL const u64 *RESTRICT keys,
                                  GLOBAL const float *RESTRICT pattern) {
  SHARED float strips[STRIP_COUNT * SIDE * 3], values[4 * CELL_COUNT];
  SHARED int sums[2 * SLICES];
  SHARED u64 scratch[PATCH_ITEMS];
  Parts field = FROM_PARTS;
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0), count = min(*table.candidates, GROUPS(0));
  if (row >= count) return;
  int place = (u32)keys[row];
  Peak peak = peak_at(levels, level_count, place);
  float2 xy;
  fit_peak(field_at(field, place), levels, peak, &xy);
  float size = level_sizes[peak.level];
  if (ITEM == 0) {
    table.xy[row] = xy, table.size[row] = size;
    table.response[row] = field_at(field, place)->w, table.level[row] = peak.level;
    if (row == 0) *table.count = count;
  }
  float angle = angle_at(field, levels[peak.level], place, pattern, sums, scratch);
  angle = upright ? 0.0f : angle;
  if (ITEM == 0) table.angle[row] = angle;
  describe_point(field, levels, level_count, xy, size, angle, cells, comparisons, strips, values,
                 table.descriptors + (i64)row * DESCRIPTOR_SIZE);
}
