// A work-item scores one window against a template of mean 0 and norm 1. A tile is as wide as a warp, whose
// reads then coalesce, and its rows share most of theirs in the cache.
KERNEL(TILE_WIDTH * TILE_HEIGHT) correlate_windows(GLOBAL const float *RESTRICT pattern, int rows, int columns,
                                                   GLOBAL const float *RESTRICT image, GLOBAL float *RESTRICT scores,
                                                   int height, int width) {
  int across = (width + TILE_WIDTH - 1) / TILE_WIDTH, pitch = width + columns - 1;
  int x = GROUP(0) % across * TILE_WIDTH + ITEM % TILE_WIDTH, y = GROUP(0) / across * TILE_HEIGHT + ITEM / TILE_WIDTH;
  if (x >= width || y >= height) return;
  GLOBAL const float *line = image + (i64)y * pitch + x;
  float level = line[rows / 2 * (i64)pitch + columns / 2], products = 0.0f;
  Moments window = {0.0f, 0.0f};
  for (int row = 0; row < rows; row++, line += pitch, pattern += columns) {
    float first = line[0], product = 0.0f, plain = 0.0f, squared = 0.0f;
    _Pragma("unroll 4") for (int column = 0; column < columns; column++) {
      float value = line[column] - first;
      product = fma(line[column] - level, pattern[column], product);
      plain += value, squared = fma(value, value, squared);
    }
    products += product, window = joined(window, row, of_row(plain, squared, columns), first - level, columns);
  }
  scores[(i64)y * width + x] = window_score(products, window.spread);
}
