// A selection whose groups are just a few levels. Their counts tell when the last turn comes, so the keys need
// no sorting but that by strength. Each work-group has a span of them.

DEVICE int span_start(int count, int group) {
  int rounds = (count + GROUPS(0) * ITEMS - 1) / (GROUPS(0) * ITEMS);
  return (int)min((i64)group * rounds * ITEMS, (i64)count);
}

// A work-group counts the keys of each level in its span.
KERNEL(ITEMS) count_levels(GLOBAL const int *counter, int most, GLOBAL const u64 *RESTRICT by_strength,
                           GLOBAL const Plane *RESTRICT levels, int level_count, GLOBAL int *RESTRICT counts) {
  SHARED int own[MOST_LEVELS];
  int count = min(*counter, most), stop = span_start(count, GROUP(0) + 1);
  if (ITEM < level_count) own[ITEM] = 0;
  BARRIER();
  for (int i = span_start(count, GROUP(0)) + ITEM; i < stop; i += ITEMS)
    atomic_add(&own[plane_holding(levels, level_count, (u32)by_strength[i])], 1);
  BARRIER();
  if (ITEM < level_count) counts[GROUP(0) * level_count + ITEM] = own[ITEM];
}

// How many of a level's keys have their turn by a time, which is given as the bits of a float. `share` is
// about 1 / length, and with under 2²¹ keys the estimate from it is at most one off.
DEVICE int turns_by(int time, float length, float share, int keys) {
  float turns = fmin(floor(as_float(max(time, 0)) * share), (float)keys);
  int passed = (as_int(turns * length) <= time) + (as_int((turns + 1.0f) * length) <= time);
  return min((int)turns + passed, keys);
}

// A work-group finds the time of the last turn, eight bits at once, and lists the keys of its span that come
// earlier. Of those that tie with it, the strongest get the room that is left.
KERNEL(ITEMS) keep_turns(GLOBAL const int *counter, int most, GLOBAL const u64 *RESTRICT by_strength,
                         GLOBAL const Plane *RESTRICT levels, int level_count, GLOBAL const int *RESTRICT counts,
                         GLOBAL const float *RESTRICT turn_lengths, int limit, GLOBAL u64 *RESTRICT chosen) {
  SHARED int totals[MOST_LEVELS], before[MOST_LEVELS], early[MOST_LEVELS], in_time[MOST_LEVELS], scratch[ITEMS];
  SHARED float lengths[MOST_LEVELS], shares[MOST_LEVELS];
  SHARED u32 members[MOST_LEVELS * ITEMS / 32];
  int count = min(*counter, most), start = span_start(count, GROUP(0)), stop = span_start(count, GROUP(0) + 1);
  if (start == stop) return;
  if (ITEM < level_count) totals[ITEM] = before[ITEM] = 0, shares[ITEM] = 1.0f / (lengths[ITEM] = turn_lengths[ITEM]);
  BARRIER();
  for (int i = ITEM; i < GROUPS(0) * level_count; i += ITEMS) {
    atomic_add(&totals[i % level_count], counts[i]);
    if (i < GROUP(0) * level_count) atomic_add(&before[i % level_count], counts[i]);
  }
  BARRIER();

  int last = 0, wanted = min(limit, count);
  for (int round = 0; round < 4; round++) {
    int shift = max(23 - 8 * round, 0), time = last + (ITEM << shift) + ((1 << shift) - 1), turns = 0;
    _Pragma("unroll 4") for (int level = 0; level < level_count; level++)
      turns += turns_by(time, lengths[level], shares[level], totals[level]);
    last += group_sum_int(turns < wanted, scratch, ITEMS) << shift;
  }
  if (ITEM < level_count) {
    early[ITEM] = turns_by(last - 1, lengths[ITEM], shares[ITEM], totals[ITEM]);
    in_time[ITEM] = turns_by(last, lengths[ITEM], shares[ITEM], totals[ITEM]);
  }
  BARRIER();
  int room = wanted, early_before = 0, tied_before = 0;
  for (int level = 0; level < level_count; level++) {
    room -= early[level], early_before += min(before[level], early[level]);
    tied_before += max(min(before[level], in_time[level]) - early[level], 0);
  }

  for (int first = start; first < stop; first += ITEMS) {
    bool listed = first + ITEM < stop;
    u64 key = by_strength[min(first + ITEM, stop - 1)];
    int level = plane_holding(levels, level_count, (u32)key), both;
    members[ITEM] = 0;  // a bit for each level and work-item, and MOST_LEVELS is 32
    BARRIER();
    if (listed) atomic_or(&members[level * (ITEMS / 32) + ITEM / 32], 1u << ITEM % 32);
    int rank = before[level];
    BARRIER();
    UNROLL for (int word = 0; word < ITEMS / 32; word++) {
      u32 earlier = word < ITEM / 32 ? ~0u : word == ITEM / 32 ? (1u << ITEM % 32) - 1 : 0;
      rank += popcount(members[level * (ITEMS / 32) + word] & earlier);
    }
    if (listed) atomic_add(&before[level], 1);
    int is_early = listed && rank < early[level], is_tied = listed && !is_early && rank < in_time[level];
    int scanned = group_scan(is_early | is_tied << 16, scratch, ITEMS, &both), tied = tied_before + (scanned >> 16);
    if (is_early || (is_tied && tied < room)) chosen[early_before + (scanned & 0xffff) + min(tied, room)] = key;
    early_before += both & 0xffff, tied_before += both >> 16;
  }
}
