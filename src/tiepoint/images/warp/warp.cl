// A work-group fills a tile of the result, and a work-item one pixel of it. A tile is as wide as a warp, so
// that stores coalesce, and several rows high, so that its reads stay close together under any rotation.

// A neighbour without weight must not spread its NaN.
DEVICE float between(float first, float second, float fraction) {
  return fraction == 0.0f ? first : first + fraction * (second - first);
}

// h0 to h8 are the rows of the matrix that takes the result's pixels into the source.
#define DEFINE_WARP(name, type)                                                                    \
  KERNEL(TILE_WIDTH * TILE_HEIGHT) name(                                                           \
      GLOBAL const type *RESTRICT source, int height, int width, int channels,                     \
      float h0, float h1, float h2, float h3, float h4, float h5, float h6, float h7, float h8,    \
      float fill, float rounding, GLOBAL type *RESTRICT warped, int rows, int columns) {           \
    int tiles_across = (columns + TILE_WIDTH - 1) / TILE_WIDTH;                                    \
    int column = GROUP(0) % tiles_across * TILE_WIDTH + ITEM % TILE_WIDTH;                         \
    int row = GROUP(0) / tiles_across * TILE_HEIGHT + ITEM / TILE_WIDTH;                           \
    if (column >= columns || row >= rows) return;                                                  \
    GLOBAL type *pixel = warped + (row * columns + column) * channels;                             \
                                                                                                   \
    float w = h6 * (float)column + (h7 * (float)row + h8);                                         \
    float x = (h0 * (float)column + (h1 * (float)row + h2)) / w;                                   \
    float y = (h3 * (float)column + (h4 * (float)row + h5)) / w;                                   \
    float last_x = (float)(width - 1), last_y = (float)(height - 1);                               \
    if (!(x >= -0.5f && x < last_x + 0.5f && y >= -0.5f && y < last_y + 0.5f)) {                   \
      for (int channel = 0; channel < channels; channel++) pixel[channel] = (type)(fill + rounding); \
      return;                                                                                      \
    }                                                                                              \
                                                                                                   \
    x = fmin(fmax(x, 0.0f), last_x);                                                               \
    y = fmin(fmax(y, 0.0f), last_y);                                                               \
    float across = x - (float)(int)x, down = y - (float)(int)y;                                    \
    int right = across > 0.0f ? channels : 0, below = down > 0.0f ? width * channels : 0;          \
    GLOBAL const type *corner = source + ((int)y * width + (int)x) * channels;                     \
    for (int channel = 0; channel < channels; channel++, corner++) {                               \
      float upper = between((float)corner[0], (float)corner[right], across);                       \
      float lower = between((float)corner[below], (float)corner[below + right], across);           \
      pixel[channel] = (type)(between(upper, lower, down) + rounding);                             \
    }                                                                                              \
  }

DEFINE_WARP(warp_uint8, u8)
DEFINE_WARP(warp_uint16, u16)
DEFINE_WARP(warp_float32, float)
