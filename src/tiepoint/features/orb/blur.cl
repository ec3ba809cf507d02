#define COLUMNS (TILE_WIDTH + 2 * BLUR_RADIUS)
#define STRIP (TILE_HEIGHT * COLUMNS / BLUR_ITEMS)

// A work-group blurs one tile of one level to whole values. First each work-item filters STRIP pixels of a
// column, holding their sources in registers; then it filters the same pixels along their rows. The tile
// is 128 wide with its halo, so that few work-items idle in either pass.
KERNEL(BLUR_ITEMS) blur_levels(GLOBAL const Pixel *RESTRICT pixels, GLOBAL const Plane *RESTRICT planes,
                               GLOBAL Pixel *RESTRICT blurred) {
  SHARED float columns[TILE_HEIGHT * COLUMNS];
  const float taps[BLUR_RADIUS + 1] = BLUR_TAPS;
  int left, top;
  Plane plane = plane_of_tile(planes, GROUP(0), TILE_WIDTH, TILE_HEIGHT, &left, &top);
  int offset = plane.offset, pitch = plane.pitch, height = plane.height, width = plane.width;
  int column = ITEM % COLUMNS, row = ITEM / COLUMNS * STRIP, x = left - BLUR_RADIUS + column;
  LOCAL float *own = columns + row * COLUMNS + column;
  top += row;

  if (x < width + BLUR_RADIUS && top < height) {
    GLOBAL const Pixel *source = pixels + (offset + mirrored(x, width));
    float window[STRIP + 2 * BLUR_RADIUS];
    Walk walk = walk_from(top - BLUR_RADIUS, height);
    UNROLL for (int i = 0; i < STRIP + 2 * BLUR_RADIUS; i++) window[i] = source[next_index(&walk) * pitch];
    UNROLL for (int i = BLUR_RADIUS; i < STRIP + BLUR_RADIUS; i++) {
      float sum = window[i] * taps[0];
      UNROLL for (int tap = 1; tap <= BLUR_RADIUS; tap++) sum = fma(window[i - tap] + window[i + tap], taps[tap], sum);
      own[(i - BLUR_RADIUS) * COLUMNS] = sum;
    }
  }
  BARRIER();

  if (x < left || x >= min(left + TILE_WIDTH, width)) return;
  UNROLL for (int i = 0; i < STRIP; i++) {
    LOCAL const float *at = own + i * COLUMNS;
    float sum = at[0] * taps[0];
    UNROLL for (int tap = 1; tap <= BLUR_RADIUS; tap++) sum = fma(at[-tap] + at[tap], taps[tap], sum);
    if (top + i < height) blurred[offset + (top + i) * pitch + x] = rint(sum);
  }
}
