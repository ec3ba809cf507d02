// A work-group makes a tile ITEMS wide, and a work-item STRIP pixels of one column: enough to share the
// column's entry and keep loads in flight, and few enough that a small plane still fills the card.
KERNEL(ITEMS) resize(GLOBAL Pixel *pixels, int old, int old_pitch, int offset, int pitch, int height, int width,
                     GLOBAL const int *RESTRICT sources, GLOBAL const float *RESTRICT weights, int start) {
  int across = (width + ITEMS - 1) / ITEMS;
  int x = GROUP(0) % across * ITEMS + ITEM, top = GROUP(0) / across * STRIP;
  if (x >= width) return;
  int column = old + sources[start + x];
  float along = weights[start + x], blends[STRIP];
  UNROLL for (int i = 0; i < STRIP; i++) {
    int entry = start + width + min(top + i, height - 1);
    GLOBAL const Pixel *above = pixels + (column + sources[entry] * old_pitch), *below = above + old_pitch;
    float down = weights[entry], left = above[0], right = above[1];
    left = fma(below[0] - left, down, left), right = fma(below[1] - right, down, right);
    blends[i] = fma(right - left, along, left);
  }
  UNROLL for (int i = 0; i < STRIP; i++)
    if (top + i < height) pixels[offset + (top + i) * pitch + x] = floor(blends[i] + 0.5f);
}
