// A round of RANSAC, for whichever model's functions come before this file. The grid's second axis is the
// search: see search.h.

#define COLUMNS (PARAMETERS + 1)
// The lower triangle of the normal equations, with the residuals as the last row; then the sum of weights.
#define AT(row, column) ((row) * ((row) + 1) / 2 + (column))
#define WEIGHT_AT AT(COLUMNS, 0)
#define SUMS (WEIGHT_AT + 1)

DEVICE u32 scramble(u32 bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bu;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return bits ^ bits >> 16;
}

// Different matches, by Floyd's method, that depend only on the seed and the sample's number.
DEVICE void draw_sample(GLOBAL const float *points, Search own, int index, Match *sample) {
  int number = own.first + index;
  int pool = own.ordered && number % 2 ? min(own.sampled, FIRST_POOL + number / POOL_PACE) : own.sampled;
  u32 state = scramble(scramble(own.seed) + number);
  int rows[SAMPLE_SIZE];
  UNROLL for (int i = 0; i < SAMPLE_SIZE; i++) {
    int top = pool - own.drawn + i;
    state = scramble(state + 0x9e3779b9u);
    rows[i] = mul_hi(state, (u32)(top + 1));
    UNROLL for (int j = 0; j < i; j++) rows[i] = rows[i] == rows[j] ? top : rows[i];
    bool pinned = i >= own.drawn;
    int at = pinned ? AXES * (own.stride + i - own.drawn) : rows[i];
    sample[i] = match_at(points, pinned ? 1 : own.stride, at);
  }
}

// Add match i to a matrix's score, and to its count of inliers among the sampled matches.
DEVICE int2 with_match(int2 share, GLOBAL const float *points, Search own, const float *matrix, int i) {
  float error = squared_error(matrix, match_at(points, own.stride, i));
  int earned = (int)fmax(fma(error, -FULL_SCORE / own.limit, FULL_SCORE + 1.0f), 0.0f);
  return make_int2(share.x + earned, share.y + (earned > 0 && i < own.sampled));
}

// This work-item's share of those two sums over `count` matches.
DEVICE int2 score_share(GLOBAL const float *points, Search own, int count, const float *matrix, int items) {
  int2 share = make_int2(0, 0);
#if IS_POSE
  // A pose's error is slow, so a cheap test without branches first marks the few matches that may agree.
  for (int first = ITEM; first < count; first += 32 * items) {
    int steps = min(32, (count - first + items - 1) / items);
    u32 marks = 0;
#pragma unroll 4
    for (int k = 0; k < steps; k++) {
      Match match = match_at(points, own.stride, first + k * items);
      marks |= (u32)may_agree(matrix, match, own.limit * ROUNDING_SLACK) << k;
    }
    for (; marks; marks &= marks - 1)
      share = with_match(share, points, own, matrix, first + (int)popcount(~marks & (marks - 1)) * items);
  }
#else
#pragma unroll 4
  for (int i = ITEM; i < count; i += items) share = with_match(share, points, own, matrix, i);
#endif
  return share;
}

// The least key is that of the first model with the highest score.
DEVICE u64 key_of(int score, int model) { return (u64)(0x7fffffff - score) << 32 | (u64)model; }
#define NO_MODEL key_of(0, 0)

// A pose's solver is too slow to run twice, so each group of samples keeps its best model of each bucket.
DEVICE i64 kept_at(int groups, int group, int bucket) {
  return (((i64)GROUP(1) * groups + group) * CANDIDATES + bucket) * 9;
}

// A work-group scores `per_group` samples. One work-item solves each; then all share the matches of
// each model, so the many degenerate samples idle nobody. Groups are small so that one round fills a GPU.
KERNEL(SCORE_ITEMS) score_samples(GLOBAL const float *RESTRICT inputs, GLOBAL int *RESTRICT scores,
                                  GLOBAL float *RESTRICT kept, int per_group) {
  SHARED float models[MOST_PER_GROUP][SOLUTIONS * 9];
  SHARED int solutions[MOST_PER_GROUP];
  SHARED int totals[MOST_PER_GROUP * SOLUTIONS];
  Search own = ((GLOBAL const Search *)inputs)[GROUP(1)];
  GLOBAL const float *points = inputs + own.points_at;
  int start = GROUP(0) * per_group, samples = min(per_group, own.samples - start);
  if (samples <= 0) return;
  int scored = (own.sampled + LANES - 1) / LANES * LANES;  // whole vectors, as on the CPU
  if (ITEM < samples) {
    Match sample[SAMPLE_SIZE];
    float matrices[SOLUTIONS * 9];
    draw_sample(points, own, start + ITEM, sample);
    solutions[ITEM] = solve(sample, matrices);
    UNROLL for (int i = 0; i < SOLUTIONS * 9; i++) models[ITEM][i] = matrices[i];
    UNROLL for (int i = 0; i < SOLUTIONS; i++) totals[ITEM * SOLUTIONS + i] = 0;
  }
  BARRIER();
  for (int s = 0; s < samples; s++) {
    for (int solution = 0; solution < solutions[s]; solution++) {
      float matrix[9];
      UNROLL for (int i = 0; i < 9; i++) matrix[i] = models[s][solution * 9 + i];
      int score = score_share(points, own, scored, matrix, SCORE_ITEMS).x;
      if (score) atomic_add(&totals[s * SOLUTIONS + solution], score);
    }
  }
  BARRIER();
  if (ITEM < samples)
    UNROLL for (int i = 0; i < SOLUTIONS; i++)
      scores[own.scores_at + (start + ITEM) * SOLUTIONS + i] = totals[ITEM * SOLUTIONS + i];
#if IS_POSE
  if (ITEM < CANDIDATES) {
    u64 key = NO_MODEL;
    for (int m = ITEM; m < samples * SOLUTIONS; m += CANDIDATES) key = min(key, key_of(totals[m], m));
    i64 at = kept_at(GROUPS(0), GROUP(0), (start * SOLUTIONS + ITEM) % CANDIDATES);
    int best = (int)key;
    if (key < NO_MODEL)
      UNROLL for (int i = 0; i < 9; i++) kept[at + i] = models[best / SOLUTIONS][best % SOLUTIONS * 9 + i];
  }
  BARRIER();  // without it PoCL 3.1 takes the last branch for all work-items if it does for the first
#endif
}

// This work-item's share of the normal equations, with Tukey's weights.
DEVICE void accumulate(GLOBAL const float *points, int stride, const float *matrix, Match anchor,
                       float reach, float *sums) {
  float slope = -1.0f / reach;
  UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0.0f;
#pragma unroll 2
  for (int i = ITEM; i < stride; i += ITEMS) {
    Match match = match_at(points, stride, i);
    float root = fma(squared_error(matrix, match), slope, 1.0f);
    if (!(root > 0.0f)) continue;
    float rows[RESIDUALS * COLUMNS];
    linearise(matrix, anchor, match, rows);
    UNROLL for (int j = 0; j < RESIDUALS * COLUMNS; j++) rows[j] *= root;
    UNROLL for (int r = 0; r < RESIDUALS * COLUMNS; r += COLUMNS)
      UNROLL for (int j = 0; j < COLUMNS; j++)
        UNROLL for (int k = 0; k <= j; k++) sums[AT(j, k)] = fma(rows[r + j], rows[r + k], sums[AT(j, k)]);
    sums[WEIGHT_AT] = fma(root, root, sums[WEIGHT_AT]);
  }
}

// Solve the normal equations in place by L D L^T. Returns the squared error that the step will leave.
DEVICE float solve_step(float *sums, float *step) {
  UNROLL for (int i = 0; i < PARAMETERS; i++) sums[AT(i, i)] *= 1.0f + DAMPING;
  UNROLL for (int i = 0; i < PARAMETERS; i++) {
    float inverse = 1.0f / sums[AT(i, i)];
    UNROLL for (int j = PARAMETERS; j > i; j--) {
      float factor = sums[AT(j, i)] * inverse;
      UNROLL for (int k = i + 1; k <= j; k++) sums[AT(j, k)] = fma(-factor, sums[AT(k, i)], sums[AT(j, k)]);
      sums[AT(j, i)] = factor;
    }
  }
  UNROLL for (int i = PARAMETERS - 1; i >= 0; i--) {
    step[i] = sums[AT(PARAMETERS, i)];
    UNROLL for (int j = i + 1; j < PARAMETERS; j++) step[i] = fma(-sums[AT(j, i)], step[j], step[i]);
  }
  return sums[AT(PARAMETERS, PARAMETERS)];
}

// Work-group c refines the best of the models c, c + CANDIDATES and so on. Its work-items share the matches,
// and each solves the small system for itself. Two work-items share a column of sums, to fit 32 KB.
KERNEL(ITEMS) refine_candidates(GLOBAL const float *RESTRICT inputs, GLOBAL const int *RESTRICT scores,
                                GLOBAL float *RESTRICT candidates, int candidates_at,
                                GLOBAL const float *RESTRICT kept, int per_group, int groups) {
  SHARED float shares[SUMS][ITEMS / 2 + 1];  // the odd width spreads a column over the banks
  SHARED float totals[SUMS], start[9];
  SHARED u64 keys[ITEMS];
  SHARED int counts[ITEMS];
  Search own = ((GLOBAL const Search *)inputs)[GROUP(1)];
  GLOBAL const float *points = inputs + own.points_at;
  GLOBAL float *candidate = candidates + candidates_at + (GROUP(1) * CANDIDATES + GROUP(0)) * CANDIDATE_SIZE;
  if (!own.samples) {
    candidate[ITEM % CANDIDATE_SIZE] = 0.0f;
    return;
  }

  u64 key = NO_MODEL;
  for (int m = GROUP(0) + ITEM * CANDIDATES; m < own.samples * SOLUTIONS; m += ITEMS * CANDIDATES)
    key = min(key, key_of(scores[own.scores_at + m], m));
  key = group_min_u64(key, keys, ITEMS);
  int solved = key < NO_MODEL, best = (int)key;

  Match sample[SAMPLE_SIZE];
  draw_sample(points, own, solved ? best / SOLUTIONS : 0, sample);
#if IS_POSE
  i64 at = kept_at(groups, best / SOLUTIONS / per_group, GROUP(0));
  if (ITEM < 9) start[ITEM] = solved ? kept[at + ITEM] : 0.0f;
#else
  if (ITEM == 0) {
    float matrices[SOLUTIONS * 9];
    if (solved) solve(sample, matrices);
    UNROLL for (int i = 0; i < 9; i++) start[i] = solved ? matrices[best % SOLUTIONS * 9 + i] : 0.0f;
  }
#endif
  BARRIER();
  float matrix[9];
  UNROLL for (int i = 0; i < 9; i++) matrix[i] = start[i];

  float cap = (GROUP(0) % 2 ? NARROW_REACH : WIDE_REACH) * own.limit, reach = 2.0f * cap;
  for (int steps = solved ? MAX_STEPS : 0; steps > 0; steps--) {
    float sums[SUMS], step[PARAMETERS];
    accumulate(points, own.stride, matrix, sample[0], reach, sums);
    if (ITEM >= ITEMS / 2) UNROLL for (int i = 0; i < SUMS; i++) shares[i][ITEM - ITEMS / 2] = sums[i];
    BARRIER();
    if (ITEM < ITEMS / 2) UNROLL for (int i = 0; i < SUMS; i++) shares[i][ITEM] += sums[i];
    BARRIER();
    if (ITEM < SUMS) {
      float parts[4] = {0.0f, 0.0f, 0.0f, 0.0f};
      UNROLL for (int i = 0; i < ITEMS / 2; i++) parts[i % 4] += shares[ITEM][i];
      totals[ITEM] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
    BARRIER();
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = totals[i];
    float before = sums[AT(PARAMETERS, PARAMETERS)], after = solve_step(sums, step);
    float spare = fmax(sums[WEIGHT_AT] - (float)PARAMETERS / RESIDUALS, 0.0f) + 1.0f;
    float noise = (after + PRIOR_NOISE * own.limit) / spare, last_reach = reach;
    take_step(matrix, sample[0], step);
    reach = fmin(REACH_PER_NOISE * noise, cap);
    if (!(before - after > SETTLED * noise || reach < STEADY_REACH * last_reach)) break;
  }

  int2 share = score_share(points, own, own.stride, matrix, ITEMS);
  int score = group_sum_int(share.x, counts, ITEMS);
  int support = group_sum_int(share.y, counts, ITEMS);
  if (ITEM == 0) {
    UNROLL for (int i = 0; i < 9; i++) candidate[i] = matrix[i];
    ((GLOBAL int *)candidate)[SCORE_AT] = solved ? score : 0;
    ((GLOBAL int *)candidate)[SUPPORT_AT] = support;
  }
}
