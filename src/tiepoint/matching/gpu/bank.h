// What the kernels for the two nearest rows share.
//
// A bank holds rows of ROW_CHUNKS chunks of 16 bytes, and the squared norm of each. Where the rows are
// integers, these kernels leave |q|^2 out of a score until the end: it is |t|^2 - 2 q.t, of a magnitude
// below NO_SCORE. That is the norm, and so the score, of a row of padding.

#define ROW_CHUNKS (SLABS * SLAB_CHUNKS)
#define NO_SCORE ((int)((1u << SCORE_BITS) - 1))
#define NO_KEY make_key(NO_SCORE, 0)

typedef struct {
  i64 best, second;
} TwoKeys;

DEVICE TwoKeys no_keys(void) {
  TwoKeys none = {NO_KEY, NO_KEY};
  return none;
}

DEVICE TwoKeys keep_two(TwoKeys kept, i64 key) {
  kept.second = min(kept.second, max(kept.best, key));
  kept.best = min(kept.best, key);
  return kept;
}

DEVICE TwoKeys merge_two(TwoKeys a, TwoKeys b) {
  a.second = min(a.second, b.second);
  return keep_two(a, b.best);
}

// The first train row of a span. The grid's second axis cuts the tiles into spans of nearly equal length.
DEVICE int span_start(int span, int trains) {
  int tiles = (trains + TRAIN_TILE - 1) / TRAIN_TILE;
  return (span * (tiles / GROUPS(1)) + min(span, tiles % GROUPS(1))) * TRAIN_TILE;
}
