#define CANDIDATES (2 * BUNDLE)
#if BUNDLE != SLAB_CHUNKS
#error "a work-item takes one chunk of each slab, then one row of a bundle"
#endif

// The k nearest rows of each query, from its shortlists. The result has `count` rows for each pair.
//
// A work-group takes 16 queries, with eight work-items for each of a query's two best bundles. So that
// neighbours read neighbouring memory, a work-item first multiplies one chunk of all eight rows. Then it
// gathers the parts of one row, and the first k work-items of the query write the result.
KERNEL(ITEMS) rescore(GLOBAL const uint4 *RESTRICT rows, GLOBAL const int *RESTRICT norms,
                      GLOBAL const Rows *RESTRICT batch, GLOBAL const TwoKeys *RESTRICT shortlists, int side,
                      int spans, int count, int k, GLOBAL i64 *RESTRICT indices) {
  SHARED int parts[BUNDLE][ITEMS + 1];  // the odd length spreads a column over the banks
  SHARED i64 keys[ITEMS];
  Rows queries = rows_of(batch, side), trains = rows_of(batch, 1 - side);
  if (GROUP(0) * (ITEMS / CANDIDATES) >= queries.length) return;
  int query = GROUP(0) * (ITEMS / CANDIDATES) + ITEM / CANDIDATES;
  int candidate = ITEM % CANDIDATES, place = ITEM % BUNDLE;
  i64 padded_count = (count + QUERY_TILE - 1) / QUERY_TILE * QUERY_TILE;

  TwoKeys bundles = no_keys();
  for (int span = 0; span < spans; span++)
    bundles = merge_two(bundles, shortlists[(PAIR * spans + span) * padded_count + query]);
  i64 bundle = candidate < BUNDLE ? bundles.best : bundles.second;
  bool wanted = key_score(bundle) < NO_SCORE && candidate < k * BUNDLE;
  int train = key_index(bundle) + place, train_norm = NO_SCORE, query_norm = norms[queries.first + query];

  int dots[BUNDLE] = {0};
  if (wanted) {
    GLOBAL const uint4 *ours = rows + (i64)(queries.first + query) * ROW_CHUNKS + place;
    GLOBAL const uint4 *theirs = rows + (i64)(trains.first + key_index(bundle)) * ROW_CHUNKS + place;
    train_norm = norms[trains.first + train];
    for (int slab = 0; slab < ROW_CHUNKS; slab += SLAB_CHUNKS) {
      UNROLL for (int t = 0; t < BUNDLE; t++)
        dots[t] = add_chunk(ours[slab], theirs[t * ROW_CHUNKS + slab], dots[t]);
    }
  }
  UNROLL for (int t = 0; t < BUNDLE; t++) parts[t][ITEM] = dots[t];
  BARRIER();
  int product = 0;
  UNROLL for (int c = 0; c < SLAB_CHUNKS; c++) product += parts[place][ITEM - place + c];
  keys[ITEM] = make_key(train_norm - 2 * product, train);
  BARRIER();
  if (candidate >= k || query >= queries.length) return;

  TwoKeys nearest = no_keys();
  UNROLL for (int i = 0; i < CANDIDATES; i++) nearest = keep_two(nearest, keys[ITEM - candidate + i]);
  i64 key = candidate ? nearest.second : nearest.best;
  write_neighbour(indices, PAIRS * count * k, (PAIR * count + query) * k + candidate,
                  key_score(key) < NO_SCORE, key_index(key), score_of(0, key_score(key) + query_norm));
}
