// The twin of shortlist.cl on tensor cores. A work-group sweeps a tile of queries over a span of train rows.

// Within a run of rows a key fits 32 bits: the score, then the bundle's place among those of its lane.
constexpr int PLACE_BITS = 31 - SCORE_BITS;
constexpr int RUN_ROWS = STEP_ROWS << PLACE_BITS;

// The mutual test's search, from the same products: enters the warp's nearest query to each of 32 train
// rows in `nearest`. Its keys are made negative, so that zeros stand for none yet. `query_keys` are
// |q|^2 WARP_QUERIES + the query's place in the warp.
DEVICE void search_back(i64 *nearest, const int (&query_keys)[LANE_QUERIES], const Products &products) {
  int least[BUNDLE];
  UNROLL for (int t = 0; t < BUNDLE; t++) {
    least[t] = 0x7fffffff;
    UNROLL for (int q = 0; q < LANE_QUERIES; q++)
      least[t] = min(least[t], (int)(query_keys[q] - 2u * WARP_QUERIES * products.of(q, t)));
  }
  // Quads trade halves of what they hold, until quad t has the minimum over all eight for row t.
  UNROLL for (int half = BUNDLE / 2; half; half /= 2) {
    UNROLL for (int t = 0; t < half; t++) {
      int kept = QUAD & half ? least[t + half] : least[t], traded = QUAD & half ? least[t] : least[t + half];
      least[t] = min(kept, __shfl_xor_sync(~0u, traded, 4 * half));
    }
  }
  int place = least[0] & WARP_QUERIES - 1, score = (least[0] - place) / WARP_QUERIES;
  atomicMin(nearest + LANE * BUNDLE + QUAD, make_key(score - NO_SCORE - 1, LANE_QUERY - QUAD + place));
}

template <bool BOTH_WAYS>
DEVICE void shortlist_span(const uint4 *rows, const int *norms, Rows queries, Rows trains,
                           TwoKeys *shortlists, i64 *nearest) {
  if (GROUP(0) * QUERY_TILE >= queries.length) return;
  TwoKeys *kept = shortlists + (i64)(PAIR * GROUPS(1) + GROUP(1)) * GROUPS(0) * QUERY_TILE + LANE_QUERY;
  int start = span_start(GROUP(1), trains.length), stop = span_start(GROUP(1) + 1, trains.length);
  // A grid that is sized for the capacity can have more spans than a short set has tiles.
  UNROLL for (int q = 0; q < LANE_QUERIES; q++)
    if (start == stop && LANE == 0) kept[8 * q] = no_keys();
  int query_keys[LANE_QUERIES];
  UNROLL for (int q = 0; BOTH_WAYS && q < LANE_QUERIES; q++)
    query_keys[q] = norms[queries.first + LANE_QUERY + 8 * q] * WARP_QUERIES + 8 * q + QUAD;

  for (int run = start; run < stop; run += RUN_ROWS) {
    int best[LANE_QUERIES], second[LANE_QUERIES];
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) best[q] = second[q] = 0x7fffffff;

    auto keep = [&](u32 place, const int *train_norms, const Products &products) {
      UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
        int score = 0x7fffffff;
        UNROLL for (int t = 0; t < BUNDLE; t++) score = min(score, train_norms[t] - 2 * products.of(q, t));
        int key = score * (1 << PLACE_BITS) + place;
        second[q] = min(second[q], max(best[q], key));
        best[q] = min(best[q], key);
      }
      if (BOTH_WAYS) search_back(nearest + run + place * STEP_ROWS, query_keys, products);
    };
    sweep(rows, norms, queries.first, trains.first + run, min(RUN_ROWS, stop - run), keep);

    auto widen = [=](int key) {
      return make_key(key >> PLACE_BITS, run + (key & (1 << PLACE_BITS) - 1) * STEP_ROWS + LANE * BUNDLE);
    };
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      TwoKeys keys = merge_lanes({widen(best[q]), widen(second[q])}, 4);
      if (LANE == 0) kept[8 * q] = run == start ? keys : merge_two(kept[8 * q], keys);
    }
  }
}

SWEEP_KERNEL shortlist(const uint4 *RESTRICT rows, const int *RESTRICT norms, const Rows *RESTRICT batch,
                       TwoKeys *RESTRICT shortlists, int side) {
  shortlist_span<false>(rows, norms, rows_of(batch, side), rows_of(batch, 1 - side), shortlists, nullptr);
}

#if ONE_PASS
// Also fills `nearest`, which starts as zeros and has `nearest_rows` keys for each pair.
SWEEP_KERNEL shortlist_both_ways(const uint4 *RESTRICT rows, const int *RESTRICT norms,
                                 const Rows *RESTRICT batch, TwoKeys *RESTRICT shortlists, i64 *nearest,
                                 int nearest_rows) {
  nearest += PAIR * nearest_rows;
  shortlist_span<true>(rows, norms, rows_of(batch, 0), rows_of(batch, 1), shortlists, nearest);
}
#endif
