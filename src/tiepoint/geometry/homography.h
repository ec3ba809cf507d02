// The homography's part of the RANSAC kernels. A match is (xa, ya, xb, yb); a matrix is nine floats by rows.

// Twice the signed area of a triangle, or 0 if it is flat.
DEVICE float triangle(float x0, float y0, float x1, float y1, float x2, float y2) {
  float ux = x1 - x0, uy = y1 - y0, vx = x2 - x0, vy = y2 - y0, wx = x2 - x1, wy = y2 - y1;
  float area = ux * vy - uy * vx;
  return fabs(area) > FLATNESS * (ux * ux + uy * uy + vx * vx + vy * vy + wx * wx + wy * wy) ? area : 0.0f;
}

// The matrix through four matches, and how many there are: 0 or 1. It is the sum, over the first three,
// of the point in b times the line through the other two in a, weighted to send the fourth to its partner.
// A view of a plane keeps the turn of all four triangles, or mirrors them all.
DEVICE int solve(const float4 *sample, float *matrices) {
  float4 p = sample[0], q = sample[1], r = sample[2], last = sample[3];
  float whole_a = triangle(p.x, p.y, q.x, q.y, r.x, r.y), whole_b = triangle(p.z, p.w, q.z, q.w, r.z, r.w);
  UNROLL for (int i = 0; i < 9; i++) matrices[i] = 0.0f;
  UNROLL for (int i = 0; i < 3; i++) {
    p = sample[i], q = sample[(i + 1) % 3], r = sample[(i + 2) % 3];
    float part_a = triangle(q.x, q.y, r.x, r.y, last.x, last.y);
    float part_b = triangle(q.z, q.w, r.z, r.w, last.z, last.w);
    if (!((part_a * whole_a) * (part_b * whole_b) > 0.0f)) return 0;
    float weight = part_b / (part_a * whole_b);
    float line[3] = {weight * (q.y - r.y), weight * (r.x - q.x), 0.0f};
    line[2] = -(line[0] * q.x + line[1] * q.y);
    UNROLL for (int j = 0; j < 3; j++) {
      matrices[j] += p.z * line[j];
      matrices[3 + j] += p.w * line[j];
      matrices[6 + j] += line[j];
    }
  }
  return 1;
}

DEVICE float2 transfer(const float *h, float4 match) {
  float scale = 1.0f / fma(h[6], match.x, fma(h[7], match.y, h[8]));
  return make_float2(fma(h[0], match.x, fma(h[1], match.y, h[2])) * scale,
                     fma(h[3], match.x, fma(h[4], match.y, h[5])) * scale);
}

DEVICE float squared_error(const float *matrix, float4 match) {
  float2 mapped = transfer(matrix, match);
  float dx = match.z - mapped.x, dy = match.w - mapped.y;
  return fma(dx, dx, dy * dy);
}

// A step is a small homography of b, taken about the inlier `anchor`: however small and far off the patch
// of inliers is, the normal equations are then well conditioned.
DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  float2 mapped = transfer(matrix, match);
  float x = mapped.x - anchor.z, y = mapped.y - anchor.w;
  float both[18] = {x,    y,    1.0f, 0.0f, 0.0f, 0.0f, -x * x, -x * y, match.z - mapped.x,
                    0.0f, 0.0f, 0.0f, x,    y,    1.0f, -x * y, -y * y, match.w - mapped.y};
  UNROLL for (int i = 0; i < 18; i++) rows[i] = both[i];
}

DEVICE void take_step(float *matrix, float4 anchor, const float *step) {
  UNROLL for (int j = 0; j < 3; j++) {
    float w = matrix[6 + j], x = matrix[j] - anchor.z * w, y = matrix[3 + j] - anchor.w * w;
    float dw = step[6] * x + step[7] * y;
    matrix[j] += step[0] * x + step[1] * y + step[2] * w + anchor.z * dw;
    matrix[3 + j] += step[3] * x + step[4] * y + step[5] * w + anchor.w * dw;
    matrix[6 + j] += dw;
  }
}
