// Keeping corners apart, and listing them: the twin of the kernels in cpu.py.
#define WORDS (ITEMS / 32)

// One work-group goes through the sorted candidates, a work-item to each of a batch. Those on taken or masked pixels
// are out at once. Each of the others notes its rivals, the stronger ones of the batch that are near. Then, round
// by round, it is dropped if a rival is kept, and kept when all its rivals are dropped. That ends as the CPU's one
// pass does, mostly after a few rounds.
KERNEL(ITEMS) keep_apart(GLOBAL const u64 *RESTRICT sorted, int capacity, GLOBAL const float2 *RESTRICT places,
                         int height, int width, float distance, int subpixel, int wanted, GLOBAL Tally *tally,
                         GLOBAL u64 *RESTRICT keys, GLOBAL float2 *RESTRICT xy) {
  SHARED float2 positions[ITEMS];
  SHARED u32 kept[WORDS], open[WORDS];
  int candidates = tally->count, count = min(candidates, capacity), room = wanted - tally->held, total = 0;
  int word = ITEM / 32;
  u32 bit = 1u << ITEM % 32;
  for (int first = 0; first < count && total < room; first += ITEMS) {
    if (ITEM < WORDS) kept[ITEM] = open[ITEM] = 0;
    GLOBAL_BARRIER();
    u64 key = sorted[min(first + ITEM, count - 1)];
    float2 position = positions[ITEM] = places[min(first + ITEM, count - 1)];
    int x = (int)rint(position.x), y = (int)rint(position.y);
    // An atomic read, since a cache may hold the word from before the last batch.
    bool undecided = first + ITEM < count && x >= 0 &&
                     !(atomic_or(taken_row(tally, width, y) + x / 32, 0u) >> x % 32 & 1);
    if (undecided) atomic_or(&open[word], bit);
    BARRIER();

    u32 rivals[WORDS];
    UNROLL for (int w = 0; w < WORDS; w++) {
      rivals[w] = 0;
      if (!undecided || w > word) continue;
      UNROLL for (int i = 0; i < 32; i++)
        rivals[w] |= (u32)is_near(positions[32 * w + i], x, y, distance, subpixel) << i;
      if (w == word) rivals[w] &= bit - 1;
    }
    for (u32 any_open = 1; any_open;) {
      u32 beaten = 0, waiting = 0;
      any_open = 0;
      UNROLL for (int w = 0; w < WORDS; w++)
        beaten |= rivals[w] & kept[w], waiting |= rivals[w] & open[w], any_open |= open[w];
      BARRIER();
      if (undecided && (beaten || !waiting)) {
        if (!beaten) atomic_or(&kept[word], bit);
        atomic_add(&open[word], -bit), undecided = false;
      }
      BARRIER();
    }

    int slot = total + popcount(kept[word] & (bit - 1));
    UNROLL for (int w = 0; w < WORDS; w++) slot += w < word ? popcount(kept[w]) : 0, total += popcount(kept[w]);
    if (kept[word] & bit && slot < room) {
      keys[slot] = key, xy[slot] = position;
      if (total < room && first + ITEMS < count) take_pixels(tally, height, width, position, distance, subpixel, 0, 1);
    }
    BARRIER();
  }
  GLOBAL_BARRIER();
  if (ITEM == 0) tally->candidates = candidates, tally->count = min(total, room);
}

// A work-item makes one chosen key a row of the table.
KERNEL(ITEMS) list_corners(GLOBAL const u64 *RESTRICT keys, int limit, GLOBAL const Tally *tally,
                           GLOBAL const float2 *RESTRICT xy, GLOBAL int *features, int rows) {
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0) * ITEMS + ITEM, count = min(tally->count, limit);
  if (row == 0) *table.candidates = tally->candidates, *table.count = count;
  if (row >= count) return;
  table.xy[row] = xy[row];
  table.size[row] = BLOCK + 2, table.angle[row] = 0.0f, table.level[row] = 0;
  table.response[row] = response_of(keys[row]);
}
