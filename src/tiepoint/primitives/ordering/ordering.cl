// The count is known only on the device, so the grids are sized for the hardware and stride over the keys.

// A work-group sorts TILE keys at a time with a bitonic network, in which a work-item owns one comparison
// of each step. Larger tiles would leave most of the card idle at the usual tens of thousands of keys.
KERNEL(ITEMS) sort_tiles(GLOBAL u64 *keys, GLOBAL const int *counter, int capacity) {
  SHARED u64 tile[TILE];
  int count = min(*counter, capacity);
  for (int first = GROUP(0) * TILE; first < count; first += GROUPS(0) * TILE) {
    for (int i = ITEM; i < TILE; i += ITEMS) tile[i] = first + i < count ? keys[first + i] : ~(u64)0;
    BARRIER();
    UNROLL for (int size = 2; size <= TILE; size *= 2)
      UNROLL for (int gap = size / 2; gap; gap /= 2) {
        int low = 2 * ITEM - (ITEM & (gap - 1));
        u64 a = tile[low], b = tile[low + gap];
        if ((a > b) == !(low & size)) tile[low] = b, tile[low + gap] = a;
        BARRIER();
      }
    for (int i = ITEM; i < TILE; i += ITEMS)
      if (first + i < count) keys[first + i] = tile[i];
  }
}

// Merges each `parts` * RUNS_PER_ITEM sorted runs into one, of which only the first `limit` keys are kept. A
// key's place is the count of smaller ones in those runs, and `parts` work-items share that count, so that a
// few thousand keys fill the card. A work-item's binary searches advance together, so that it waits for memory
// once a step and not once a load.
KERNEL(ITEMS) merge_runs(GLOBAL const u64 *RESTRICT source, GLOBAL u64 *RESTRICT target,
                         GLOBAL const int *counter, int capacity, int run, int parts, int limit) {
  SHARED int shares[ITEMS];
  int count = min(*counter, capacity), keys = ITEMS / parts, part = ITEM / keys, kept = min(run, limit);
  for (int start = GROUP(0) * keys; start < count; start += GROUPS(0) * keys) {
    int index = start + (ITEM & (keys - 1)), first = (int)(start & -((i64)run * parts * RUNS_PER_ITEM));
    bool listed = index < count && (index & (run - 1)) < limit;
    u64 key = listed ? source[index] : 0;
    int before[RUNS_PER_ITEM], next[RUNS_PER_ITEM], last[RUNS_PER_ITEM], place = 0;
    UNROLL for (int i = 0; i < RUNS_PER_ITEM; i++) {
      next[i] = before[i] = (int)min(first + (i64)(part * RUNS_PER_ITEM + i) * run, (i64)count) - 1;
      last[i] = before[i] + min(kept, count - 1 - before[i]);
    }
    for (int step = listed && last[0] > before[0] ? 1 << (31 - clz(kept)) : 0; step; step /= 2) {
      UNROLL for (int i = 0; i < RUNS_PER_ITEM; i++) {
        int probe = min(next[i] + step, last[i]);
        if (source[probe] < key) next[i] = probe;
      }
    }
    UNROLL for (int i = 0; i < RUNS_PER_ITEM; i++) place += next[i] - before[i];
    shares[ITEM] = place;
    BARRIER();
    if (part == 0 && listed) {
      for (int other = ITEM + keys; other < ITEMS; other += keys) place += shares[other];
      if (place < limit) target[first + place] = key;
    }
    BARRIER();
  }
}
