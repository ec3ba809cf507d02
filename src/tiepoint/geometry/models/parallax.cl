// What _begin_planes of parallax.py does, to the bit, for searches that start.cl has begun.

#ifdef HAS_DOUBLE
// Whether a match's Sampson distance is within the threshold, as in epipolar_float64.py.
DEVICE bool is_inlier(const float *f, GLOBAL const float *match, int stride, double threshold) {
  double xa = match[0], ya = match[stride], xb = match[2 * stride], yb = match[3 * stride];
  double u = f[0] * xa + f[1] * ya + f[2], v = f[3] * xa + f[4] * ya + f[5], w = f[6] * xa + f[7] * ya + f[8];
  double s = f[0] * xb + f[3] * yb + f[6], t = f[1] * xb + f[4] * yb + f[7];
  return fabs(u * xb + v * yb + w) / sqrt(u * u + v * v + s * s + t * t) <= threshold;
}
#endif

// A work-group counts the inliers of a search, and then copies evenly spaced ones to the search for their
// plane. That is in the table's second half, and its matches are `shift` words further on.
KERNEL(ITEMS) begin_planes(GLOBAL float *inputs, int shift) {
  SHARED int counts[ITEMS];
  GLOBAL Search *plane = (GLOBAL Search *)inputs + GROUPS(0) + GROUP(0);
  if (ITEM < SEARCH_WORDS) ((GLOBAL int *)plane)[ITEM] = 0;
  GLOBAL_BARRIER();
#ifdef HAS_DOUBLE
  Search own = ((GLOBAL const Search *)inputs)[GROUP(0)];
  if (!own.score || own.sampled < own.drawn + LEAST_PARALLAX) return;
  GLOBAL const float *points = inputs + own.points_at;
  GLOBAL float *some = inputs + own.points_at + shift;
  double threshold = *(GLOBAL double *)(inputs + THRESHOLD_AT(own.points_at, own.stride));
  double width = PLANE_WIDTH * threshold;
  int inliers = 0;
  for (int i = ITEM; i < own.sampled; i += ITEMS)
    inliers += is_inlier(own.matrix, points + i, own.stride, threshold);
  inliers = group_sum_int(inliers, counts, ITEMS);
  if (inliers < own.drawn) return;

  int step = (inliers - 1) / PLANE_MATCHES + 1, count = (inliers - 1) / step + 1;
  int stride = (count + LANES - 1) / LANES * LANES;
  for (int first = 0, before = 0; first < own.sampled; first += ITEMS) {
    int i = first + ITEM, more;
    bool inlier = i < own.sampled && is_inlier(own.matrix, points + i, own.stride, threshold);
    int place = before + group_scan(inlier, counts, ITEMS, &more);
    if (inlier && place % step == 0)
      UNROLL for (int axis = 0; axis < 4; axis++)
        some[axis * stride + place / step] = points[axis * own.stride + i];
    before += more;
  }
  if (count + ITEM < stride)
    UNROLL for (int axis = 0; axis < 4; axis++) some[axis * stride + count + ITEM] = PADDING;
  if (ITEM == 0) {
    plane->points_at = own.points_at + shift, plane->stride = stride, plane->sampled = count;
    plane->drawn = PLANE_SAMPLE_SIZE, plane->seed = own.seed, plane->limit = (float)(width * width);
    plane->scores_at = own.scores_at, plane->samples = PLANE_SAMPLES;
  }
#endif
}
