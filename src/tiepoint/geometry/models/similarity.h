// The similarity's part of the RANSAC kernels. c and s are its scale times the cosine and sine of its turn.

// The matrix through two matches, and how many there are: 0 if they share a point.
DEVICE int solve(const float4 *sample, float *matrices) {
  float4 p = sample[0], q = sample[1], u = make_float4(q.x - p.x, q.y - p.y, q.z - p.z, q.w - p.w);
  float span = u.x * u.x + u.y * u.y;
  float c = (u.x * u.z + u.y * u.w) / span, s = (u.x * u.w - u.y * u.z) / span;
  float matrix[9] = {c, -s, p.z - (c * p.x - s * p.y), s, c, p.w - (s * p.x + c * p.y), 0.0f, 0.0f, 1.0f};
  UNROLL for (int i = 0; i < 9; i++) matrices[i] = matrix[i];
  return c * c + s * s > 0.0f;
}

DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  float4 p = about_anchor(matrix, anchor, match);
  float both[10] = {p.x, -p.y, 1.0f, 0.0f, p.z,
                    p.y, p.x,  0.0f, 1.0f, p.w};
  UNROLL for (int i = 0; i < 10; i++) rows[i] = both[i];
}

DEVICE void take_step(float *matrix, float4 anchor, const float *step) {
  float small[8] = {step[0], -step[1], step[2], step[1], step[0], step[3], 0.0f, 0.0f};
  follow_by(matrix, anchor, small);
}
