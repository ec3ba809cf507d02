// The translation's part of the RANSAC kernels.

// The matrix through one match, and how many there are.
DEVICE int solve(const float4 *sample, float *matrices) {
  float4 p = sample[0];
  float matrix[9] = {1.0f, 0.0f, p.z - p.x, 0.0f, 1.0f, p.w - p.y, 0.0f, 0.0f, 1.0f};
  UNROLL for (int i = 0; i < 9; i++) matrices[i] = matrix[i];
  return 1;
}

DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  float4 p = about_anchor(matrix, anchor, match);
  float both[6] = {1.0f, 0.0f, p.z,
                   0.0f, 1.0f, p.w};
  UNROLL for (int i = 0; i < 6; i++) rows[i] = both[i];
}

DEVICE void take_step(float *matrix, float4 anchor, const float *step) {
  matrix[2] += step[0];
  matrix[5] += step[1];
}
