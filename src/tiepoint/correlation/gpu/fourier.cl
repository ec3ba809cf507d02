// `normxcorr` for a large template, in float32 alone. In every kernel a work-item makes one element of a plane,
// and neighbours make neighbours in a row. A spectrum's plane has `height` rows of `width` complex numbers.

DEVICE int own_element() { return GROUP(0) * ITEMS + ITEM; }

DEVICE float2 times(float2 a, float2 b) {
  return make_float2(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

// Real values, continued with zeros. A missing pixel is 0 too, and is noticed by the windows that have it.
KERNEL(ITEMS) fill_plane(GLOBAL const float *RESTRICT values, int rows, int columns, GLOBAL float2 *RESTRICT plane,
                         int height, int width) {
  int at = own_element(), x = at % width, y = at / width;
  if (y >= height) return;
  float value = x < columns && y < rows ? values[y * columns + x] : 0.0f;
  plane[at] = make_float2(fabs(value) < INFINITE ? value : 0.0f, 0.0f);
}

// One pass of Stockham's transform, along an axis whose `length` elements are `stride` apart. It joins `radix`
// transforms of `span` elements into one. `roots` are exp(-2 pi i k / length).
KERNEL(ITEMS) transform_pass(GLOBAL const float2 *RESTRICT source, GLOBAL float2 *RESTRICT target, int count,
                             GLOBAL const float2 *RESTRICT roots, int length, int stride, int span, int radix) {
  int at = own_element(), place = at / stride % length, whole = span * radix;
  if (at >= count) return;
  int first = place / whole * span + place % span, step = place % whole * (length / whole);
  source += at + (first - place) * stride;
  float2 sum = source[0];
  for (int part = 1, root = step; part < radix; part++, root = root + step - (root + step >= length) * length) {
    float2 term = times(source[part * (length / radix) * stride], roots[root]);
    sum = make_float2(sum.x + term.x, sum.y + term.y);
  }
  target[at] = sum;
}

// The conjugate of the correlation's spectrum, so that a forward transform inverts it.
KERNEL(ITEMS) multiply_spectra(GLOBAL float2 *RESTRICT image, GLOBAL const float2 *RESTRICT pattern, int count) {
  int at = own_element();
  if (at < count) image[at] = times(make_float2(image[at].x / count, -image[at].y / count), pattern[at]);
}

// The moments of each run of `columns` pixels, about the first of them.
KERNEL(ITEMS) measure_runs(GLOBAL const float *RESTRICT image, int columns, GLOBAL Moments *RESTRICT runs, int height,
                           int width) {
  int at = own_element();
  if (at >= height * width) return;
  image += at + at / width * (columns - 1);
  float first = image[0], plain = 0.0f, squared = 0.0f;
  for (int column = 0; column < columns; column++) {
    float value = image[column] - first;
    plain += value, squared = fma(value, value, squared);
  }
  runs[at] = of_row(plain, squared, columns);
}

// A window whose spread is `faint` would score the transforms' rounding, and sums its own product.
KERNEL(ITEMS) score_windows(GLOBAL const float *RESTRICT pattern, int rows, int columns,
                            GLOBAL const float *RESTRICT image, GLOBAL const Moments *RESTRICT runs,
                            GLOBAL const float2 *RESTRICT products, int products_width, float faint,
                            GLOBAL float *RESTRICT scores, int height, int width) {
  int at = own_element(), x = at % width, y = at / width, pitch = width + columns - 1;
  if (y >= height) return;
  image += y * pitch + x;
  float level = image[rows / 2 * pitch + columns / 2];
  Moments window = {0.0f, 0.0f};
  for (int row = 0; row < rows; row++)
    window = joined(window, row, runs[at + row * width], image[row * pitch] - level, columns);
  float product = products[y * products_width + x].x;
  if (window.spread > 0.0f && window.spread < faint) {
    product = 0.0f;
    for (int row = 0; row < rows; row++, image += pitch, pattern += columns) {
      float own = 0.0f;
      for (int column = 0; column < columns; column++) own = fma(image[column] - level, pattern[column], own);
      product += own;
    }
  }
  scores[at] = window_score(product, window.spread);
}
