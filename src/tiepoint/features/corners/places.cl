// Where between pixels a corner lies: the twin of cpu_places.py.
#define SPAN (2 * PLACING_RADIUS + 1)

// A bell that ends one pixel beyond the radius.
DEVICE float weight_at(float offset) {
  float share = offset * (1.0f / (PLACING_RADIUS + 1)), root = fmax(1.0f - share * share, 0.0f);
  return root * root;
}

DEVICE float bounded(float offset) { return fmin(fmax(offset, -FARTHEST_PLACE), FARTHEST_PLACE); }

// In the order of a halving tree over eight lanes.
DEVICE float total_of(const float *lanes) {
  return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + lanes[3]);
}

DEVICE float2 position_of(GLOBAL const float *RESTRICT pixels, int width, int place, int subpixel) {
  float2 gradients[SPAN][SPAN];
  float x = place % width, y = place / width, u = 0.0f, v = 0.0f;
  if (!subpixel) return make_float2(x, y);
  UNROLL for (int i = 0; i < SPAN * SPAN; i++) {
    GLOBAL const float *at = pixels + place + (i / SPAN - PLACING_RADIUS) * width + i % SPAN - PLACING_RADIUS;
    gradients[i / SPAN][i % SPAN] = make_float2(sobel(at, 1, width), sobel(at, width, 1));
  }
  for (int pass = 0; pass < PLACING_ROUNDS; pass++) {
    float sums[5][SPAN];
    UNROLL for (int column = 0; column < SPAN; column++) {
      float xx = 0.0f, xy = 0.0f, yy = 0.0f, xp = 0.0f, yp = 0.0f, across = column - PLACING_RADIUS;
      UNROLL for (int row = 0; row < SPAN; row++) {
        float2 g = gradients[row][column];
        float down = row - PLACING_RADIUS, along = fma(g.x, across, g.y * down), weight = weight_at(down - v);
        xx = fma(g.x * weight, g.x, xx), xy = fma(g.x * weight, g.y, xy), xp = fma(g.x * weight, along, xp);
        yy = fma(g.y * weight, g.y, yy), yp = fma(g.y * weight, along, yp);
      }
      float weight = weight_at(across - u) * PLACING_SCALE;
      sums[0][column] = xx * weight, sums[1][column] = xy * weight, sums[2][column] = yy * weight;
      sums[3][column] = xp * weight, sums[4][column] = yp * weight;
    }
    float a = total_of(sums[0]), b = total_of(sums[1]), c = total_of(sums[2]);
    float p = total_of(sums[3]), q = total_of(sums[4]), determinant = a * c - b * b;
    if (determinant > 0.0f) u = bounded((c * p - b * q) / determinant), v = bounded((a * q - b * p) / determinant);
  }
  return make_float2(x + u, y + v);
}

// A work-item places one key at a time. The groups are single warps, which spreads the scattered loads of a few
// thousand keys over the whole card. A position on a masked pixel becomes negative.
KERNEL(PLACING_ITEMS) place_corners(GLOBAL const u64 *RESTRICT keys, int most, GLOBAL const Tally *tally,
                                    GLOBAL const float *RESTRICT pixels, int width, GLOBAL const u8 *mask, int masked,
                                    int subpixel, GLOBAL float2 *RESTRICT positions) {
  int count = min(tally->count, most);
  for (int i = GROUP(0) * PLACING_ITEMS + ITEM; i < count; i += GROUPS(0) * PLACING_ITEMS) {
    float2 position = position_of(pixels, width, (u32)keys[i], subpixel);
    bool hidden = masked && !mask[(int)rint(position.y) * width + (int)rint(position.x)];
    positions[i] = make_float2(hidden ? -1.0f : position.x, position.y);
  }
}
