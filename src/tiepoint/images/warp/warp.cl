// A work-group fills a tile of the result, and a work-item one pixel of it. A tile is as wide as a warp, so
// that stores coalesce, and several rows high, so that its reads stay close together under any rotation.

// A neighbour without weight must not spread its NaN.
DEVICE float between(float first, float second, float fraction) {
  return fraction == 0.0f ? first : first + fraction * (second - first);
}

// h0 to h8 are the rows of the matrix that takes the result's pixels into the source.
#define WARP_ARGUMENTS(type)                                                                         \
  GLOBAL const type *RESTRICT source, int height, int width, int channels,                           \
  float h0, float h1, float h2, float h3, float h4, float h5, float h6, float h7, float h8,          \
  float fill, float rounding, GLOBAL type *RESTRICT warped, int rows, int columns

// Declares the work-item's `pixel` and its place `x`, `y` in the source, or fills it and returns.
#define FIND_PLACE(type)                                                                             \
  int tiles_across = (columns + TILE_WIDTH - 1) / TILE_WIDTH;                                        \
  int column = GROUP(0) % tiles_across * TILE_WIDTH + ITEM % TILE_WIDTH;                             \
  int row = GROUP(0) / tiles_across * TILE_HEIGHT + ITEM / TILE_WIDTH;                               \
  if (column >= columns || row >= rows) return;                                                      \
  GLOBAL type *pixel = warped + (row * columns + column) * channels;                                 \
                                                                                                     \
  float w = h6 * (float)column + (h7 * (float)row + h8);                                             \
  float x = (h0 * (float)column + (h1 * (float)row + h2)) / w;                                       \
  float y = (h3 * (float)column + (h4 * (float)row + h5)) / w;                                       \
  float last_x = (float)(width - 1), last_y = (float)(height - 1);                                   \
  if (!(x >= -0.5f && x < last_x + 0.5f && y >= -0.5f && y < last_y + 0.5f)) {                       \
    for (int channel = 0; channel < channels; channel++) pixel[channel] = (type)(fill + rounding);   \
    return;                                                                                          \
  }                                                                                                  \
  x = fmin(fmax(x, 0.0f), last_x);                                                                   \
  y = fmin(fmax(y, 0.0f), last_y);

#define DEFINE_WARP(name, type)                                                                      \
  KERNEL(TILE_WIDTH * TILE_HEIGHT) name(WARP_ARGUMENTS(type)) {                                      \
    FIND_PLACE(type)                                                                                 \
    float across = x - (float)(int)x, down = y - (float)(int)y;                                      \
    int right = across > 0.0f ? channels : 0, below = down > 0.0f ? width * channels : 0;            \
    GLOBAL const type *corner = source + ((int)y * width + (int)x) * channels;                       \
    for (int channel = 0; channel < channels; channel++, corner++) {                                 \
      float upper = between((float)corner[0], (float)corner[right], across);                         \
      float lower = between((float)corner[below], (float)corner[below + right], across);             \
      pixel[channel] = (type)(between(upper, lower, down) + rounding);                               \
    }                                                                                                \
  }

// Any separable filter, from its table: see weights.py.
#define DEFINE_FILTER(name, type)                                                                    \
  KERNEL(TILE_WIDTH * TILE_HEIGHT) name(                                                             \
      WARP_ARGUMENTS(type), GLOBAL const float *RESTRICT weights, int phases, int taps, float highest) { \
    FIND_PLACE(type)                                                                                 \
    GLOBAL const float *across = weights + (int)((x - (float)(int)x) * (float)phases + 0.5f) * taps; \
    GLOBAL const float *down = weights + (int)((y - (float)(int)y) * (float)phases + 0.5f) * taps;   \
    int left = (int)x + 1 - taps / 2, top = (int)y + 1 - taps / 2;                                   \
    for (int channel = 0; channel < channels; channel++) {                                           \
      float value = 0.0f;                                                                            \
      for (int j = 0; j < taps; j++) {                                                               \
        if (down[j] == 0.0f) continue;                                                               \
        GLOBAL const type *at = source + min(max(top + j, 0), height - 1) * width * channels + channel; \
        float line = 0.0f;                                                                           \
        for (int i = 0; i < taps; i++)                                                               \
          if (across[i] != 0.0f)                                                                     \
            line += across[i] * (float)at[min(max(left + i, 0), width - 1) * channels];              \
        value += down[j] * line;                                                                     \
      }                                                                                              \
      pixel[channel] = (type)(rounding != 0.0f ? fmin(fmax(value, 0.0f), highest) + rounding : value); \
    }                                                                                                \
  }

DEFINE_WARP(warp_uint8, u8)
DEFINE_WARP(warp_uint16, u16)
DEFINE_WARP(warp_float32, float)
DEFINE_FILTER(filter_uint8, u8)
DEFINE_FILTER(filter_uint16, u16)
DEFINE_FILTER(filter_float32, float)
