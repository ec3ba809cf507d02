// From neighbours to matches, under any metric. `forward` is the search from a to b with k = 2: (rows, 2)
// indices, then (rows, 2) distances. In both kernels a work-item takes one row of a.

DEVICE float2 distances_of(GLOBAL const i64 *forward, int rows, int row) {
  return ((GLOBAL const float2 *)(forward + 2 * rows))[row];
}

DEVICE float ratio_of(float2 distances) {
  return distances.y > 0.0f && distances.y < INFINITE ? distances.x / distances.y : 1.0f;
}

// Gives each row that passes its place among those of its work-group, the others -1, and counts them in
// counts[1 + group]. `backward` has the nearest row of a for each row of b.
KERNEL(ITEMS) judge(GLOBAL const i64 *forward, int rows, GLOBAL int *places, GLOBAL int *counts,
                    GLOBAL const i64 *backward, float max_ratio, float max_distance, int mutual) {
  SHARED int scratch[ITEMS];
  int row = GROUP(0) * ITEMS + ITEM, passes = 0, count;
  if (row < rows) {
    float2 distances = distances_of(forward, rows, row);
    passes = ratio_of(distances) < max_ratio && distances.x <= max_distance &&
             (!mutual || backward[forward[2 * row]] == row);
  }
  int place = group_scan(passes, scratch, ITEMS, &count);
  if (row < rows) places[row] = passes ? place : -1;
  if (ITEM == 0) counts[1 + GROUP(0)] = count;
}

// Writes the number of matches to counts[0], and their columns end to end, each of that length: pairs,
// positions in a, positions in b, distances and ratios.
KERNEL(ITEMS) compact(GLOBAL const i64 *forward, int rows, GLOBAL const int *places, GLOBAL int *counts,
                      GLOBAL const float2 *xy_a, GLOBAL const float2 *xy_b, int has_xy_a, int has_xy_b,
                      GLOBAL i64 *pairs) {
  SHARED int scratch[ITEMS];
  int before = 0, total = 0;
  for (int group = ITEM; group < GROUPS(0); group += ITEMS) {
    total += counts[1 + group];
    if (group < GROUP(0)) before += counts[1 + group];
  }
  before = group_sum_int(before, scratch, ITEMS);
  total = group_sum_int(total, scratch, ITEMS);

  int row = GROUP(0) * ITEMS + ITEM;
  if (row == 0) counts[0] = total;
  if (row >= rows || places[row] < 0) return;
  int at = before + places[row];
  i64 partner = forward[2 * row];
  GLOBAL float2 *positions = (GLOBAL float2 *)(pairs + 2 * total);
  GLOBAL float *measures = (GLOBAL float *)(positions + 2 * total);
  float2 distances = distances_of(forward, rows, row);
  pairs[2 * at] = row;
  pairs[2 * at + 1] = partner;
  if (has_xy_a) positions[at] = xy_a[row];
  if (has_xy_b) positions[total + at] = xy_b[partner];
  measures[at] = distances.x;
  measures[total + at] = ratio_of(distances);
}
