// The candidates among the peaks of the response: the twin of cpu_extrema.py.

typedef struct {
  int start, pitch, height, width, spacing, border;
} Level;

// A place in the field, from which the others of its level may be reached.
DEVICE GLOBAL const float4 *field_at(Parts field, int place) {
  return (GLOBAL const float4 *)located(field, 4 * (i64)place);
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
