// The count is known only on the device, so the grids are sized for the hardware and stride over the keys.

// A work-group sorts TILE keys at a time with a bitonic network, in which a work-item owns one comparison
// of each step. Larger tiles would leave most of the card idle at the usual tens of thousands of keys.
KERNEL(ITEMS) sort_tiles(GLOBAL u64 *keys, GLOBAL const int *counter, int capacity) {
  SHARED u64 tile[TILE];
  int count = min(*counter, capacity);
  for (int first = GROUP(0) * TILE; first < count; first += GROUPS(0) * TILE) {
    for (int i = ITEM; i < TILE; i += ITEMS) tile[i] = first + i < count ? keys[first + i] : ~(u64)0;
    BARRIER();
    for (int size = 2; size <= TILE; size *= 2)
      for (int gap = size / 2; gap; gap /= 2) {
        int low = 2 * ITEM - (ITEM & (gap - 1));
        u64 a = tile[low], b = tile[low + gap];
        if ((a > b) == !(low & size)) tile[low] = b, tile[low + gap] = a;
        BARRIER();
      }
    for (int i = ITEM; i < TILE; i += ITEMS)
      if (first + i < count) keys[first + i] = tile[i];
  }
}

// Merges each FAN_IN sorted runs into one, of which only the first `limit` keys are kept. A work-item
// places one key, by counting the smaller ones in every run. Its binary searches advance together, so
// that it waits for memory once a step and not once a load.
KERNEL(ITEMS) merge_runs(GLOBAL const u64 *RESTRICT source, GLOBAL u64 *RESTRICT target,
                         GLOBAL const int *counter, int capacity, int run, int limit) {
  int count = min(*counter, capacity);
  for (int index = GROUP(0) * ITEMS + ITEM; index < count; index += GROUPS(0) * ITEMS) {
    int place = index & (run - 1), first = index / run / FAN_IN * FAN_IN * run;
    if (place >= limit) continue;
    u64 key = source[index];
    if (count - first > run) {
      int next[FAN_IN], end[FAN_IN];
      UNROLL for (int other = 0; other < FAN_IN; other++) {
        next[other] = (int)min((i64)first + (i64)other * run, (i64)count);
        end[other] = next[other] + min(min(run, limit), count - next[other]);
      }
      place = 0;
      for (int step = 1 << (31 - clz(min(run, limit))); step; step /= 2) {
        u64 probed[FAN_IN];
        UNROLL for (int other = 0; other < FAN_IN; other++)
          probed[other] = step <= end[other] - next[other] ? source[next[other] + step - 1] : key;
        UNROLL for (int other = 0; other < FAN_IN; other++)
          if (probed[other] < key) next[other] += step, place += step;
      }
    }
    if (place < limit) target[first + place] = key;
  }
}
