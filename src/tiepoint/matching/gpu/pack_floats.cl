// The `pack_rows` of pack.cl for float32 rows. Eight work-items share a row, each taking every eighth column.
//
// Under cosine rows get the length 1. A row with a value that cannot be used gets the norm NaN, and sets the word
// after the batch. With HALVES, rows are also rounded to float16 and their norms lowered, for bounds.cu.

typedef float Element;
typedef float Partial;
#define BANK GLOBAL float *rows, GLOBAL float *norms, GLOBAL u16 *halves
#define BANK_ARGUMENTS rows, norms, halves

#define COLUMNS (ROW_CHUNKS * 8)
#define LARGEST_HALF 65504.0f

// The largest, or the sum, of the values of a row's work-items.
DEVICE float over_row(float value, LOCAL float *parts, bool largest) {
  parts[ITEM] = value;
  BARRIER();
  value = 0.0f;
  UNROLL for (int i = 0; i < SLAB_CHUNKS; i++) {
    float part = parts[ITEM / SLAB_CHUNKS * SLAB_CHUNKS + i];
    value = largest ? fmax(value, part) : value + part;
  }
  BARRIER();
  return value;
}

DEVICE void pack_rows(GLOBAL const float *RESTRICT a, GLOBAL const float *RESTRICT b, int first_a, int count_a,
                      int first_b, int count_b, int width, GLOBAL Rows *batch, GLOBAL float *RESTRICT rows,
                      GLOBAL float *RESTRICT norms, GLOBAL u16 *RESTRICT halves, LOCAL float *parts) {
  write_pair(batch, first_a, count_a, first_b, count_b);
  int row = first_a + GROUP(0) * (ITEMS / SLAB_CHUNKS) + ITEM / SLAB_CHUNKS, lane = ITEM % SLAB_CHUNKS;
  bool in_b = row >= first_b;
  int source_row = row - (in_b ? first_b : first_a);
  int filled = source_row < (in_b ? count_b : count_a) ? width : 0;
  GLOBAL const float *source = (in_b ? b : a) + (i64)source_row * width;

  float peak = 0.0f, norm = 0.0f;
  _Pragma("unroll 8") for (int column = lane; column < filled; column += SLAB_CHUNKS)
    peak = fmax(peak, fabs(source[column]) <= MAX_VALUE ? fabs(source[column]) : INFINITE);
  peak = over_row(peak, parts, true);
  _Pragma("unroll 8") for (int column = lane; column < filled; column += SLAB_CHUNKS) {
    float value = MEASURE == COSINE ? source[column] / peak : source[column];
    norm = fma(value, value, norm);
  }
  norm = over_row(norm, parts, false);
  bool fits_half = MEASURE == COSINE ? peak > 0.0f : peak <= LARGEST_HALF;

  _Pragma("unroll 8") for (int column = lane; column < COLUMNS; column += SLAB_CHUNKS) {
    float value = column < filled ? source[column] : 0.0f;
    if (MEASURE == COSINE && column < filled) value = value / peak / sqrt(norm);
    rows[(i64)row * COLUMNS + column] = value;
#if HALVES
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(halves[(i64)row * COLUMNS + column]) : "f"(fits_half ? value : 0.0f));
#endif
  }
  float lowered = fits_half ? (MEASURE == COSINE ? 1.0f : norm) * (1.0f - RELATIVE_SLACK) - SLACK : -INFINITE;
  if (peak == INFINITE) batch[2].first = 1;
  if (lane == 0) norms[row] = !filled ? INFINITE : peak == INFINITE ? as_float(0x7fc00000) : lowered;
}
