// The homography's part of the RANSAC kernels.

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

DEVICE void linearise(const float *matrix, float4 anchor, float4 match, float *rows) {
  float4 p = about_anchor(matrix, anchor, match);
  float both[18] = {p.x,  p.y,  1.0f, 0.0f, 0.0f, 0.0f, -p.x * p.x, -p.x * p.y, p.z,
                    0.0f, 0.0f, 0.0f, p.x,  p.y,  1.0f, -p.x * p.y, -p.y * p.y, p.w};
  UNROLL for (int i = 0; i < 18; i++) rows[i] = both[i];
}

DEVICE void take_step(float *matrix, float4 anchor, const float *step) { follow_by(matrix, anchor, step); }
