// The twin of warps.py. A warp is WARP floats: each term's coefficient for u, and then for v.

#define HALF_X (WIDTH / 2)
#define HALF_Y (HEIGHT / 2)
#define WARP (2 * TERMS)
#define NOT_A_NUMBER as_float(0x7fc00000)

// A subset's centre, the number of its stencil, and its own number.
typedef struct {
  int x, y, stencil, number;
} Place;

typedef struct {
  float left, top, right, bottom;
} Box;

DEVICE void read_warp(GLOBAL const float *warps, int row, float *warp) {
  UNROLL for (int k = 0; k < WARP; k++) warp[k] = warps[(i64)row * WARP + k];
}

DEVICE void write_warp(const float *warp, GLOBAL float *warps, int row) {
  UNROLL for (int k = 0; k < WARP; k++) warps[(i64)row * WARP + k] = warp[k];
}

// Make it a polynomial about the place (x, y) from its own.
DEVICE void recentre(float *warp, float x, float y) {
  UNROLL for (int axis = 0; axis < 2; axis++) {
    warp[axis] += warp[2 + axis] * x + warp[4 + axis] * y;
#if TERMS > 3
    float xx = warp[6 + axis], xy = warp[8 + axis], yy = warp[10 + axis];
    warp[axis] += xx * x * x + xy * x * y + yy * y * y;
    warp[2 + axis] += 2.0f * xx * x + xy * y, warp[4 + axis] += 2.0f * yy * y + xy * x;
#endif
  }
}

// Put one motion before another, which starts where it ends. To first order.
DEVICE void chain(GLOBAL const float *first, float *second) {
  UNROLL for (int axis = 0; axis < 2; axis++) {
    float along = second[2 + axis], down = second[4 + axis];
    UNROLL for (int term = 0; term < 3; term++) {
      second[2 * term + axis] += first[2 * term + axis];
      if (term) second[2 * term + axis] += along * first[2 * term] + down * first[2 * term + 1];
    }
  }
}

// What a subset covers in the deformed image.
DEVICE Box footprint(const float *warp, Place place) {
  float x = place.x + warp[0], reach_x = HALF_X * fabs(warp[2] + 1.0f) + HALF_Y * fabs(warp[4]);
  float y = place.y + warp[1], reach_y = HALF_X * fabs(warp[3]) + HALF_Y * fabs(warp[5] + 1.0f);
  Box box = {x - reach_x, y - reach_y, x + reach_x, y + reach_y};
  return box;
}

// Whether a box leaves an image or enters its border.
DEVICE bool outside(Box box, int height, int width, int border) {
  float before = border - 0.5f, after = border + 0.5f;
  return box.left < before || box.top < before || box.right > width - after || box.bottom > height - after;
}

// Whether a subset, as it lies in the reference, does that.
DEVICE bool placed_outside(Place place, int height, int width, int border) {
  return min(place.x - HALF_X, place.y - HALF_Y) < border ||
         max(place.x + HALF_X - width, place.y + HALF_Y - height) >= -border;
}
