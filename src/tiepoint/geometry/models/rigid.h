// The rigid transform's part of the RANSAC kernels. c and s are the cosine and sine of its turn.

// The matrix that best fits two matches, and how many there are: 0 if they share a point.
DEVICE int solve(const float4 *sample, float *matrices) {
  float4 p = sample[0], q = sample[1], u = make_float4(q.x - p.x, q.y - p.y, q.z - p.z, q.w - p.w);
  float4 m = make_float4(p.x + u.x * 0.5f, p.y + u.y * 0.5f, p.z + u.z * 0.5f, p.w + u.w * 0.5f);
  float along = u.x * u.z + u.y * u.w, across = u.x * u.w - u.y * u.z;
  float length = sqrt(along * along + across * across), c = along / length, s = across / length;
  float matrix[9] = {c, -s, m.z - (c * m.x - s * m.y), s, c, m.w - (s * m.x + c * m.y), 0.0f, 0.0f, 1.0f};
  UNROLL for (int i = 0; i < 9; i++) matrices[i] = matrix[i];
  return length > 0.0f;
}

DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  float4 p = about_anchor(matrix, anchor, match);
  float both[8] = {-p.y, 1.0f, 0.0f, p.z,
                   p.x,  0.0f, 1.0f, p.w};
  UNROLL for (int i = 0; i < 8; i++) rows[i] = both[i];
}

// The step is taken as twice the tangent of half a turn, whose sine and cosine are rational and keep lengths.
DEVICE void take_step(float *matrix, float4 anchor, const float *step) {
  float s = step[0] / (1.0f + step[0] * step[0] * 0.25f), less = s * step[0] * -0.5f;
  float small[8] = {less, -s, step[1], s, less, step[2], 0.0f, 0.0f};
  follow_by(matrix, anchor, small);
}
