// The fundamental matrix's part of the RANSAC kernels. A match is (xa, ya, xb, yb); a matrix is nine floats
// by rows; a Triple is a homogeneous point or line.

// F a and F^T b.
DEVICE Triple line_in_b(const float *f, Triple a) {
  return triple(inner(triple(f[0], f[1], f[2]), a), inner(triple(f[3], f[4], f[5]), a),
                inner(triple(f[6], f[7], f[8]), a));
}
DEVICE Triple line_in_a(const float *f, Triple b) {
  return triple(inner(triple(f[0], f[3], f[6]), b), inner(triple(f[1], f[4], f[7]), b),
                inner(triple(f[2], f[5], f[8]), b));
}

// det(s F + t G).
DEVICE float determinant(float s, const float *f, float t, const float *g) {
  float sum[9];
  UNROLL for (int i = 0; i < 9; i++) sum[i] = s * f[i] + t * g[i];
  return inner(triple(sum[0], sum[1], sum[2]),
               across(triple(sum[3], sum[4], sum[5]), triple(sum[6], sum[7], sum[8])));
}

DEVICE void outer(Triple b, Triple a, float *f) {
  float products[9] = {b.x * a.x, b.x * a.y, b.x * a.z, b.y * a.x, b.y * a.y, b.y * a.z,
                       b.z * a.x, b.z * a.y, b.z * a.z};
  UNROLL for (int i = 0; i < 9; i++) f[i] = products[i];
}

// The sum is in the order of the CPU's halving tree.
DEVICE float dot_nine(const float *f, const float *g) {
  float p[9];
  UNROLL for (int i = 0; i < 9; i++) p[i] = f[i] * g[i];
  return (((p[0] + p[8]) + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
}

// Whether the sample lies on one side of both cameras: each point in b is then on the half of its epipolar
// line that the matrix gives it. Most samples with a wrong match fail, and need no score.
DEVICE bool is_oriented(const float *f, const float4 *sample) {
  Triple epipole = across(line_in_b(f, triple(sample[0].x, sample[0].y, 1.0f)),
                          line_in_b(f, triple(sample[1].x, sample[1].y, 1.0f)));
  int sides = 0;
  UNROLL for (int i = 0; i < 7; i++) {
    float4 p = sample[i];
    float side = inner(across(epipole, triple(p.z, p.w, 1.0f)), line_in_b(f, triple(p.x, p.y, 1.0f)));
    sides += (side > 0.0f) - (side < 0.0f);
  }
  return sides == 7 || sides == -7;
}

// The matrices through seven matches, and how many there are: 0 to 3. Gram-Schmidt, which needs no pivots,
// turns two more rows into a basis F, G of the equations' null space. Rank 2 is then a cubic in F + t G.
DEVICE int solve(const float4 *sample, float *matrices) {
  float rows[9][9], extra[18] = GENERIC, matrix[9];
  UNROLL for (int i = 0; i < 7; i++)
    outer(triple(sample[i].z, sample[i].w, 1.0f), triple(sample[i].x, sample[i].y, 1.0f), rows[i]);
  UNROLL for (int i = 0; i < 18; i++) rows[7 + i / 9][i % 9] = extra[i];
  UNROLL for (int i = 0; i < 9; i++) {
    float scale = 1.0f / sqrt(dot_nine(rows[i], rows[i]) + TINY);
    UNROLL for (int k = 0; k < 9; k++) rows[i][k] *= scale;
    UNROLL for (int j = i + 1; j < 9; j++) {
      float share = dot_nine(rows[i], rows[j]);
      UNROLL for (int k = 0; k < 9; k++) rows[j][k] = fma(rows[i][k], -share, rows[j][k]);
    }
  }

  // Unless the cubic changes sign between -1 and 1, it does once F and G are swapped.
  float f[9], g[9];
  bool swap = determinant(1.0f, rows[7], 1.0f, rows[8]) * determinant(1.0f, rows[7], -1.0f, rows[8]) > 0.0f;
  UNROLL for (int i = 0; i < 9; i++)
    f[i] = swap ? rows[8][i] : rows[7][i], g[i] = swap ? rows[7][i] : rows[8][i];
  float above = determinant(1.0f, f, 1.0f, g), below = determinant(1.0f, f, -1.0f, g);
  float c0 = determinant(1.0f, f, 0.0f, g), c3 = determinant(0.0f, f, 1.0f, g);
  float c1 = (above - below) * 0.5f - c3, c2 = (above + below) * 0.5f - c0;
  float root = root_of_cubic(c0, c1, c2, c3, above);
  // The other two roots, as ratios, since either may be infinite. They are NaN if they are not real.
  float linear = fma(c3, root, c2), fixed = fma(linear, root, c1);
  float gap = sqrt(linear * linear - 4.0f * c3 * fixed), q = -0.5f * (linear + (linear < 0.0f ? -gap : gap));
  float roots[6] = {1.0f, root, c3, q, q, fixed};

  int count = 0;
  UNROLL for (int i = 0; i < 6; i += 2) {
    float scale = 1.0f / sqrt(roots[i] * roots[i] + roots[i + 1] * roots[i + 1]);
    UNROLL for (int k = 0; k < 9; k++) matrix[k] = f[k] * (roots[i] * scale) + g[k] * (roots[i + 1] * scale);
    UNROLL for (int k = 0; k < 9; k++) matrices[9 * count + k] = matrix[k];
    count += is_oriented(matrix, sample);
  }
  return count;
}

// A match's two epipolar lines, b^T F a, and the squared length of that product's gradient.
typedef struct { Triple in_a, in_b; float product, gradient; } Lines;

DEVICE Lines lines_of(const float *f, float4 match) {
  Triple b = triple(match.z, match.w, 1.0f), in_a = line_in_a(f, b);
  Triple in_b = line_in_b(f, triple(match.x, match.y, 1.0f));
  Lines lines = {in_a, in_b, inner(in_b, b),
                 fma(in_a.x, in_a.x, fma(in_a.y, in_a.y, fma(in_b.x, in_b.x, in_b.y * in_b.y)))};
  return lines;
}

DEVICE float squared_error(const float *matrix, float4 match) {
  Lines lines = lines_of(matrix, match);
  return lines.product * lines.product / lines.gradient;
}

// Orthonormal axes for a and for b, the last of each being its epipole. A step adds to the matrix's entries
// in these axes, but for the first, which fixes the scale, and the last, which would raise the rank.
DEVICE void find_axes(const float *f, float4 anchor, Triple *a, Triple *b) {
  Lines lines = lines_of(f, anchor);
  a[0] = unit(lines.in_a);
  b[0] = unit(line_in_b(f, a[0]));
  b[2] = unit(across(b[0], lines.in_b));
  b[1] = across(b[2], b[0]);
  a[2] = unit(across(a[0], line_in_a(f, b[1])));
  a[1] = across(a[2], a[0]);
}

// The Sampson distance changes as b^T F a does at the nearest match that fits exactly.
DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  Triple axes_a[3], axes_b[3];
  find_axes(matrix, anchor, axes_a, axes_b);
  Lines lines = lines_of(matrix, match);
  float scale = 1.0f / sqrt(lines.gradient), error = lines.product * scale, shift = error * scale;
  Triple a = triple(match.x - shift * lines.in_a.x, match.y - shift * lines.in_a.y, 1.0f);
  Triple b = triple(match.z - shift * lines.in_b.x, match.w - shift * lines.in_b.y, 1.0f);
  UNROLL for (int i = 1; i < 8; i++) rows[i - 1] = inner(axes_b[i / 3], b) * scale * inner(axes_a[i % 3], a);
  rows[7] = -error;
}

// The determinant is linear in the last entry, which then restores rank 2 exactly.
DEVICE void take_step(float *matrix, float4 anchor, const float *step) {
  Triple axes_a[3], axes_b[3];
  float entry[9];
  find_axes(matrix, anchor, axes_a, axes_b);
  UNROLL for (int i = 1; i < 8; i++) {
    outer(axes_b[i / 3], axes_a[i % 3], entry);
    UNROLL for (int k = 0; k < 9; k++) matrix[k] = fma(entry[k], step[i - 1], matrix[k]);
  }
  outer(axes_b[2], axes_a[2], entry);
  float now = determinant(1.0f, matrix, 0.0f, entry), later = determinant(1.0f, matrix, 1.0f, entry);
  UNROLL for (int k = 0; k < 9; k++) matrix[k] = fma(entry[k], now / (now - later), matrix[k]);
}
