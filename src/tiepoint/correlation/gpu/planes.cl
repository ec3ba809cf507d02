// A work-item writes STRIP pixels of a column of the plane, margin included: each is the image's pixel or,
// if that is a lone spike, the mean of its neighbours. A strip reads ten rows of three for eight pixels.
KERNEL(ITEMS) fill_plane(GLOBAL const Pixel *RESTRICT pixels, int height, int width, float spike,
                         GLOBAL float *RESTRICT plane, int pitch) {
  int across = (width + 2 * MARGIN + ITEMS - 1) / ITEMS;
  int column = GROUP(0) % across * ITEMS + ITEM, top = GROUP(0) / across * STRIP;
  if (column >= width + 2 * MARGIN) return;
  int x = mirrored(column - MARGIN, width), left = mirrored(x - 1, width), right = mirrored(x + 1, width);
  float near[3 * (STRIP + 2)];
  Walk walk = walk_from(top - 1 - MARGIN, height);
  UNROLL for (int row = 0; row < STRIP + 2; row++) {
    GLOBAL const Pixel *line = pixels + next_index(&walk) * width;
    near[3 * row] = line[left], near[3 * row + 1] = line[x], near[3 * row + 2] = line[right];
  }
  UNROLL for (int row = 0; row < STRIP; row++) {
    float own = near[3 * row + 4], low = INFINITE, high = -INFINITE, total = 0.0f;
    UNROLL for (int i = 0; i < 9; i++) {
      float neighbour = near[3 * row + i];
      if (i != 4) low = fmin(low, neighbour), high = fmax(high, neighbour), total += neighbour;
    }
    if (top + row < height + 2 * MARGIN)
      plane[(top + row) * pitch + column] = fmax(own - high, low - own) > spike * (high - low) ? total * 0.125f : own;
  }
}

// A work-item takes the background from one pixel of a plane. A row of work-groups lies along each of its rows.
KERNEL(ITEMS) subtract_background(GLOBAL float *RESTRICT plane, GLOBAL const float *RESTRICT background, int width,
                                  int pitch) {
  int across = (width + ITEMS - 1) / ITEMS, column = GROUP(0) % across * ITEMS + ITEM;
  int at = GROUP(0) / across * pitch + column;
  if (column < width) plane[at] -= background[at];
}
