// Finding corners: the twin of cpu.py.
#if PIXEL_BYTES == 1
typedef int Difference;
#else
typedef float Difference;
#endif

// Strengths are taken on the tile and one pixel around it, and need RADIUS more.
#define COLUMNS (TILE_WIDTH + 2)
#define ROWS (TILE_HEIGHT + 2)
#define PITCH (COLUMNS + 2 * RADIUS)
#define LOADED (PITCH * (ROWS + 2 * RADIUS))
#define LOADS ((LOADED + ITEMS - 1) / ITEMS)
#define STRIP (ROWS * COLUMNS / ITEMS)

// Whether a ring of 16 bits holds ARC_LENGTH in a row. These few shifts beat a 65,536-entry table: behind the
// read-only cache it adds a load to wait for, and constant memory serves a warp's indices one at a time.
DEVICE bool has_arc(u32 ring) {
  u32 runs = ring | ring << 16;
  runs &= runs >> 1, runs &= runs >> 2, runs &= runs >> 4;
  return (runs & runs >> (ARC_LENGTH - 8)) != 0;
}

// The strength of a pixel of the tile, or 0 if it is no corner.
DEVICE Difference strength_at(LOCAL const Pixel *at, Difference threshold) {
  const int ring_x[16] = RING_X, ring_y[16] = RING_Y;
  Difference differences[16];
  u32 bright = 0, dark = 0;
  UNROLL for (int i = 0; i < 16; i++) {
    differences[i] = at[ring_y[i] * PITCH + ring_x[i]] - at[0];
    bright |= (u32)(differences[i] > threshold) << i, dark |= (u32)(differences[i] < -threshold) << i;
  }
  bool is_dark = popcount(dark) > 8;
  if (!has_arc(is_dark ? dark : bright)) return 0;
#if SUMMED
  float bright_sum = 0.0f, dark_sum = 0.0f;
  UNROLL for (int i = 0; i < 16; i++) {
    bright_sum += fmax(differences[i] - threshold, 0.0f);
    dark_sum += fmax(-differences[i] - threshold, 0.0f);
  }
  return fmax(bright_sum, dark_sum);
#else
  Difference twos[16], fours[16], eights[16], best = 0;
  UNROLL for (int i = 0; i < 16; i++) differences[i] = is_dark ? -differences[i] : differences[i];
  UNROLL for (int i = 0; i < 16; i++) twos[i] = min(differences[i], differences[(i + 1) % 16]);
  UNROLL for (int i = 0; i < 16; i++) fours[i] = min(twos[i], twos[(i + 2) % 16]);
  UNROLL for (int i = 0; i < 16; i++) eights[i] = min(fours[i], fours[(i + 4) % 16]);
  UNROLL for (int i = 0; i < 16; i++) best = max(best, min(eights[i], eights[(i + ARC_LENGTH - 8) % 16]));
  return best;
#endif
}

// Every arc holds one of each two opposite pixels.
DEVICE bool may_be_corner(LOCAL const Pixel *at, Difference threshold) {
  Difference up = at[-RADIUS * PITCH], down = at[RADIUS * PITCH], left = at[-RADIUS], right = at[RADIUS];
  Difference bright = min(max(up, down), max(left, right)), dark = max(min(up, down), min(left, right));
  return max(bright - at[0], at[0] - dark) > threshold;
}

// A work-group searches one tile of one plane, which with its rim is 64 x 32: whole warps along a row, for a
// third more pixels loaded than searched. First each work-item lists the pixels of a strip of one column that
// may be corners. Those are a few in a hundred, so the group then shares them out, and no work-item idles.
KERNEL(ITEMS) find_corners(GLOBAL const Pixel *RESTRICT pixels, GLOBAL const Plane *RESTRICT planes,
                           float threshold, int nonmax, int border, GLOBAL const u8 *mask, int masked,
                           int first_tile, GLOBAL u64 *keys, int capacity, GLOBAL int *features) {
  SHARED Pixel tile[LOADS * ITEMS], strengths[ROWS * COLUMNS];
  SHARED u16 listed[ROWS * COLUMNS];
  SHARED int listed_count;
  int left, top;
  Plane plane = plane_of_tile(planes, first_tile + GROUP(0), TILE_WIDTH, TILE_HEIGHT, &left, &top);
  int offset = plane.offset, pitch = plane.pitch, height = plane.height, width = plane.width;
  left--, top--;
  // A load beyond the side of the plane gets a pixel of another row, which nothing looks at.
  UNROLL for (int n = 0; n < LOADS; n++) {
    int i = n * ITEMS + ITEM, at = (top - RADIUS + i / PITCH) * pitch + left - RADIUS + i % PITCH;
    tile[i] = pixels[offset + min(max(at, 0), height * pitch - 1)];
  }
  if (ITEM == 0) listed_count = 0;
  BARRIER();

  LOCAL const Pixel *origin = tile + RADIUS * PITCH + RADIUS;
  int column = ITEM % COLUMNS, row = ITEM / COLUMNS * STRIP;
  u32 chosen = 0;
  UNROLL for (int i = 0; i < STRIP; i++)
    chosen |= (u32)may_be_corner(origin + (row + i) * PITCH + column, threshold) << i;
  UNROLL for (int i = 0; i < STRIP; i++) strengths[(row + i) * COLUMNS + column] = 0;
  int slot = chosen ? atomic_add(&listed_count, popcount(chosen)) : 0;
  while (chosen) {
    int i = 31 - clz(chosen);
    chosen ^= 1u << i;
    listed[slot++] = (row + i) * COLUMNS + column;
  }
  BARRIER();

  for (int i = ITEM; i < listed_count; i += ITEMS) {
    int column = listed[i] % COLUMNS, row = listed[i] / COLUMNS, x = left + column, y = top + row;
    if (x >= RADIUS && x < width - RADIUS && y >= RADIUS && y < height - RADIUS)
      strengths[listed[i]] = strength_at(origin + row * PITCH + column, threshold);
  }
  BARRIER();

  for (int i = ITEM; i < listed_count; i += ITEMS) {
    int column = listed[i] % COLUMNS, row = listed[i] / COLUMNS, x = left + column, y = top + row;
    LOCAL const Pixel *at = strengths + listed[i];
    if (!at[0] || column < 1 || column > TILE_WIDTH || row < 1 || row > TILE_HEIGHT) continue;
    if (x < border || x >= width - border || y < border || y >= height - border) continue;
    Difference to_beat = 0;
    UNROLL for (int n = 0; n < 9; n++)
      if (n != 4) to_beat = max(to_beat, (Difference)at[(n / 3 - 1) * COLUMNS + n % 3 - 1]);
    if (nonmax && at[0] <= to_beat) continue;
    if (masked) {
      int image_row = rint(in_image(y, height, planes->height));
      if (!mask[image_row * planes->width + (int)rint(in_image(x, width, planes->width))]) continue;
    }
    int slot = atomic_add(feature_table(features, 0).candidates, 1);
    if (slot < capacity) keys[slot] = candidate_key(at[0], offset + y * pitch + x);
  }
}

// A work-item makes one chosen key a row of the table.
KERNEL(ITEMS) list_corners(GLOBAL const u64 *RESTRICT keys, int kept, int width, GLOBAL int *features, int rows) {
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0) * ITEMS + ITEM, count = min(*table.candidates, kept);
  if (row == 0) *table.count = count;
  if (row >= count) return;
  u32 place = (u32)keys[row];
  float strength = response_of(keys[row]);
  table.xy[row] = make_float2(place % width, place / width);
  table.size[row] = DIAMETER, table.angle[row] = 0.0f, table.level[row] = 0;
  table.response[row] = SUMMED ? strength : whole_threshold(strength);
}
