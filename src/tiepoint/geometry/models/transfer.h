// What the models that map points to points share.
// A match is (xa, ya, xb, yb); a matrix is nine floats by rows.

// Twice the signed area of a triangle, or 0 if it is flat.
DEVICE float triangle(float x0, float y0, float x1, float y1, float x2, float y2) {
  float ux = x1 - x0, uy = y1 - y0, vx = x2 - x0, vy = y2 - y0, wx = x2 - x1, wy = y2 - y1;
  float area = ux * vy - uy * vx;
  return fabs(area) > FLATNESS * (ux * ux + uy * uy + vx * vx + vy * vy + wx * wx + wy * wy) ? area : 0.0f;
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

// A step is a small transform of b, taken about the inlier `anchor`: however small and far off the patch of
// inliers is, the normal equations are then well conditioned. This is the mapped point less the anchor, and
// the two residuals.
DEVICE float4 about_anchor(const float *matrix, float4 anchor, float4 match) {
  float2 mapped = transfer(matrix, match);
  return make_float4(mapped.x - anchor.z, mapped.y - anchor.w, match.z - mapped.x, match.w - mapped.y);
}

// Follow a matrix by a small homography: the identity plus these first eight entries.
DEVICE void follow_by(float *matrix, float4 anchor, const float *step) {
  UNROLL for (int j = 0; j < 3; j++) {
    float w = matrix[6 + j], x = matrix[j] - anchor.z * w, y = matrix[3 + j] - anchor.w * w;
    float dw = step[6] * x + step[7] * y;
    matrix[j] += step[0] * x + step[1] * y + step[2] * w + anchor.z * dw;
    matrix[3 + j] += step[3] * x + step[4] * y + step[5] * w + anchor.w * dw;
    matrix[6 + j] += dw;
  }
}
