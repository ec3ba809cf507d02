#define ITEM_QUERIES (QUERY_TILE / SWEEP_ITEMS)
#define STAGE_ROWS (SLABS <= 4 ? 4 * BUNDLE : BUNDLE)  // at the greatest width, all of the shared memory

// Adds the products of a work-item's queries with a bundle, over one slab.
DEVICE void multiply(int dots[ITEM_QUERIES][BUNDLE], uint4 held[ITEM_QUERIES][SLAB_CHUNKS],
                     LOCAL const uint4 *slab) {
  UNROLL for (int c = 0; c < USED_CHUNKS; c++) {
    UNROLL for (int t = 0; t < BUNDLE; t++) {
      uint4 train = slab[t * ROW_CHUNKS + c];
      UNROLL for (int q = 0; q < ITEM_QUERIES; q++) dots[q][t] = add_chunk(held[q][c], train, dots[q][t]);
    }
  }
}

DEVICE void load_queries(uint4 held[ITEM_QUERIES][SLAB_CHUNKS], GLOBAL const uint4 *slab) {
  UNROLL for (int q = 0; q < ITEM_QUERIES; q++) {
    UNROLL for (int c = 0; c < USED_CHUNKS; c++) held[q][c] = slab[q * ROW_CHUNKS + c];
  }
}

// The two best bundles of each query in each span of the train rows, as shortlists[pair][span][query].
// The queries are the given `side` of each pair.
//
// A work-group meets a tile of queries with a span, which streams through shared memory. A work-item keeps
// a slab of two queries in 64 registers: each train chunk then serves twice, which is enough for the
// products and not the reads to set the pace.
KERNEL(SWEEP_ITEMS) shortlist(GLOBAL const uint4 *RESTRICT rows, GLOBAL const int *RESTRICT norms,
                              GLOBAL const Rows *RESTRICT batch, GLOBAL TwoKeys *RESTRICT shortlists,
                              int side) {
  SHARED uint4 stage[STAGE_ROWS * ROW_CHUNKS];
  Rows ours = rows_of(batch, side), theirs = rows_of(batch, 1 - side);
  if (GROUP(0) * QUERY_TILE >= ours.length) return;
  int query = GROUP(0) * QUERY_TILE + ITEM * ITEM_QUERIES;
  GLOBAL const uint4 *queries = rows + (i64)(ours.first + query) * ROW_CHUNKS;
  int start = span_start(GROUP(1), theirs.length), stop = span_start(GROUP(1) + 1, theirs.length);

  uint4 held[ITEM_QUERIES][SLAB_CHUNKS];
  if (SLABS == 1) load_queries(held, queries);
  TwoKeys kept[ITEM_QUERIES];
  UNROLL for (int q = 0; q < ITEM_QUERIES; q++) kept[q] = no_keys();

  for (int first = start; first < stop; first += STAGE_ROWS) {
    for (int i = ITEM; i < STAGE_ROWS * ROW_CHUNKS; i += SWEEP_ITEMS)
      stage[i] = rows[(i64)(theirs.first + first) * ROW_CHUNKS + i];
    BARRIER();
    _Pragma("unroll 1") for (int bundle = first; bundle < first + STAGE_ROWS; bundle += BUNDLE) {
      int dots[ITEM_QUERIES][BUNDLE] = {{0}};
      _Pragma("unroll 1") for (int slab = 0; slab < ROW_CHUNKS; slab += SLAB_CHUNKS) {
        if (SLABS > 1) load_queries(held, queries + slab);
        multiply(dots, held, stage + (bundle - first) * ROW_CHUNKS + slab);
      }
      UNROLL for (int q = 0; q < ITEM_QUERIES; q++) {
        int score = NO_SCORE;
        UNROLL for (int t = 0; t < BUNDLE; t++)
          score = min(score, norms[theirs.first + bundle + t] - 2 * dots[q][t]);
        kept[q] = keep_two(kept[q], make_key(score, bundle));
      }
    }
    BARRIER();
  }
  UNROLL for (int q = 0; q < ITEM_QUERIES; q++)
    shortlists[(i64)(PAIR * GROUPS(1) + GROUP(1)) * GROUPS(0) * QUERY_TILE + query + q] = kept[q];
}
