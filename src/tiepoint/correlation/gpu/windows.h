// A window's mean and variance, and its score. For float32 to do, each row is summed about its own first pixel,
// and joins the rows above it by the pairwise update of Chan, Golub and LeVeque (1979).

// `spread` is the sum of squares about the mean.
typedef struct {
  float mean, spread;
} Moments;

// Those of a row of `columns` values, from their sum and that of their squares.
DEVICE Moments of_row(float plain, float squared, int columns) {
  Moments row = {plain / columns, squared - plain * (plain / columns)};
  return row;
}

// Those of `rows` rows and one more, whose own mean was taken about `origin`.
DEVICE Moments joined(Moments above, int rows, Moments row, float origin, int columns) {
  float change = origin + row.mean - above.mean, share = 1.0f / (rows + 1);
  float added = row.spread + change * change * (columns * (rows * share));
  Moments all = {fma(change, share, above.mean), above.spread + added};
  return all;
}

// From the product with a unit template: 0 for a flat window, and NaN for one with a missing pixel.
DEVICE float window_score(float product, float spread) {
  float score = spread > 0.0f ? fmin(fmax(product / sqrt(spread), -1.0f), 1.0f) : 0.0f;
  return spread < INFINITE ? score : as_float(0x7fc00000);
}
