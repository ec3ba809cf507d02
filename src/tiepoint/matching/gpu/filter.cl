// From neighbours to matches, under any metric. `forward` is the search from a to b with k = 2, and has
// `rows` rows for each pair of the batch. In both kernels a work-item takes one row of a.

DEVICE float2 distances_of(GLOBAL const i64 *forward, int rows, int at) {
  return ((GLOBAL const float2 *)(forward + 2 * PAIRS * rows))[at];
}

DEVICE float ratio_of(float2 distances, float lone_ratio) {
  return distances.y == INFINITE ? lone_ratio : distances.y > 0.0f ? distances.x / distances.y : 1.0f;
}

// Gives each row that passes its place among those of its work-group, the others -1, and counts them.
// For the mutual test, the low halves of `backward` have the nearest row of a for each row of b, with
// `backward_rows` for each pair; without the test that is 0.
KERNEL(ITEMS) judge(GLOBAL const Rows *batch, GLOBAL const i64 *forward, int rows, float lone_ratio,
                    GLOBAL int *places, GLOBAL int *counts, GLOBAL const i64 *backward, int backward_rows,
                    float max_ratio, float max_distance) {
  SHARED int scratch[ITEMS];
  int row = GROUP(0) * ITEMS + ITEM, at = PAIR * rows + row, passes = 0, count;
  if (row < rows_of(batch, 0).length) {
    float2 distances = distances_of(forward, rows, at);
    i64 partner = forward[2 * at];
    passes = partner >= 0 && ratio_of(distances, lone_ratio) < max_ratio && distances.x <= max_distance &&
             (!backward_rows || (int)backward[PAIR * backward_rows + partner] == row);
  }
  int place = group_scan(passes, scratch, ITEMS, &count);
  if (row < rows) places[at] = passes ? place : -1;
  if (ITEM == 0) counts[PAIR * GROUPS(0) + GROUP(0)] = count;
}

// Writes the batch's matches end to end, in the columns of `result` that start at the given bytes, and at its
// start the end of each pair's matches. The position of the bank's row r is xy[shift + r], on a side that has any.
KERNEL(ITEMS) compact(GLOBAL const Rows *batch, GLOBAL const i64 *forward, int rows, float lone_ratio,
                      GLOBAL const int *places, GLOBAL const int *counts, GLOBAL const float2 *xy_a, int shift_a,
                      int has_xy_a, GLOBAL const float2 *xy_b, int shift_b, int has_xy_b, GLOBAL u8 *result,
                      i64 pairs_at, i64 distances_at, i64 ratios_at, i64 xy_a_at, i64 xy_b_at) {
  SHARED int scratch[ITEMS];
  int own = PAIR * GROUPS(0) + GROUP(0), before = 0;
  for (int group = ITEM; group < own; group += ITEMS) before += counts[group];
  before = group_sum_int(before, scratch, ITEMS);
  if (ITEM == 0 && GROUP(0) == GROUPS(0) - 1) ((GLOBAL int *)result)[PAIR] = before + counts[own];

  int row = GROUP(0) * ITEMS + ITEM, at = PAIR * rows + row;
  if (row >= rows || places[at] < 0) return;
  int match = before + places[at];
  i64 partner = forward[2 * at];
  float2 distances = distances_of(forward, rows, at);
  GLOBAL i64 *pair = (GLOBAL i64 *)(result + pairs_at) + 2 * match;
  pair[0] = row, pair[1] = partner;
  ((GLOBAL float *)(result + distances_at))[match] = distances.x;
  ((GLOBAL float *)(result + ratios_at))[match] = ratio_of(distances, lone_ratio);
  if (has_xy_a) ((GLOBAL float2 *)(result + xy_a_at))[match] = xy_a[shift_a + rows_of(batch, 0).first + row];
  if (has_xy_b) ((GLOBAL float2 *)(result + xy_b_at))[match] = xy_b[shift_b + rows_of(batch, 1).first + partner];
}
