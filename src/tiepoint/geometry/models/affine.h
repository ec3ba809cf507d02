// The affine transform's part of the RANSAC kernels.

// The matrix through three matches, and how many there are: 0 if their triangle is flat in a or in b.
DEVICE int solve(const float4 *sample, float *matrices) {
  float4 p = sample[0], q = sample[1], r = sample[2];
  float area_a = triangle(p.x, p.y, q.x, q.y, r.x, r.y), area_b = triangle(p.z, p.w, q.z, q.w, r.z, r.w);
  float ux = q.x - p.x, uy = q.y - p.y, vx = r.x - p.x, vy = r.y - p.y;
  UNROLL for (int i = 0; i < 2; i++) {
    float start = i ? p.w : p.z, u = (i ? q.w : q.z) - start, v = (i ? r.w : r.z) - start;
    float by_x = (u * vy - v * uy) / area_a, by_y = (v * ux - u * vx) / area_a;
    matrices[3 * i] = by_x, matrices[3 * i + 1] = by_y, matrices[3 * i + 2] = start - by_x * p.x - by_y * p.y;
  }
  matrices[6] = matrices[7] = 0.0f, matrices[8] = 1.0f;
  return area_a != 0.0f && area_b != 0.0f;
}

DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  float4 p = about_anchor(matrix, anchor, match);
  float both[14] = {p.x,  p.y,  1.0f, 0.0f, 0.0f, 0.0f, p.z,
                    0.0f, 0.0f, 0.0f, p.x,  p.y,  1.0f, p.w};
  UNROLL for (int i = 0; i < 14; i++) rows[i] = both[i];
}

DEVICE void take_step(float *matrix, float4 anchor, const float *step) {
  float small[8] = {step[0], step[1], step[2], step[3], step[4], step[5], 0.0f, 0.0f};
  follow_by(matrix, anchor, small);
}
