// The response of each pixel, and its peaks: the twin of cpu_response.py.
#ifndef __OPENCL_VERSION__
#define atomic_max atomicMax
#endif

// Responses are taken on the tile and one pixel around it, and need gradients BLOCK / 2 further out.
#define SIDE (TILE + 2)
#define PITCH (SIDE + BLOCK - 1)

DEVICE float sobel(GLOBAL const float *RESTRICT at, int along, int across) {
  float before = at[along - across] - at[-along - across], after = at[along + across] - at[across - along];
  return fma(at[along] - at[-along], 2.0f, before + after);
}

DEVICE float response_at(LOCAL const float2 *gradients) {
  float xx = 0.0f, xy = 0.0f, yy = 0.0f, scale = 1.0f / (128 * BLOCK * BLOCK);
  for (int column = 0; column < BLOCK; column++) {
    float down_xx = 0.0f, down_xy = 0.0f, down_yy = 0.0f;
    UNROLL for (int row = 0; row < BLOCK; row++) {
      float2 g = gradients[row * PITCH + column];
      down_xx = fma(g.x, g.x, down_xx), down_xy = fma(g.x, g.y, down_xy), down_yy = fma(g.y, g.y, down_yy);
    }
    xx += down_xx, xy += down_xy, yy += down_yy;
  }
  xx *= scale, yy *= scale, xy *= scale + scale;
  return fmax(xx + yy - sqrt(fma(xx - yy, xx - yy, xy * xy)), 0.0f);
}

// A work-group measures one tile, which with its rim is 32 x 32: a warp to a row. The image has at least 3 x 3
// pixels. What comes of the gradients that are clamped at its edges lies outside the border, and is never used.
// `responses` gets zero for all but the peaks.
KERNEL(ITEMS) measure_corners(GLOBAL const float *RESTRICT pixels, int height, int width, GLOBAL const u8 *mask,
                              int masked, int border, GLOBAL float *RESTRICT responses, GLOBAL Tally *tally) {
  SHARED float2 gradients[PITCH * PITCH];
  SHARED float tile[SIDE * SIDE], scratch[ITEMS];
  int across = (width + TILE - 1) / TILE, left = GROUP(0) % across * TILE - 1, top = GROUP(0) / across * TILE - 1;
  for (int i = ITEM; i < PITCH * PITCH; i += ITEMS) {
    int x = min(max(left - BLOCK / 2 + i % PITCH, 1), width - 2);
    int y = min(max(top - BLOCK / 2 + i / PITCH, 1), height - 2);
    gradients[i] = make_float2(sobel(pixels + y * width + x, 1, width), sobel(pixels + y * width + x, width, 1));
  }
  BARRIER();
  for (int i = ITEM; i < SIDE * SIDE; i += ITEMS) tile[i] = response_at(gradients + i / SIDE * PITCH + i % SIDE);
  BARRIER();
  float strongest = 0.0f;
  for (int i = ITEM; i < SIDE * SIDE; i += ITEMS) {
    int column = i % SIDE, row = i / SIDE, x = left + column, y = top + row;
    if (column < 1 || column > TILE || row < 1 || row > TILE || x >= width || y >= height) continue;
    float response = tile[i], earlier = fmax(tile[i - 1], LEAST_RESPONSE), later = tile[i + 1];
    UNROLL for (int side = -1; side <= 1; side++)
      earlier = fmax(earlier, tile[i - SIDE + side]), later = fmax(later, tile[i + SIDE + side]);
    bool peak = response > earlier && response >= later && min(x, y) >= border && x < width - border &&
                y < height - border && (!masked || mask[y * width + x]);
    responses[y * width + x] = peak ? response : 0.0f;
    if (peak && response <= MOST_RESPONSE) strongest = fmax(strongest, response);
  }
  strongest = group_max_float(strongest, scratch, ITEMS);
  if (ITEM == 0) atomic_max(&tally->strongest, as_int(strongest));
}

// A work-item looks at PIXELS_PER_ITEM pixels, a work-group apart, and appends those that are candidates.
KERNEL(ITEMS) find_candidates(GLOBAL const float *RESTRICT responses, int height, int width, float quality,
                              GLOBAL Tally *tally, GLOBAL u64 *keys, int capacity) {
  int first = GROUP(0) * ITEMS * PIXELS_PER_ITEM + ITEM;
  float least = as_float(tally->strongest) * quality, found[PIXELS_PER_ITEM];
  UNROLL for (int i = 0; i < PIXELS_PER_ITEM; i++)
    found[i] = responses[min(first + i * ITEMS, height * width - 1)];  // the last pixel is never a peak
  UNROLL for (int i = 0; i < PIXELS_PER_ITEM; i++) {
    int place = first + i * ITEMS, x = place % width;
    if (found[i] <= least || taken_row(tally, width, place / width)[x / 32] >> x % 32 & 1) continue;
    int slot = atomic_add(&tally->count, 1);
    if (slot < capacity) keys[slot] = candidate_key(found[i], place);
  }
}
