#define ITEM_QUERIES (QUERY_TILE / SHORTLIST_ITEMS)

// The two best bundles of each query in each span of the train rows, as shortlists[span][query].
//
// A work-group meets a tile of queries with a span. A work-item keeps a slab of two queries in 64
// registers, so that each train chunk serves twice. All items read the same train chunk at once, which
// the cache broadcasts.
KERNEL(SHORTLIST_ITEMS) shortlist(GLOBAL const uint4 *RESTRICT rows, GLOBAL const int *RESTRICT norms,
                                  int first_query, int first_train, int train_tiles,
                                  GLOBAL TwoKeys *RESTRICT shortlists) {
  int query = GROUP(0) * QUERY_TILE + ITEM * ITEM_QUERIES;
  GLOBAL const uint4 *queries = rows + (i64)(first_query + query) * ROW_CHUNKS;
  int start = span_start(GROUP(1), train_tiles), stop = span_start(GROUP(1) + 1, train_tiles);

  uint4 held[ITEM_QUERIES][SLAB_CHUNKS];
  TwoKeys kept[ITEM_QUERIES];
  UNROLL for (int q = 0; q < ITEM_QUERIES; q++) {
    kept[q] = no_keys();
    UNROLL for (int c = 0; c < SLAB_CHUNKS; c++) held[q][c] = queries[q * ROW_CHUNKS + c];
  }

  for (int bundle = start; bundle < stop; bundle += BUNDLE) {
    GLOBAL const uint4 *trains = rows + (i64)(first_train + bundle) * ROW_CHUNKS;
    u32 dots[ITEM_QUERIES][BUNDLE] = {{0}};
    for (int slab = 0; slab < ROW_CHUNKS; slab += SLAB_CHUNKS) {
      UNROLL for (int c = 0; c < SLAB_CHUNKS; c++) {
        if (SLABS > 1) {
          UNROLL for (int q = 0; q < ITEM_QUERIES; q++) held[q][c] = queries[q * ROW_CHUNKS + slab + c];
        }
        UNROLL for (int t = 0; t < BUNDLE; t++) {
          uint4 train = trains[t * ROW_CHUNKS + slab + c];
          UNROLL for (int q = 0; q < ITEM_QUERIES; q++) dots[q][t] = dot_chunks(held[q][c], train, dots[q][t]);
        }
      }
    }
    UNROLL for (int q = 0; q < ITEM_QUERIES; q++) {
      int score = NO_SCORE;
      UNROLL for (int t = 0; t < BUNDLE; t++)
        score = min(score, norms[first_train + bundle + t] - 2 * (int)dots[q][t]);
      kept[q] = keep_two(kept[q], make_key(score, bundle));
    }
  }
  UNROLL for (int q = 0; q < ITEM_QUERIES; q++)
    shortlists[(i64)GROUP(1) * GROUPS(0) * QUERY_TILE + query + q] = kept[q];
}
