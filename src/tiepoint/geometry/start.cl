// The host's part of a search, for matches that are on the device: what sets.py and search.py do, to the bit.
// That takes double precision. A device without it starts no search, and leaves them all to the host.

#define PARTS (ITEMS / MATCHES_PER_GROUP)

// An int that is in the order of the floats. Even a NaN has a place, so ranks are always a permutation.
DEVICE int key_of(float value) {
  int magnitude = as_int(value) & 0x7fffffff;
  return as_int(value) < 0 ? -magnitude : magnitude;
}

#if ON_RAYS
// A pinhole is the bits of five doubles, as `pinhole_terms` gives them.
#define PINHOLE(c) i64 c##_along_x, i64 c##_along_y, i64 c##_skew, i64 c##_x, i64 c##_y
#define CAMERAS , PINHOLE(a), PINHOLE(b)
#define TERM(name) as_double(axis < 3 ? a_##name : b_##name)
#define AXES 6
#else
#define CAMERAS
#define AXES 4
#endif

// The grid's second axis is the set. A work-group finds its set's normalisation, with a work-item for each
// value that is looked at, and then places MATCHES_PER_GROUP matches. A match's place is the count of those
// before it, which PARTS work-items share: that is quadratic, as the matching was, but takes one launch.
// `direction` is 1 if low ranks go first, -1 if high ones do, and 0 without ranks. Offsets count words.
KERNEL(ITEMS) lay_out(GLOBAL const float *matches, int ends_at, int a_at, int b_at, int ranks_at, int direction,
                      GLOBAL float *RESTRICT inputs, int points_at, int scores_at, int room,
                      int sample_size, int one_size, i64 threshold, u32 seed, int samples CAMERAS) {
  SHARED int shares[ITEMS];
  SHARED float low[4], high[4];
  GLOBAL const int *ends = (GLOBAL const int *)matches + ends_at;
  int set = GROUP(1), start = set ? ends[set - 1] : 0, count = ends[set] - start;
  GLOBAL Search *search = (GLOBAL Search *)inputs + set;
  if (GROUP(0) == 0 && ITEM < SEARCH_WORDS) ((GLOBAL int *)search)[ITEM] = 0;
  GLOBAL const float *a = matches + a_at + 2 * start, *b = matches + b_at + 2 * start;
  GLOBAL const float *ranks = matches + ranks_at + start;
#ifdef HAS_DOUBLE
  int stride = (count + LANES - 1) / LANES * LANES;
  if (count < sample_size || GROUP(0) * MATCHES_PER_GROUP >= stride) return;

  int step = (count + QUANTILE_SAMPLE - 1) / QUANTILE_SAMPLE, seen = (count + step - 1) / step;
  int axis = ITEM / QUANTILE_SAMPLE, own = ITEM % QUANTILE_SAMPLE, place = 0;
  float value = own < seen ? (axis < 2 ? a : b)[2 * own * step + axis % 2] : 0.0f;
  shares[ITEM] = key_of(value);
  BARRIER();
  for (int i = 0; i < seen; i++) place += shares[ITEM - own + i] - (i < own) < shares[ITEM];
  if (own < seen && place == seen / TRIMMED) low[axis] = value;
  if (own < seen && place == seen - 1 - seen / TRIMMED) high[axis] = value;
  BARRIER();

  int match = GROUP(0) * MATCHES_PER_GROUP + ITEM % MATCHES_PER_GROUP, before = 0;
  if (direction && match < count) {
    int key = direction * key_of(ranks[match]);
#pragma unroll 4
    for (int i = ITEM / MATCHES_PER_GROUP; i < count; i += PARTS)
      before += direction * key_of(ranks[i]) - (i < match) < key;
  }
  shares[ITEM] = before;
  GLOBAL_BARRIER();

  double size_a = fmax((double)high[0] - low[0], (double)high[1] - low[1]);
  double size_b = fmax((double)high[2] - low[2], (double)high[3] - low[3]);
  if (!(size_a > 0 && size_b > 0)) return;  // the host looks at all the points
  if (one_size) size_a = size_b = fmax(size_a, size_b);
  points_at += AXES * (start + set * SPARE_MATCHES);
  axis = ITEM / MATCHES_PER_GROUP;
  if (axis < AXES && match < stride) {
    place = direction && match < count ? 0 : match;
    for (int i = ITEM % MATCHES_PER_GROUP; i < ITEMS; i += MATCHES_PER_GROUP) place += shares[i];
#if ON_RAYS
    value = PADDING;
    if (match < count) {  // as pose/rays.py does
      GLOBAL const float *xy = (axis < 3 ? a : b) + 2 * match;
      double down = xy[1] - TERM(y), y = down * TERM(along_y);
      double x = (xy[0] - TERM(x)) * TERM(along_x) + down * TERM(skew);
      double length = sqrt(sqrt(fma(x, x, fma(y, y, (double)1))) / (TERM(along_x) * TERM(along_y)));
      value = (float)(axis % 3 == 0 ? x * length : axis % 3 == 1 ? y * length : length);
    }
#else
    double centre = ((double)low[axis] + high[axis]) / 2, scale = 1 / (axis < 2 ? size_a : size_b);
    value = match < count ? (float)(((axis < 2 ? a : b)[2 * match + axis % 2] - centre) * scale) : PADDING;
#endif
    inputs[points_at + axis * stride + place] = value;
  }
  if (GROUP(0) == 0 && ITEM == 0) {
    double reach = fmax(as_double(threshold) / size_b, 1 / (double)RESOLVED_STEPS);
    reach = fmin(reach, (double)LARGEST_THRESHOLD);
    if (ON_RAYS) reach *= size_b;  // rays are in pixels
    else *(GLOBAL double *)(inputs + THRESHOLD_AT(points_at, stride)) = reach;
    search->points_at = points_at, search->stride = stride, search->sampled = count;
    search->drawn = sample_size, search->ordered = direction != 0, search->seed = seed;
    search->limit = (float)(reach * reach);
    search->scores_at = scores_at + set * room, search->samples = samples;
  }
#endif
}

DEVICE i64 merit(int score, int narrow) { return (i64)score * (narrow ? NARROW_MERIT : WIDE_MERIT); }

// A work-item keeps the best candidate of its search's round, and plans the next round. If that has more than
// `most` samples, it is left to the host.
KERNEL(ADVANCE_ITEMS) advance(GLOBAL Search *searches, int count, int candidates_at, i64 confidence,
                              int max_iterations, int most) {
#ifdef HAS_DOUBLE
  int row = GROUP(0) * ADVANCE_ITEMS + ITEM;
  if (row >= count || !searches[row].samples) return;
  Search own = searches[row];
  int best = -1;
  GLOBAL const int *candidates = (GLOBAL int *)searches + candidates_at + row * CANDIDATES * CANDIDATE_SIZE;
  UNROLL for (int i = 0; i < CANDIDATES; i++) {
    int score = candidates[i * CANDIDATE_SIZE + SCORE_AT];
    if (merit(score, i % 2) > merit(own.score, own.narrow))
      own.score = score, own.narrow = i % 2, best = i * CANDIDATE_SIZE;
  }
  if (best >= 0) {
    own.support = candidates[best + SUPPORT_AT];
    UNROLL for (int i = 0; i < 9; i++) own.matrix[i] = as_float(candidates[best + i]);
  }
  own.first += own.samples, own.samples = 0;
  if (most) {
    double clean = 1, stop = min(max_iterations, own.first + LARGEST_ROUND);
    for (int i = 0; i < own.drawn; i++) clean *= (double)(own.support - i) / (own.sampled - i);
    clean = fmin(own.ordered ? clean / 2 : clean, (double)0.5f);
    double needed = clean > 0 ? log1p(-as_double(confidence)) / log1p(-clean) : stop;
    int enough = ((int)ceil(fmin(needed, stop)) + FIRST_ROUND - 1) / FIRST_ROUND * FIRST_ROUND;
    int samples = min(min((int)stop, enough), own.first * ROUND_GROWTH) - own.first;
    if (samples > 0 && samples <= most) own.samples = samples;
  }
  searches[row] = own;
#endif
}
