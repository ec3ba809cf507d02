typedef u8 Element;
typedef int Partial;
#define BANK GLOBAL uint4 *rows, GLOBAL int *norms
#define BANK_ARGUMENTS rows, norms

// A word of a packed row. A pair of bits becomes one set bit among four, so that two pairs which differ
// do so in exactly two bits.
DEVICE u32 packed_word(GLOBAL const u8 *row, int at, int width) {
  u32 word = 0;
  if (MEASURE == BIT_PAIRS) {
    UNROLL for (int i = 0; i < 8; i++)
      if (at / 2 + i / 4 < width) word |= 1u << (4 * i + (row[at / 2 + i / 4] >> i % 4 * 2 & 3));
  } else {
    UNROLL for (int i = 0; i < 4; i++) word |= at + i < width ? (u32)row[at + i] << 8 * i : 0;
  }
  return word;
}

// Copies sets a and b to a bank, from the rows `first_a` and `first_b` on, padded with zeros so that the
// search tests no bounds. A work-item moves one chunk of each slab of a row, so that neighbours touch
// neighbouring memory.
DEVICE void pack_rows(GLOBAL const u8 *RESTRICT a, GLOBAL const u8 *RESTRICT b, int first_a, int count_a,
                      int first_b, int count_b, int width, GLOBAL Rows *batch, GLOBAL uint4 *RESTRICT rows,
                      GLOBAL int *RESTRICT norms, LOCAL int *squares) {
  write_pair(batch, first_a, count_a, first_b, count_b);
  int row = first_a + GROUP(0) * (ITEMS / SLAB_CHUNKS) + ITEM / SLAB_CHUNKS;
  bool in_b = row >= first_b;
  int source_row = row - (in_b ? first_b : first_a);
  bool real = source_row < (in_b ? count_b : count_a);
  GLOBAL const u8 *source = (in_b ? b : a) + (i64)source_row * width;

  int sum = 0;
  for (int chunk = ITEM % SLAB_CHUNKS; chunk < ROW_CHUNKS; chunk += SLAB_CHUNKS) {
    int at = 16 * chunk;
    uint4 bytes = make_uint4(0, 0, 0, 0);
    if (real && at < (MEASURE == BIT_PAIRS ? 2 * width : width)) {
      if (MEASURE != BIT_PAIRS && width % 16 == 0)
        bytes = ((GLOBAL const uint4 *)source)[chunk];
      else
        bytes = make_uint4(packed_word(source, at, width), packed_word(source, at + 4, width),
                           packed_word(source, at + 8, width), packed_word(source, at + 12, width));
    }
    rows[(i64)row * ROW_CHUNKS + chunk] = bytes;
    sum = add_chunk(bytes, bytes, sum);
  }
  squares[ITEM] = sum;
  BARRIER();
  if (ITEM % SLAB_CHUNKS == 0) {
    UNROLL for (int i = 1; i < SLAB_CHUNKS; i++) sum += squares[ITEM + i];
    norms[row] = real ? sum : NO_SCORE;
  }
}
