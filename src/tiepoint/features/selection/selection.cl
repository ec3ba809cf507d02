// Between the sorts of a selection with budgets, a work-item makes the next key of one candidate. The low
// half of the keys by group and by turn is the candidate's rank by strength.

KERNEL(ITEMS) key_by_group(GLOBAL const int *count, int most, GLOBAL const u64 *RESTRICT by_strength,
                           GLOBAL const Plane *RESTRICT levels, int level_count, int by_level, int rows,
                           int columns, GLOBAL u64 *RESTRICT keys) {
  int i = GROUP(0) * ITEMS + ITEM;
  if (i >= min(*count, most)) return;
  u32 place = (u32)by_strength[i];
  int index = plane_holding(levels, level_count, place);
  Plane level = levels[index];
  place -= (u32)level.offset;
  i64 y = place / (u32)level.pitch, x = place % (u32)level.pitch;
  i64 row = (2 * y + 1) * rows / (2 * level.height), column = (2 * x + 1) * columns / (2 * level.width);
  keys[i] = (u64)((by_level * index * rows + row) * columns + column) << 32 | i;
}

KERNEL(ITEMS) key_by_turn(GLOBAL const int *count, int most, GLOBAL const u64 *RESTRICT by_group,
                          GLOBAL const float *RESTRICT turn_lengths, int cells, GLOBAL u64 *RESTRICT keys) {
  int i = GROUP(0) * ITEMS + ITEM, rank = 0;
  if (i >= min(*count, most)) return;
  u32 group = by_group[i] >> 32;
  for (int step = 1 << (31 - clz(i | 1)); step; step /= 2)
    if (rank + step <= i && by_group[i - rank - step] >> 32 == group) rank += step;
  keys[i] = (u64)as_uint((float)rank * turn_lengths[group / cells]) << 32 | (u32)by_group[i];
}

KERNEL(ITEMS) key_by_strength(GLOBAL const int *count, int most, GLOBAL const u64 *RESTRICT by_turn,
                              GLOBAL const u64 *RESTRICT by_strength, GLOBAL u64 *RESTRICT keys) {
  int i = GROUP(0) * ITEMS + ITEM;
  if (i < min(*count, most)) keys[i] = by_strength[(u32)by_turn[i]];
}
