// The grid of samples from which orientations and descriptors are made: see cpu_patches.py.
//
// A work-group of PATCH_ITEMS, one warp, takes one point. What is worked out once for the point costs
// about as much as its samples, so a larger group would only repeat it.

#define SAMPLES (SIDE * SIDE)
#define SAMPLES_PER_ITEM (SAMPLES / PATCH_ITEMS)
// Gradient i lies between samples i, i + 1, i + SIDE and i + SIDE + 1. Those of the last row and column are
// never used, but they are computed.
#define SAMPLE_ROOM (SAMPLES + SIDE + 1)

// Any position folded into the image by mirrors, as a pixel that has a successor and the rest.
DEVICE int pixel_and_fraction(float position, int length, bool inside, float *fraction) {
  if (!inside) {
    float period = 2 * length - 2;
    position = fabs(position);
    position = fma(floor(position * (1.0f / period)), -period, position);
    position = fmin(fmax(fmin(position, period - position), 0.0f), (float)(length - 1));
  }
  float pixel = fmin(floor(position), (float)(length - 2));
  *fraction = position - pixel;
  return (int)pixel;
}

// Interpolates the Gaussian image nearest to a point's scale on a grid that turns with the point.
DEVICE void sample_grid(ScaleSpace space, float x, float y, float size, float angle, float spacing,
                        LOCAL float *samples) {
  float sigma = size > 0.0f ? 0.5f * size / space.step : space.sigma * space.layer_ratio;
  float scale = 1.0f / space.step, bound = space.sigma * space.layer_ratio * sqrt(space.layer_ratio);
  int octave = 0, layer = 1;
  for (float next = bound; sigma > next && (layer < LAYERS || octave + 1 < space.octave_count);) {
    layer++, next *= space.layer_ratio;
    if (layer > LAYERS) octave++, layer = 1, next = bound, sigma *= 0.5f, scale *= 0.5f;
  }
  Plane plane = space.octaves[octave];
  int pitch = plane.pitch, height = plane.height, width = plane.width;
  GLOBAL const float *image = gaussian_image(space, plane, layer);
  x = (x - space.origin) * scale, y = (y - space.origin) * scale;
  float2 turn = unit_vector(angle);
  float along_x = turn.x * (sigma * spacing), along_y = turn.y * (sigma * spacing);
  float reach = 0.5f * SIDE * (fabs(along_x) + fabs(along_y)) + 1.0f;
  bool inside = x > reach && y > reach && x < width - 1 - reach && y < height - 1 - reach;

  int offsets[SAMPLES_PER_ITEM];
  float right_shares[SAMPLES_PER_ITEM], lower_shares[SAMPLES_PER_ITEM];
  UNROLL for (int n = 0; n < SAMPLES_PER_ITEM; n++) {
    int i = n * PATCH_ITEMS + ITEM;
    float u = i % SIDE - 0.5f * (SIDE - 1), v = i / SIDE - 0.5f * (SIDE - 1);
    int left = pixel_and_fraction(fma(u, along_x, fma(v, -along_y, x)), width, inside, &right_shares[n]);
    int top = pixel_and_fraction(fma(u, along_y, fma(v, along_x, y)), height, inside, &lower_shares[n]);
    offsets[n] = top * pitch + left;
  }
  UNROLL for (int n = 0; n < SAMPLES_PER_ITEM; n++) {
    GLOBAL const float *at = image + offsets[n];
    float upper = fma(at[1] - at[0], right_shares[n], at[0]);
    float lower = fma(at[pitch + 1] - at[pitch], right_shares[n], at[pitch]);
    samples[n * PATCH_ITEMS + ITEM] = fma(lower - upper, lower_shares[n], upper);
  }
  if (ITEM <= SIDE) samples[SAMPLES + ITEM] = 0.0f;
  BARRIER();
}

// Returns the magnitude; `along` is along the grid's rows and `down` down its columns.
DEVICE float gradient_at(LOCAL const float *samples, int i, float *along, float *down) {
  float falling = samples[i + SIDE + 1] - samples[i], rising = samples[i + 1] - samples[i + SIDE];
  *along = falling + rising, *down = falling - rising;
  float square = fma(*along, *along, *down * *down);
  return square > LEAST_SQUARED_GRADIENT ? sqrt(square) : 0.0f;
}
