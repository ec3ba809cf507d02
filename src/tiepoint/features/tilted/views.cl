// Simulating a view and pooling its features: the twins of the kernels in cpu.py.

// Where a column and a row of the grid at PIXELS or SAMPLES lie in the image.
DEVICE float2 placed(GLOBAL const float *grid, float column, float row) {
  return make_float2((grid[0] + row * grid[4]) + column * grid[2], (grid[1] + row * grid[5]) + column * grid[3]);
}

DEVICE float sampled(GLOBAL const float *image, int height, int width, float2 at) {
  float x = fmin(fmax(at.x, 0.0f), (float)(width - 1)), y = fmin(fmax(at.y, 0.0f), (float)(height - 1));
  float across = x - (float)(int)x, down = y - (float)(int)y;
  int top = (int)y * width + (int)x, right = across > 0.0f, bottom = down > 0.0f ? top + width : top;
  float upper = image[top] + across * (image[top + right] - image[top]);
  float lower = image[bottom] + across * (image[bottom + right] - image[bottom]);
  return upper + down * (lower - upper);
}

// A work-item makes one pixel of the view. A work-group makes a square of them, so that its reads stay close
// together in any direction. The filters of a row's pixels overlap, so the row's items share the sampling of
// their line, a STRETCH of it at a time.
KERNEL(TILE * TILE) simulate_view(
    GLOBAL const float *RESTRICT image, GLOBAL const u8 *RESTRICT mask, int masked, int height, int width,
    GLOBAL const float *RESTRICT numbers, int along, int across, GLOBAL const float *RESTRICT taps, int radius,
    GLOBAL float *RESTRICT view, GLOBAL u8 *RESTRICT view_mask, int rows, int columns) {
  SHARED float lines[TILE][STRETCH + 1];
  int tiles_across = (columns + TILE - 1) / TILE, left = GROUP(0) % tiles_across * TILE;
  int column = left + ITEM % TILE, row = GROUP(0) / tiles_across * TILE + ITEM / TILE;
  int own = column * along - radius, stop = (min(left + TILE, columns) - 1) * along + radius + 1;

  float total = 0.0f;
  for (int first = left * along - radius; first < stop; first += STRETCH) {
    int end = min(first + STRETCH, stop);
    for (int index = first + ITEM % TILE; index < end; index += TILE) {
      float sum = 0.0f;
      for (int strand = row * across; strand < (row + 1) * across; strand++)
        sum += sampled(image, height, width, placed(numbers + SAMPLES, (float)index, (float)strand));
      lines[ITEM / TILE][index - first] = sum;
    }
    BARRIER();
    for (int index = max(first, own); index < min(end, own + 2 * radius + 1); index++)
      total = fma(lines[ITEM / TILE][index - first], taps[index - own], total);
    BARRIER();
  }
  if (column >= columns || row >= rows) return;
  view[row * columns + column] = rint(total * (float)STEPS) * (1.0f / STEPS);

  float2 at = placed(numbers + PIXELS, (float)column, (float)row);
  float margin = numbers[MARGIN];
  int usable = margin < at.x && at.x < (float)(width - 1) - margin && margin < at.y && at.y < (float)(height - 1) - margin;
  if (usable && masked) usable = mask[(int)rint(at.y) * width + (int)rint(at.x)] != 0;
  view_mask[row * columns + column] = usable;
}

// A row of work-items appends one feature of a view to the pool. ends[number] is how many it has after this view.
// The pool counts the most candidates of any view, so that all are given more room if one lacked it.
KERNEL(TILE * TILE) pool_view(
    GLOBAL int *view_buffer, int view_rows, GLOBAL const float *RESTRICT numbers, int number, GLOBAL int *ends,
    GLOBAL int *pool_buffer, int pool_rows, int descriptor_size) {
  FeatureTable view = feature_table(view_buffer, view_rows), pool = feature_table(pool_buffer, pool_rows);
  int row = GROUP(0) * TILE + ITEM / TILE, start = number ? ends[number - 1] : 0, to = start + row;
  if (GROUP(0) == 0 && ITEM == 0) {
    *pool.count = ends[number] = start + *view.count;
    *pool.candidates = max(*pool.candidates, *view.candidates);
  }
  if (row >= min(*view.count, view_rows) || to >= pool_rows) return;
  for (int i = ITEM % TILE; i < descriptor_size; i += TILE)
    pool.descriptors[(i64)to * descriptor_size + i] = view.descriptors[(i64)row * descriptor_size + i];
  if (ITEM % TILE) return;

  GLOBAL const float *grid = numbers + PIXELS;
  float2 xy = view.xy[row], unit = unit_vector(view.angle[row]);
  float degrees = 360.0f * direction_of(unit.x * grid[2] + unit.y * grid[4], unit.x * grid[3] + unit.y * grid[5]);
  pool.xy[to] = placed(grid, xy.x, xy.y);
  pool.size[to] = view.size[row] * numbers[SIZE];
  pool.angle[to] = degrees < 360.0f ? degrees : 0.0f;
  pool.response[to] = view.response[row];
  pool.level[to] = view.level[row];
}
