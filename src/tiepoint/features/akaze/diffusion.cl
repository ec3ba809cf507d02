// The stages that smooth an image: the twins of those in cpu_diffusion.py. A scratch plane is `planes`
// plus an offset.

// A work-group counts the gradients of the inner pixels of some rows in shared memory, a work-item those
// of every ITEMS-th column, and adds that to `counts` at the end.
KERNEL(ITEMS) count_gradients(GLOBAL const float *RESTRICT planes, int smooth, int pitch, int height, int width,
                              GLOBAL int *counts) {
  SHARED int own[CONTRAST_BINS];
  own[ITEM] = 0;
  BARRIER();
  for (int y = 1 + GROUP(0); y < height - 1; y += GROUPS(0))
    for (int x = 1 + ITEM; x < width - 1; x += ITEMS) {
      GLOBAL const float *at = planes + (smooth + y * pitch + x);
      float dx = ALONG_X(at, 1, pitch), dy = ALONG_Y(at, 1, pitch);
      int bin = (as_int(fma(dx, dx, dy * dy)) >> BIN_SHIFT) - FIRST_BIN;
      if (bin >= 0) atomic_add(&own[min(bin, CONTRAST_BINS - 1)], 1);
    }
  BARRIER();
  if (own[ITEM]) atomic_add(&counts[ITEM], own[ITEM]);
}

// One work-group, with a work-item for each bin, finds the percentile k of the gradients and writes 1 / k².
// The first bin has one extra, for blank images.
KERNEL(CONTRAST_BINS) pick_contrast(GLOBAL const int *counts, GLOBAL float *contrast) {
  SHARED int scratch[CONTRAST_BINS];
  int count = counts[ITEM] + (ITEM == 0), total;
  int before = group_scan(count, scratch, CONTRAST_BINS, &total);
  i64 rank = (i64)total * CONTRAST_PERCENTILE / 100 - before;
  if (rank < 0 || rank >= count) return;
  int bits = ((FIRST_BIN + ITEM) << BIN_SHIFT) + (int)((rank << BIN_SHIFT) / count);
  float k = sqrt(as_float(bits)) + CONTRAST_MARGIN;
  *contrast = 1.0f / (k * k);
}

// Pixel `index` of an axis of `length` that is halved, from pixels 2·index to 2·index + 2.
DEVICE float area_mean(float a, float b, float c, float index, int length) {
  float odd = length % 2, shorter = length / 2;
  return fma(c, (index + 1.0f) * odd, fma(a, shorter - index * odd, b * shorter)) / (float)length;
}

// Resizes by area; a work-item makes one pixel. An odd length is not cropped, so no side is favoured.
KERNEL(ITEMS) halve(GLOBAL float *planes, int source, int pitch, int height, int width, int target,
                    int target_pitch) {
  int index = GROUP(0) * ITEMS + ITEM, x = index % (width / 2), y = index / (width / 2);
  if (y >= height / 2) return;
  int top = 2 * y * pitch, third = mirrored(2 * y + 2, height) * pitch;
  float means[3];
  UNROLL for (int i = 0; i < 3; i++) {
    GLOBAL const float *column = planes + (source + mirrored(2 * x + i, width));
    means[i] = area_mean(column[top], column[top + pitch], column[third], y, height);
  }
  planes[target + y * target_pitch + x] = area_mean(means[0], means[1], means[2], x, width);
}

// g(|∇L|² / k²). The ratio is held where that keeps denormal numbers away.
DEVICE float conductivity(float ratio) {
  if (CONDUCTIVITY == G2) return 1.0f / (ratio + 1.0f);
  if (CONDUCTIVITY == G1) return power_of_two(fmin(ratio, 30.0f) * -LOG2_E);
  if (CONDUCTIVITY == WEICKERT) {
    float held = fmin(fmax(ratio, 0.1f), 1000.0f);
    return 1.0f - power_of_two(-WEICKERT_EXPONENT / ((held * held) * (held * held)));
  }
  return 1.0f / sqrt(ratio + 1.0f);
}

// A block is 4 x 4 pixels inside a ring of their neighbours.
#define BLOCK(row, column) (6 * (row) + (column) + 7)
#define BLOCKS_ACROSS (DIFFUSION_TILE / 4)

// The block at (x, y) of a mirrored plane, with its ring if `ring` is 1.
DEVICE void load_block(GLOBAL const float *plane, int pitch, int height, int width, int x, int y, int ring,
                       float block[36]) {
  if (x >= ring && x + 4 + ring <= width && y >= ring && y + 4 + ring <= height) {
    UNROLL for (int row = -ring; row < 4 + ring; row++) {
      GLOBAL const float *at = plane + ((y + row) * pitch + x);
      float4 four = *(GLOBAL const float4 *)at;
      block[BLOCK(row, 0)] = four.x, block[BLOCK(row, 1)] = four.y;
      block[BLOCK(row, 2)] = four.z, block[BLOCK(row, 3)] = four.w;
      if (ring) block[BLOCK(row, -1)] = at[-1], block[BLOCK(row, 4)] = at[4];
    }
    return;
  }
  int rows[6], columns[6];
  UNROLL for (int i = -ring; i < 4 + ring; i++)
    rows[i + 1] = mirrored(y + i, height) * pitch, columns[i + 1] = mirrored(x + i, width);
  UNROLL for (int row = -ring; row < 4 + ring; row++)
    UNROLL for (int column = -ring; column < 4 + ring; column++)
      block[BLOCK(row, column)] = plane[rows[row + 1] + columns[column + 1]];
}

DEVICE float4 side_of(const float block[36], int first, int step) {
  return make_float4(block[first], block[first + step], block[first + 2 * step], block[first + 3 * step]);
}

DEVICE void set_side(float block[36], int first, int step, float4 side) {
  block[first] = side.x, block[first + step] = side.y;
  block[first + 2 * step] = side.z, block[first + 3 * step] = side.w;
}

// Fills each block's ring from its neighbours. At the tile's edge it gets values from the other side.
DEVICE void exchange_sides(float block[36], LOCAL float4 *sides) {
  sides[ITEM] = side_of(block, BLOCK(0, 0), 1);
  sides[ITEMS + ITEM] = side_of(block, BLOCK(3, 0), 1);
  sides[2 * ITEMS + ITEM] = side_of(block, BLOCK(0, 0), 6);
  sides[3 * ITEMS + ITEM] = side_of(block, BLOCK(0, 3), 6);
  BARRIER();
  set_side(block, BLOCK(4, 0), 1, sides[(ITEM + BLOCKS_ACROSS) & (ITEMS - 1)]);
  set_side(block, BLOCK(-1, 0), 1, sides[ITEMS + ((ITEM - BLOCKS_ACROSS) & (ITEMS - 1))]);
  set_side(block, BLOCK(0, 4), 6, sides[2 * ITEMS + ((ITEM + 1) & (ITEMS - 1))]);
  set_side(block, BLOCK(0, -1), 6, sides[3 * ITEMS + ((ITEM - 1) & (ITEMS - 1))]);
  BARRIER();
}

// A work-group takes several steps on one tile. A work-item keeps a block and the conductances between its
// pixels in registers, so a step costs eight accesses to shared memory for sixteen pixels. Each step spoils
// one more pixel along the tile's edge, so tiles overlap by `halo`, a multiple of four; 64 x 64 pixels is
// the most that 256 work-items hold. The steps are symmetric, so a mirrored border stays one.
KERNEL(ITEMS) diffuse(GLOBAL float *planes, int source, int smooth, int target, int pitch, int height, int width,
                      GLOBAL const float *RESTRICT sizes, int first, int steps, int halo,
                      GLOBAL const float *RESTRICT contrast, float octave_gain) {
  SHARED float4 sides[4 * ITEMS];
  int inner = DIFFUSION_TILE - 2 * halo, across = (width + inner - 1) / inner;
  int u = ITEM % BLOCKS_ACROSS * 4 - halo, v = ITEM / BLOCKS_ACROSS * 4 - halo;
  int x = GROUP(0) % across * inner + u, y = GROUP(0) / across * inner + v;
  float image[36], smoothed[36], flow[36], gain = *contrast * octave_gain;
  load_block(planes + smooth, pitch, height, width, x, y, 1, smoothed);
  load_block(planes + source, pitch, height, width, x, y, 0, image);
  UNROLL for (int i = 0; i < 16; i++) {
    int at = BLOCK(i / 4, i % 4);
    float dx = ALONG_X(smoothed + at, 1, 6), dy = ALONG_Y(smoothed + at, 1, 6);
    flow[at] = conductivity(fma(dx, dx, dy * dy) * gain);
    image[at] += LIFT;
  }
  exchange_sides(flow, sides);

  for (int step = 0; step < steps; step++) {
    float size = sizes[first + step], rightwards[4][5], downwards[4][5];
    exchange_sides(image, sides);
    UNROLL for (int i = 0; i < 20; i++) {
      int left = BLOCK(i / 5, i % 5 - 1), above = BLOCK(i % 5 - 1, i / 5);
      rightwards[i / 5][i % 5] = (flow[left] + flow[left + 1]) * (image[left] - image[left + 1]);
      downwards[i / 5][i % 5] = (flow[above] + flow[above + 6]) * (image[above] - image[above + 6]);
    }
    UNROLL for (int i = 0; i < 16; i++) {
      int row = i / 4, column = i % 4;
      float sideways = rightwards[row][column + 1] - rightwards[row][column];
      float upright = downwards[column][row + 1] - downwards[column][row];
      image[BLOCK(row, column)] = fma(sideways + upright, -size, image[BLOCK(row, column)]);
    }
  }

  if (u < 0 || u >= inner || v < 0 || v >= inner || x >= width) return;
  UNROLL for (int row = 0; row < 4; row++)
    if (y + row < height)
      *(GLOBAL float4 *)(planes + (target + (y + row) * pitch + x)) = side_of(image, BLOCK(row, 0), 1);
}
