// A level's gradient, its response and their peaks: the twin of the first stage in cpu_extrema.py.

// The sides of the squares that a tile needs.
#define RESPONSE_SIDE (FIELD_TILE + 2)
#define GRADIENT_SIDE (RESPONSE_SIDE + 2 * SPACING)
#define SMOOTH_SIDE (GRADIENT_SIDE + 2 * SPACING)

// A work-item takes a run of pixels down one column of a square, SPACING apart, so that each row of three
// values that it loads serves three of them. A column has so many runs, of so many pixels.
#define RUNS(side) (ITEMS / (side) / SPACING * SPACING)
#define RUN(side) (((side) + RUNS(side) - 1) / RUNS(side))
#define FIRST_ROW(side) (ITEM / (side) / SPACING * SPACING * RUN(side) + ITEM / (side) % SPACING)

// A work-group writes one tile of the field and of the map of peaks. It makes the gradient and then the
// response in shared memory, each a smaller square than the last.
KERNEL(ITEMS) differentiate(GLOBAL const float *RESTRICT planes, int source, int smooth, int start, int pitch,
                            int height, int width, int border, float threshold, GLOBAL float4 *RESTRICT part,
                            GLOBAL u16 *RESTRICT peaks, int start_in_part) {
  SHARED float dx[GRADIENT_SIDE * GRADIENT_SIDE], dy[GRADIENT_SIDE * GRADIENT_SIDE];
  SHARED float responses[RESPONSE_SIDE * RESPONSE_SIDE];
  SHARED int rows[SMOOTH_SIDE], columns[SMOOTH_SIDE];
  SHARED u32 marks[FIELD_TILE];
  int across = (width + FIELD_TILE - 1) / FIELD_TILE;
  int left = GROUP(0) % across * FIELD_TILE, top = GROUP(0) / across * FIELD_TILE;
  if (ITEM < SMOOTH_SIDE) {
    rows[ITEM] = smooth + mirrored(top - 2 * SPACING - 1 + ITEM, height) * pitch;
    columns[ITEM] = mirrored(left - 2 * SPACING - 1 + ITEM, width);
  }
  if (ITEM < FIELD_TILE) marks[ITEM] = 0;
  float intensities[FIELD_TILE * FIELD_TILE / ITEMS];
  UNROLL for (int round = 0; round < FIELD_TILE * FIELD_TILE / ITEMS; round++) {
    int x = min(left + ITEM % FIELD_TILE, width - 1), y = min(top + (round * ITEMS + ITEM) / FIELD_TILE, height - 1);
    intensities[round] = planes[source + y * pitch + x];
  }
  BARRIER();

  if (ITEM < RUNS(GRADIENT_SIDE) * GRADIENT_SIDE) {
    int column = ITEM % GRADIENT_SIDE, row = FIRST_ROW(GRADIENT_SIDE);
    float near[3 * (RUN(GRADIENT_SIDE) + 2)];
    UNROLL for (int i = 0; i < 3 * (RUN(GRADIENT_SIDE) + 2); i++)
      near[i] = planes[rows[min(row + i / 3 * SPACING, SMOOTH_SIDE - 1)] + columns[column + i % 3 * SPACING]];
    UNROLL for (int i = 0; i < RUN(GRADIENT_SIDE); i++) {
      int at = (row + i * SPACING) * GRADIENT_SIDE + column;
      if (row + i * SPACING < GRADIENT_SIDE)
        dx[at] = ALONG_X(near + 3 * i + 4, 1, 3), dy[at] = ALONG_Y(near + 3 * i + 4, 1, 3);
    }
  }
  BARRIER();

  if (ITEM < RUNS(RESPONSE_SIDE) * RESPONSE_SIDE) {
    int column = ITEM % RESPONSE_SIDE, row = FIRST_ROW(RESPONSE_SIDE);
    float near_x[3 * (RUN(RESPONSE_SIDE) + 2)], near_y[3 * (RUN(RESPONSE_SIDE) + 2)];
    UNROLL for (int i = 0; i < 3 * (RUN(RESPONSE_SIDE) + 2); i++) {
      int at = min(row + i / 3 * SPACING, GRADIENT_SIDE - 1) * GRADIENT_SIDE + column + i % 3 * SPACING;
      near_x[i] = dx[at], near_y[i] = dy[at];
    }
    UNROLL for (int i = 0; i < RUN(RESPONSE_SIDE); i++) {
      float xx = ALONG_X(near_x + 3 * i + 4, 1, 3), xy = ALONG_Y(near_x + 3 * i + 4, 1, 3);
      float response = (xx * ALONG_Y(near_y + 3 * i + 4, 1, 3) - xy * xy) * RESPONSE_GAIN;
      if (row + i * SPACING < RESPONSE_SIDE) responses[(row + i * SPACING) * RESPONSE_SIDE + column] = response;
    }
  }
  BARRIER();

  UNROLL for (int round = 0; round < FIELD_TILE * FIELD_TILE / ITEMS; round++) {
    int u = ITEM % FIELD_TILE, v = (round * ITEMS + ITEM) / FIELD_TILE, x = left + u, y = top + v;
    if (x >= width || y >= height) continue;
    LOCAL const float *at = responses + ((v + 1) * RESPONSE_SIDE + u + 1);
    int gradient = (v + 1 + SPACING) * GRADIENT_SIDE + u + 1 + SPACING;
    part[start_in_part + y * pitch + x] = make_float4(intensities[round], dx[gradient], dy[gradient], *at);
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
