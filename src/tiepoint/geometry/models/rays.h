// What the poses share. A pose takes X to R X + t. Its nine floats are the first two rows of R, and t.
// A match is a ray or a point in a, and a ray in b. A ray is as long as its camera has pixels to a radian
// there, so that errors come out in pixels through any lens.

typedef struct { Triple a, b; } Match;
typedef struct { Rows rotation; Triple shift; } Pose;

DEVICE Match match_at(GLOBAL const float *points, int stride, int i) {
  Match match = {triple(points[i], points[stride + i], points[2 * stride + i]),
                 triple(points[3 * stride + i], points[4 * stride + i], points[5 * stride + i])};
  return match;
}

DEVICE Pose pose_of(const float *m) {
  Triple x = triple(m[0], m[1], m[2]), y = triple(m[3], m[4], m[5]);
  Pose pose = {rows_of(x, y, across(x, y)), triple(m[6], m[7], m[8])};
  return pose;
}

DEVICE void put_pose(Rows r, Triple t, float *m) {
  float entries[9] = {r.x.x, r.x.y, r.x.z, r.y.x, r.y.y, r.y.z, t.x, t.y, t.z};
  UNROLL for (int i = 0; i < 9; i++) m[i] = entries[i];
}
