// A match between two images is (xa, ya, xb, yb).
typedef float4 Match;

DEVICE Match match_at(GLOBAL const float *points, int stride, int i) {
  return make_float4(points[i], points[stride + i], points[2 * stride + i], points[3 * stride + i]);
}
