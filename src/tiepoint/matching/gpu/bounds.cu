// The two nearest float rows: tensor cores bound every distance from below, and rows that the bounds
// cannot rule out are measured directly.
//
// Let p be the product of q and t rounded to float16, each value to within 2^-11 of itself or 2^-25. Over
// D columns the rounding, the tensor cores' truncated sums and the float32 sums of the norms and of the
// direct score put that score within (1.25 / 2^10 + D / 2^20) (|q|^2 + |t|^2) + D / 2^35 of
// |q|^2 + |t|^2 - 2 p. `pack` has taken each row's share of this off its norm. A row that float16 cannot
// hold has the norm -inf, and so is always measured.

DEVICE int padded_bundles(int trains) {
  return (trains + TRAIN_TILE - 1) / TRAIN_TILE * (TRAIN_TILE / BUNDLE);
}

// The queries of set `own` of a batch from `skipped` on, and the other set of its pair.
struct Block {
  int first_query, queries, first_train, trains;
};

DEVICE Block block_of(const Rows *batch, int own, int skipped) {
  Rows ours = batch[own], theirs = batch[own ^ 1];
  return {ours.first + skipped, ours.length - skipped, theirs.first, theirs.length};
}

// bounds[query][bundle], less the query's norm. A work-group sweeps a tile of queries over a span.
SWEEP_KERNEL bound(const uint4 *RESTRICT halves, const float *RESTRICT norms, const Rows *RESTRICT batch, int own,
                   int skipped, float *RESTRICT bounds) {
  const Block block = block_of(batch, own, skipped);
  const int first_query = block.first_query, first_train = block.first_train, trains = block.trains;
  int start = span_start(GROUP(1), trains), stop = span_start(GROUP(1) + 1, trains);
  if (GROUP(0) * QUERY_TILE >= block.queries || start == stop) return;
  i64 pitch = padded_bundles(trains);
  float *ours = bounds + LANE_QUERY * pitch + start / BUNDLE + LANE;
  auto write = [&](u32 place, const float *train_norms, const Products &products) {
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      float least = INFINITE;
      UNROLL for (int t = 0; t < BUNDLE; t++)
        least = fmin(least, fma(-2.0f, products.of(q, t), train_norms[t]));
      ours[8 * q * pitch + place * (STEP_ROWS / BUNDLE)] = least;
    }
  };
  sweep(halves, norms, first_query, first_train + start, stop - start, write);
}

// The k nearest rows of each query, at `first_result` + k query. A warp takes a query, and a lane one row of
// a bundle. The two bundles with the least bounds give a k-th score; then every other bundle whose bound
// is within that score is measured too, four at a time.
KERNEL(ITEMS) confirm(const uint4 *RESTRICT rows, const float *RESTRICT norms, const Rows *RESTRICT batch,
                      int own, int skipped, const float *RESTRICT bounds, int k, i64 first_result, i64 total,
                      i64 *RESTRICT indices) {
  const Block block = block_of(batch, own, skipped);
  const int first_query = block.first_query, first_train = block.first_train, trains = block.trains;
  constexpr int FLOAT_CHUNKS = 2 * ROW_CHUNKS;
  int query = GROUP(0) * (ITEMS / 32) + ITEM / 32, lane = ITEM % 32, slot = lane / BUNDLE;
  if (query >= block.queries) return;
  int bundles = (trains + BUNDLE - 1) / BUNDLE;
  float norm = norms[first_query + query];
  bounds += (i64)query * padded_bundles(trains);

  auto bound_key = [&](int bundle) { return make_key(as_int(fmax(bounds[bundle] + norm, 0.0f)), bundle); };
  TwoKeys measured = no_keys();
  auto measure_bundle = [&](int bundle) {
    int train = bundle * BUNDLE + lane % BUNDLE;
    if (train >= trains) return;
    const uint4 *ours = rows + (i64)(first_query + query) * FLOAT_CHUNKS;
    const uint4 *theirs = rows + (i64)(first_train + train) * FLOAT_CHUNKS;
    float sum = 0.0f;
    _Pragma("unroll 8") for (int c = 0; c < FLOAT_CHUNKS; c++) sum = add_chunk(ours[c], theirs[c], sum);
    measured = keep_two(measured, make_key(score_of(sum, 0), train));
  };

  TwoKeys likely = no_keys();
  _Pragma("unroll 8") for (int bundle = lane; bundle < bundles; bundle += 32)
    likely = keep_two(likely, bound_key(bundle));
  likely = merge_lanes(likely, 32);
  if (slot < min(2, bundles)) measure_bundle(key_index(slot ? likely.second : likely.best));
  TwoKeys nearest = merge_lanes(measured, 32);
  int limit = key_score(k == 1 ? nearest.best : nearest.second);

  // Each lane first notes its doubts among 32 bundles of its own, so that the loads overlap.
  for (int first = 0; first < bundles; first += 32 * 32) {
    u32 doubts = 0;
    _Pragma("unroll 8") for (int i = 0; i < 32; i++) {
      int bundle = first + 32 * i + lane;
      i64 key = bundle < bundles ? bound_key(bundle) : -1;
      doubts |= (u32)(key > likely.second && key_score(key) <= limit) << i;
    }
    while (u32 doubters = __ballot_sync(~0u, doubts)) {
      u32 source = __fns(doubters, 0, slot + 1);
      int bundle = __shfl_sync(~0u, first + 32 * (__ffs(doubts) - 1) + lane, source);
      if (source < 32) measure_bundle(bundle);
      if (__popc(doubters & (1u << lane) - 1) < 32 / BUNDLE) doubts &= doubts - 1;
    }
  }
  nearest = merge_lanes(measured, 32);
  i64 key = lane ? nearest.second : nearest.best;
  if (lane < k)
    write_neighbour(indices, total, first_result + (i64)query * k + lane, key != NO_KEY, key_index(key),
                    key_score(key));
}
