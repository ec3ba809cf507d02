// Finding and fitting the extrema of the difference of Gaussians: the twin of cpu_extrema.py.

typedef struct {
  float x, y, size, response;
} Fit;

// A pixel in the four Gaussian images whose differences are its own layer and the two beside it.
typedef struct {
  GLOBAL const float *images[4];
} Stack;

DEVICE Stack stack_at(ScaleSpace space, Plane plane, int layer, int x, int y) {
  Stack stack;
  UNROLL for (int i = 0; i < 4; i++)
    stack.images[i] = gaussian_image(space, plane, layer - 1 + i) + (y * (int)plane.pitch + x);
  return stack;
}

// The difference of Gaussians so many layers (-1, 0 or 1) and pixels away.
DEVICE float difference(Stack at, int layers, i64 pixels) {
  return at.images[layers + 2][pixels] - at.images[layers + 1][pixels];
}

// Along a step of `a` pixels, and along one of so many `layers` and `b` pixels.
DEVICE float mixed_derivative(Stack at, i64 a, int layers, i64 b) {
  float same = difference(at, layers, a + b) + difference(at, -layers, -a - b);
  float opposite = difference(at, -layers, a - b) + difference(at, layers, b - a);
  return 0.25f * (same - opposite);
}

// The position and size in the image, and the response, of the extremum at pixel `at`. The response is 0
// for one that is faint, on an edge, or far from its pixel.
DEVICE Fit fit_extremum(ScaleSpace space, Stack at, int pitch, int x, int y, int layer, int octave) {
  float centre = difference(at, 0, 0);
  float left = difference(at, 0, -1), right = difference(at, 0, 1);
  float up = difference(at, 0, -pitch), down = difference(at, 0, pitch);
  float finer = difference(at, -1, 0), coarser = difference(at, 1, 0);
  float gx = 0.5f * (right - left), gy = 0.5f * (down - up), gs = 0.5f * (coarser - finer);
  float twice = centre + centre;
  float xx = (left + right) - twice, yy = (up + down) - twice, ss = (finer + coarser) - twice;
  float xy = mixed_derivative(at, 1, 0, pitch);
  float xs = mixed_derivative(at, 1, 1, 0);
  float ys = mixed_derivative(at, pitch, 1, 0);

  // The Hessian's cofactors; the last is also the determinant of its spatial part.
  float cxx = yy * ss - ys * ys, cxy = xs * ys - xy * ss, cxs = xy * ys - xs * yy;
  float cyy = xx * ss - xs * xs, cys = xy * xs - xx * ys, css = xx * yy - xy * xy;
  float inverse = -1.0f / (xx * cxx + xy * cxy + xs * cxs);
  float dx = (cxx * gx + cxy * gy + cxs * gs) * inverse;
  float dy = (cxy * gx + cyy * gy + cys * gs) * inverse;
  float ds = (cxs * gx + cys * gy + css * gs) * inverse;
  float contrast = fabs(centre + 0.5f * (gx * dx + gy * dy + gs * ds));
  bool near = fabs(dx) <= MAX_OFFSET && fabs(dy) <= MAX_OFFSET && fabs(ds) <= MAX_OFFSET;
  bool kept = near && contrast >= space.least_contrast && (xx + yy) * (xx + yy) < space.most_edginess * css;

  float step = space.step * (float)(1 << octave);
  Fit fit;
  fit.x = ((float)x + dx) * step + space.origin;
  fit.y = ((float)y + dy) * step + space.origin;
  fit.size = 2.0f * space.sigma * step * power_of_two(((float)layer + ds) / (float)LAYERS);
  fit.response = kept ? contrast * (1.0f / 255.0f) * (BY_SCALE ? fit.size * fit.size : 1.0f) : 0.0f;
  return fit;
}

// Whether a pixel is an extremum. Of equal neighbours the first by layer, row and column is.
DEVICE bool beats_neighbours(Stack at, int pitch) {
  float centre = difference(at, 0, 0), sign = centre > 0.0f ? 1.0f : -1.0f, before = 0.0f, after = 0.0f;
  if (sign * difference(at, 1, 0) > fabs(centre)) return false;  // as it is for most, for a tenth of the loads
  UNROLL for (int i = 0; i < 27; i++) {
    int within_layer = (i / 3 % 3 - 1) * pitch + i % 3 - 1;
    float other = sign * difference(at, i / 9 - 1, within_layer);
    if (i < 13) before = fmax(before, other);
    if (i > 13) after = fmax(after, other);
  }
  return fabs(centre) > before && fabs(centre) >= after;
}

// Row by row, four pixels from x on with the pixel on either side.
DEVICE void load_block(GLOBAL const float *image, int pitch, int height, int x, int y,
                       float block[EXTREMA_ROWS + 2][6]) {
  UNROLL for (int row = 0; row < EXTREMA_ROWS + 2; row++) {
    GLOBAL const float *at = image + (min(max(y + row - 1, 0), height - 1) * pitch + x);
    float4 four = *(GLOBAL const float4 *)at;
    block[row][0] = at[-1], block[row][1] = four.x, block[row][2] = four.y;
    block[row][3] = four.z, block[row][4] = four.w, block[row][5] = at[4];
  }
}

// Differences are compared by their bits, of which recent cards take the greatest of three at once. As ints,
// positive floats keep their order and exceed the negative; as u32, negative ones go by size and exceed the rest.
typedef struct {
  int high;
  u32 low;
} Extremes;

DEVICE Extremes both(int bits) {
  Extremes extremes = {bits, (u32)bits};
  return extremes;
}

DEVICE Extremes of_three(Extremes a, Extremes b, Extremes c) {
  Extremes extremes = {max(max(a.high, b.high), c.high), max(max(a.low, b.low), c.low)};
  return extremes;
}

// The differences of two images at a block's own pixels.
DEVICE void load_centres(GLOBAL const float *finer, GLOBAL const float *coarser, int pitch, int height, int x, int y,
                         int centres[4 * EXTREMA_ROWS]) {
  UNROLL for (int row = 0; row < EXTREMA_ROWS; row++) {
    int at = min(y + row, height - 1) * pitch + x;
    float4 a = *(GLOBAL const float4 *)(finer + at), b = *(GLOBAL const float4 *)(coarser + at);
    centres[4 * row] = as_int(b.x - a.x), centres[4 * row + 1] = as_int(b.y - a.y);
    centres[4 * row + 2] = as_int(b.z - a.z), centres[4 * row + 3] = as_int(b.w - a.w);
  }
}

// Lists the pixels of a block that have a bit in `extreme`. `first` is the entry for its first pixel.
DEVICE void list_pixels(u32 extreme, int first, LOCAL u16 *listed, LOCAL int *count) {
  int slot = extreme ? atomic_add(count, popcount(extreme)) : 0;
  while (extreme) {
    int bit = 31 - clz(extreme);
    extreme ^= 1u << bit;
    listed[slot++] = first + bit / 4 * TILE_WIDTH + bit % 4;
  }
}

// A work-group searches every layer of one tile of one octave. First each work-item takes a block four
// pixels wide, for 16-byte loads, and lists those that nothing in their own layer beats, nor the pixel below. Those
// are few, so the group then shares them out for the full test and the fit, whose loads are scattered.
SHARING_KERNEL(EXTREMA_ITEMS, 7) find_extrema(SCALE_SPACE, int first_octave, GLOBAL const u8 *mask, int mask_width,
                                              GLOBAL u64 *keys, int capacity, GLOBAL int *features) {
  SHARED u16 listed[LAYERS * TILE_HEIGHT * TILE_WIDTH];
  SHARED int listed_count;
  ScaleSpace space = FROM_ARGUMENTS;
  int octave = first_octave, tile = GROUP(0), across;
  for (;; octave++) {
    across = ((int)octaves[octave].width + TILE_WIDTH - 1) / TILE_WIDTH;
    int tiles = across * (((int)octaves[octave].height + TILE_HEIGHT - 1) / TILE_HEIGHT);
    if (tile < tiles) break;
    tile -= tiles;
  }
  Plane plane = octaves[octave];
  int pitch = plane.pitch, height = plane.height, width = plane.width;
  int left = tile % across * TILE_WIDTH, top = tile / across * TILE_HEIGHT;
  if (ITEM == 0) listed_count = 0;
  BARRIER();

  int column = ITEM % 32 * 4, row = ITEM / 32 * EXTREMA_ROWS;
  if (left + column < width && top + row < height) {
    float finer[EXTREMA_ROWS + 2][6], coarser[EXTREMA_ROWS + 2][6], faint = 0.5f * least_contrast;
    int x = left + column, y = top + row, first = row * TILE_WIDTH + column, below[4 * EXTREMA_ROWS];
    Extremes least = {as_int(faint) + 1, (as_uint(faint) | 1u << 31) + 1};
    load_centres(gaussian_image(space, plane, 0), gaussian_image(space, plane, 1), pitch, height, x, y, below);
    load_block(gaussian_image(space, plane, 1), pitch, height, x, y, finer);
    UNROLL for (int layer = 1; layer <= LAYERS; layer++) {
      load_block(gaussian_image(space, plane, layer + 1), pitch, height, x, y, coarser);
      u32 extreme = 0;
      UNROLL for (int i = 0; i < EXTREMA_ROWS; i++) {
        Extremes columns[6];
        UNROLL for (int j = 0; j < 6; j++)
          columns[j] = of_three(both(as_int(coarser[i][j] - finer[i][j])),
                                both(as_int(coarser[i + 1][j] - finer[i + 1][j])),
                                both(as_int(coarser[i + 2][j] - finer[i + 2][j])));
        UNROLL for (int j = 0; j < 4; j++) {
          int centre = as_int(coarser[i + 1][j + 1] - finer[i + 1][j + 1]);
          Extremes all = of_three(of_three(columns[j], columns[j + 1], columns[j + 2]), both(below[4 * i + j]), least);
          if (centre == all.high || (u32)centre == all.low) extreme |= 1u << (4 * i + j);
          below[4 * i + j] = centre;
        }
      }
      list_pixels(extreme, first + (layer - 1) * TILE_HEIGHT * TILE_WIDTH, listed, &listed_count);
      UNROLL for (int i = 0; i < 6 * (EXTREMA_ROWS + 2); i++) finer[i / 6][i % 6] = coarser[i / 6][i % 6];
    }
  }
  BARRIER();

  for (int i = ITEM; i < listed_count; i += EXTREMA_ITEMS) {
    int x = left + listed[i] % TILE_WIDTH, y = top + listed[i] / TILE_WIDTH % TILE_HEIGHT;
    int layer = 1 + listed[i] / (TILE_WIDTH * TILE_HEIGHT);
    if (x < BORDER || x >= width - BORDER || y < BORDER || y >= height - BORDER) continue;
    Stack at = stack_at(space, plane, layer, x, y);
    if (!beats_neighbours(at, pitch)) continue;
    Fit fit = fit_extremum(space, at, pitch, x, y, layer, octave);
    if (!(fit.response > 0.0f)) continue;
    if (mask_width && !mask[(int)rint(fit.y) * mask_width + (int)rint(fit.x)]) continue;
    int slot = atomic_add(feature_table(features, 0).candidates, 1);
    u32 place = LAYERS * (u32)plane.offset + (u32)((layer - 1) * height + y) * pitch + x;
    if (slot < capacity) keys[slot] = candidate_key(fit.response, place);
  }
}

// The fit of the extremum that a key names, and its level.
DEVICE Fit keypoint_of(ScaleSpace space, u64 key, int *level) {
  u32 place = (u32)key;
  int octave = plane_holding(space.octaves, space.octave_count, place / LAYERS);
  Plane plane = space.octaves[octave];
  place -= LAYERS * (u32)plane.offset;
  int pitch = plane.pitch, row = place / (u32)pitch, x = place % (u32)pitch;
  int layer = row / (int)plane.height + 1, y = row % (int)plane.height;
  *level = octave * LAYERS + layer - 1;
  return fit_extremum(space, stack_at(space, plane, layer, x, y), pitch, x, y, layer, octave);
}
