// What the search kernels share.
//
// A bank holds rows of ROW_CHUNKS chunks of 16 bytes, and the squared norm of each. A train row's score
// for a query is |t|^2 - 2 q.t: the squared distance less |q|^2. Its magnitude is below NO_SCORE.

#define ROW_CHUNKS (SLABS * SLAB_CHUNKS)
#define NO_SCORE ((1 << SCORE_BITS) - 1)  // the norm, and so the score, of a row of padding

// A key ranks by score, then by index.
DEVICE i64 make_key(int score, int index) { return (i64)((u64)(u32)score << 32 | (u32)index); }
DEVICE int key_score(i64 key) { return (int)(key >> 32); }
DEVICE int key_index(i64 key) { return (int)key; }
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

DEVICE u32 dot_chunks(uint4 a, uint4 b, u32 sum) {
  if (MEASURE != BYTES)
    return sum + popcount(a.x & b.x) + popcount(a.y & b.y) + popcount(a.z & b.z) + popcount(a.w & b.w);
  return dot_bytes(a.w, b.w, dot_bytes(a.z, b.z, dot_bytes(a.y, b.y, dot_bytes(a.x, b.x, sum))));
}

DEVICE float distance_of(int square) {
  return MEASURE == BYTES ? sqrt((float)square) : (float)(MEASURE == BIT_PAIRS ? square / 2 : square);
}

// The first train row of a span. The grid's second axis cuts the tiles into spans of nearly equal length.
DEVICE int span_start(int span, int tiles) {
  return (span * (tiles / GROUPS(1)) + min(span, tiles % GROUPS(1))) * TRAIN_TILE;
}
