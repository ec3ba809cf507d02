// The arithmetic of a MEASURE, on chunks of 16 bytes. See measures.py for what a score is.
//
// Floats sum their differences. Bytes and bits sum a product, and |q - t|^2 = |q|^2 + |t|^2 - 2 q.t is
// exact for them: for bits the product counts those set in both, and that square is the Hamming distance.

#define ON_FLOATS (MEASURE >= SQUARES)

#if ON_FLOATS

typedef float Sum;

DEVICE Sum add_word(u32 a, u32 b, Sum sum) {
  float gap = as_float(a) - as_float(b);
  return MEASURE == MAGNITUDES ? sum + fabs(gap) : fma(gap, gap, sum);
}

// Under cosine a row of zeros is packed as NaN, and scored as being at right angles to all.
DEVICE int score_of(Sum sum, int norms) { return as_int(sum >= 0.0f ? sum : 2.0f); }

DEVICE float distance_of(int score) {
  return MEASURE == SQUARES ? sqrt(as_float(score)) : as_float(score) * (MEASURE == COSINE ? 0.5f : 1.0f);
}

#else

typedef int Sum;

DEVICE Sum add_word(u32 a, u32 b, Sum sum) {
  return MEASURE == BYTES ? dot_bytes(a, b, (u32)sum) : sum + popcount(a & b);
}

DEVICE int score_of(Sum sum, int norms) { return (norms - 2 * sum) >> (MEASURE == BIT_PAIRS); }
DEVICE float distance_of(int score) { return MEASURE == BYTES ? sqrt((float)score) : (float)score; }

#endif

DEVICE Sum add_chunk(uint4 a, uint4 b, Sum sum) {
  return add_word(a.w, b.w, add_word(a.z, b.z, add_word(a.y, b.y, add_word(a.x, b.x, sum))));
}

// A key ranks by score, then by index.
DEVICE i64 make_key(int score, int index) { return (i64)((u64)(u32)score << 32 | (u32)index); }
DEVICE int key_score(i64 key) { return (int)(key >> 32); }
DEVICE int key_index(i64 key) { return (int)key; }

// A search's result is `total` indices, then as many distances. This writes one of each, or the padding.
DEVICE void write_neighbour(GLOBAL i64 *indices, i64 total, i64 at, bool found, int index, int score) {
  indices[at] = found ? index : -1;
  ((GLOBAL float *)(indices + total))[at] = found ? distance_of(score) : INFINITE;
}
