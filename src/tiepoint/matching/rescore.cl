#define CANDIDATES (2 * BUNDLE)

// The k nearest rows of each query, from its shortlists: (count, k) indices, then (count, k) distances.
//
// A work-group takes 16 queries. A work-item scores one of the 16 rows in a query's two best bundles, and
// the first k of them write the result.
KERNEL(ITEMS) rescore(GLOBAL const uint4 *RESTRICT rows, GLOBAL const int *RESTRICT norms, int first_query,
                      int count, int first_train, GLOBAL const TwoKeys *RESTRICT shortlists, int spans, int k,
                      GLOBAL i64 *RESTRICT indices) {
  SHARED i64 keys[ITEMS];
  int query = GROUP(0) * (ITEMS / CANDIDATES) + ITEM / CANDIDATES, candidate = ITEM % CANDIDATES;
  i64 padded_count = (count + QUERY_TILE - 1) / QUERY_TILE * QUERY_TILE;

  TwoKeys bundles = no_keys();
  for (int span = 0; span < spans; span++) {
    TwoKeys listed = shortlists[span * padded_count + query];
    bundles = keep_two(keep_two(bundles, listed.best), listed.second);
  }
  i64 bundle = candidate < BUNDLE ? bundles.best : bundles.second, key = NO_KEY;
  if (key_score(bundle) < NO_SCORE && candidate < k * BUNDLE) {
    int train = key_index(bundle) + candidate % BUNDLE;
    GLOBAL const uint4 *ours = rows + (i64)(first_query + query) * ROW_CHUNKS;
    GLOBAL const uint4 *theirs = rows + (i64)(first_train + train) * ROW_CHUNKS;
    u32 product = 0;
    for (int c = 0; c < ROW_CHUNKS; c++) product = dot_chunks(ours[c], theirs[c], product);
    key = make_key(norms[first_train + train] - 2 * (int)product, train);
  }
  keys[ITEM] = key;
  BARRIER();
  if (candidate >= k || query >= count) return;

  TwoKeys nearest = no_keys();
  for (int i = 0; i < CANDIDATES; i++) nearest = keep_two(nearest, keys[ITEM - candidate + i]);
  key = candidate ? nearest.second : nearest.best;
  bool found = key_score(key) < NO_SCORE;
  GLOBAL float *distances = (GLOBAL float *)(indices + (i64)count * k);
  indices[query * k + candidate] = found ? key_index(key) : -1;
  distances[query * k + candidate] = found ? sqrt((float)(key_score(key) + norms[first_query + query])) : INFINITE;
}
