// The response, its peaks, and the candidates among them: the twin of cpu_extrema.py.

typedef struct {
  int start, pitch, height, width, spacing, border;
} Level;

// A place in the field, from which the others of its level may be reached.
DEVICE GLOBAL const float4 *field_at(Parts field, int place) {
  return (GLOBAL const float4 *)located(field, 4 * (i64)place);
}

// The sides of the squares that a tile needs, at the widest spacing.
#define RESPONSE_SIDE (FIELD_TILE + 2)
#define GRADIENT_SIDE (RESPONSE_SIDE + 2 * MAX_LEVEL_SPACING)
#define SMOOTH_SIDE (GRADIENT_SIDE + 2 * MAX_LEVEL_SPACING)
#define ROUNDS(side) (((side) * (side) + ITEMS - 1) / ITEMS)

// A work-group writes one tile of the field and of the map of peaks. It makes the smoothed image, the
// gradient and the response in shared memory, each a smaller square than the last, and a work-item takes
// every ITEMS-th pixel of each. A tile of 32 x 32 is the largest whose squares fit.
KERNEL(ITEMS) differentiate(GLOBAL const float *RESTRICT planes, int source, int smooth, int start, int pitch,
                            int height, int width, int spacing, int border, float threshold,
                            GLOBAL float4 *RESTRICT part, GLOBAL u16 *RESTRICT peaks, int start_in_part) {
  SHARED float square[SMOOTH_SIDE * SMOOTH_SIDE];
  SHARED float dx[GRADIENT_SIDE * GRADIENT_SIDE], dy[GRADIENT_SIDE * GRADIENT_SIDE];
  SHARED int rows[SMOOTH_SIDE], columns[SMOOTH_SIDE];
  SHARED u32 marks[FIELD_TILE];
  const int margin = MAX_LEVEL_SPACING;
  int across = (width + FIELD_TILE - 1) / FIELD_TILE;
  int left = GROUP(0) % across * FIELD_TILE, top = GROUP(0) / across * FIELD_TILE;
  if (ITEM < SMOOTH_SIDE) {
    rows[ITEM] = smooth + mirrored(top - 2 * margin - 1 + ITEM, height) * pitch;
    columns[ITEM] = mirrored(left - 2 * margin - 1 + ITEM, width);
  }
  if (ITEM < FIELD_TILE) marks[ITEM] = 0;
  BARRIER();

  UNROLL for (int round = 0; round < ROUNDS(SMOOTH_SIDE); round++) {
    int i = min(round * ITEMS + ITEM, SMOOTH_SIDE * SMOOTH_SIDE - 1);
    square[i] = planes[rows[i / SMOOTH_SIDE] + columns[i % SMOOTH_SIDE]];
  }
  BARRIER();

  for (int i = ITEM; i < GRADIENT_SIDE * GRADIENT_SIDE; i += ITEMS) {
    LOCAL const float *at = square + ((i / GRADIENT_SIDE + margin) * SMOOTH_SIDE + i % GRADIENT_SIDE + margin);
    float along_x = ALONG_X(at, spacing, spacing * SMOOTH_SIDE), along_y = ALONG_Y(at, spacing, spacing * SMOOTH_SIDE);
    dx[i] = along_x, dy[i] = along_y;
  }
  BARRIER();

  for (int i = ITEM; i < RESPONSE_SIDE * RESPONSE_SIDE; i += ITEMS) {
    int at = (i / RESPONSE_SIDE + margin) * GRADIENT_SIDE + i % RESPONSE_SIDE + margin, down = spacing * GRADIENT_SIDE;
    float xx = ALONG_X(dx + at, spacing, down), xy = ALONG_Y(dx + at, spacing, down);
    square[i] = (xx * ALONG_Y(dy + at, spacing, down) - xy * xy) * RESPONSE_GAIN;
  }
  BARRIER();

  UNROLL for (int round = 0; round < ROUNDS(FIELD_TILE); round++) {
    int u = ITEM % FIELD_TILE, v = (round * ITEMS + ITEM) / FIELD_TILE, x = left + u, y = top + v;
    if (x >= width || y >= height) continue;
    LOCAL const float *at = square + ((v + 1) * RESPONSE_SIDE + u + 1);
    int gradient = (v + 1 + margin) * GRADIENT_SIDE + u + 1 + margin;
    part[start_in_part + y * pitch + x] =
        make_float4(planes[source + y * pitch + x], dx[gradient], dy[gradient], *at);
    if (*at <= threshold || x < border || x >= width - border || y < border || y >= height - border) continue;
    // Of equal neighbours, the first by row and column is the peak.
    LOCAL const float *above = at - RESPONSE_SIDE, *below = at + RESPONSE_SIDE;
    float before = fmax(fmax(above[-1], above[0]), fmax(above[1], at[-1]));
    float after = fmax(fmax(below[-1], below[0]), fmax(below[1], at[1]));
    if (*at > before && *at >= after) atomic_or(&marks[v], 1u << u);
  }
  BARRIER();
  int y = top + ITEM / 2;
  if (ITEM < 2 * FIELD_TILE && y < height)
    peaks[(start + y * pitch + left) / 16 + ITEM % 2] = marks[ITEM / 2] >> 16 * (ITEM % 2);
}

// A coordinate on an axis of `length` pixels, on one of `new_length` that spans the same.
DEVICE float rescaled(float position, int length, int new_length) {
  return (position + 0.5f) * ((float)new_length / (float)length) - 0.5f;
}

typedef struct {
  int level, x, y;
} Peak;

DEVICE Peak peak_at(GLOBAL const Level *levels, int level_count, int place) {
  Peak peak = {0, 0, 0};
  for (int later = 1; later < level_count; later++) peak.level += place >= levels[later].start;
  Level level = levels[peak.level];
  peak.x = (place - level.start) % level.pitch, peak.y = (place - level.start) / level.pitch;
  return peak;
}

// Whether a stronger peak of this or an adjacent level lies within the spacing of the coarser of them.
DEVICE bool is_suppressed(Parts field, GLOBAL const u16 *peaks, GLOBAL const Level *levels,
                          int level_count, Peak peak, int place) {
  Level own = levels[peak.level];
  float response = field_at(field, place)->w;
  for (int other = max(peak.level - 1, 0); other < min(peak.level + 2, level_count); other++) {
    Level level = levels[other];
    int radius = levels[max(peak.level, other)].spacing << max(peak.level / LAYERS - other / LAYERS, 0);
    float u = rescaled(peak.x, own.width, level.width), v = rescaled(peak.y, own.height, level.height);
    int left = (int)u - radius;
    for (int row = (int)v - radius; row <= (int)v + radius; row++) {
      int start = level.start + row * level.pitch + left;
      u32 bits = (peaks[start / 16] | (u32)peaks[start / 16 + 1] << 16) >> start % 16 & ((2u << 2 * radius) - 1);
      while (bits) {
        int column = 31 - clz(bits);
        bits ^= 1u << column;
        float dx = (float)(left + column) - u, dy = (float)row - v;
        if (dx * dx + dy * dy >= (float)(radius * radius)) continue;
        float rival = field_at(field, start + column)->w;
        if (rival > response || (rival == response && start + column < place)) return true;
      }
    }
  }
  return false;
}

// A peak's position in the image, and whether the quadratic's summit is within a pixel of it.
DEVICE bool fit_peak(GLOBAL const float4 *at, GLOBAL const Level *levels, Peak peak, float2 *position) {
  Level level = levels[peak.level];
  int pitch = level.pitch;
  float left = at[-1].w, right = at[1].w, up = at[-pitch].w, down = at[pitch].w, twice = 2.0f * at[0].w;
  float same = at[pitch + 1].w + at[-pitch - 1].w, opposite = at[pitch - 1].w + at[1 - pitch].w;
  float gx = 0.5f * (right - left), gy = 0.5f * (down - up);
  float xx = (left + right) - twice, yy = (up + down) - twice, xy = 0.25f * (same - opposite);
  float determinant = xx * yy - xy * xy;
  float dx = (xy * gy - yy * gx) / determinant, dy = (xy * gx - xx * gy) / determinant;
  *position = make_float2(rescaled((float)peak.x + dx, level.width, levels[0].width),
                          rescaled((float)peak.y + dy, level.height, levels[0].height));
  return fabs(dx) <= 1.0f && fabs(dy) <= 1.0f;
}

// A work-group tests the peaks of ITEMS runs of 64 places. Most runs have none, so it first lists them, and
// then gives one to each work-item.
KERNEL(ITEMS) find_extrema(PARTS, GLOBAL const u16 *RESTRICT peaks,
                           GLOBAL const Level *RESTRICT levels, int level_count, GLOBAL const u8 *mask, int masked,
                           GLOBAL u64 *keys, int capacity, GLOBAL int *features) {
  SHARED u16 listed[32 * ITEMS];
  SHARED int listed_count;
  Parts field = FROM_PARTS;
  if (ITEM == 0) listed_count = 0;
  BARRIER();
  for (int word = ITEM; word < 2 * ITEMS; word += ITEMS)
    for (u32 bits = ((GLOBAL const u32 *)peaks)[GROUP(0) * 2 * ITEMS + word]; bits; bits &= bits - 1)
      listed[atomic_add(&listed_count, 1)] = 32 * word + popcount(~bits & (bits - 1));
  BARRIER();

  for (int i = ITEM; i < listed_count; i += ITEMS) {
    int place = GROUP(0) * 64 * ITEMS + listed[i];
    Peak peak = peak_at(levels, level_count, place);
    float2 xy;
    if (!fit_peak(field_at(field, place), levels, peak, &xy)) continue;
    if (masked && !mask[(int)rint(xy.y) * levels[0].width + (int)rint(xy.x)]) continue;
    if (is_suppressed(field, peaks, levels, level_count, peak, place)) continue;
    int slot = atomic_add(feature_table(features, 0).candidates, 1);
    if (slot < capacity) keys[slot] = candidate_key(field_at(field, place)->w, place);
  }
}
