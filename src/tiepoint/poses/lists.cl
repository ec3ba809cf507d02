// Starting each query's list of keys, ordering it, and turning it into results.

// The least key from `floor` on among those that this work-item looks after.
DEVICE u64 least_from(GLOBAL const u64 *list, int size, u64 floor) {
  u64 least = NO_KEY;
  for (int at = ITEM; at < size; at += ITEMS) {
    u64 key = list[at];
    if (key >= floor && key < least) least = key;
  }
  return least;
}

// Brings the k least keys of a list to its front, in order. The whole work-group calls.
DEVICE void order_list(GLOBAL u64 *list, int size, int k, LOCAL u64 *scratch) {
  int rounds = k <= FEW ? min(k, size) : 0, unsorted = k <= FEW ? 0 : size;
  // A few are drawn one by one.
  u64 offered = rounds ? least_from(list, size, 0) : NO_KEY, kept = NO_KEY;
  for (int rank = 0; rank < rounds; rank++) {
    u64 least = group_min_u64(offered, scratch, ITEMS);
    if (ITEM == rank) kept = least;
    if (offered == least) offered = least_from(list, size, least + 1);
  }
  if (ITEM < rounds) list[ITEM] = kept;
  GLOBAL_BARRIER();
  // Many are sorted by a bitonic network. All its comparisons point one way, so it needs no padding.
  for (int run = 1; run < unsorted; run *= 2)
    for (int gap = run; gap; gap /= 2) {
      for (int pair = ITEM; 2 * pair - (pair & (gap - 1)) < size; pair += ITEMS) {
        int low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == run ? 2 * run - 1 : gap);
        if (high >= size) continue;
        u64 a = list[low], b = list[high];
        if (a > b) list[low] = b, list[high] = a;
      }
      GLOBAL_BARRIER();
    }
}

// Writes `places` results from an ordered list, padded if it is shorter.
DEVICE void write_results(GLOBAL const u64 *list, int size, int places, GLOBAL i64 *indices,
                          GLOBAL u64 *distances) {
  for (int rank = ITEM; rank < places; rank += ITEMS) {
    u64 key = rank < size ? list[rank] : NO_KEY;
    indices[rank] = (int)(u32)key;
    distances[rank] = double_bits(distance_of(key));
  }
}

// A work-group starts the k-nearest search of one query. Every `stride`-th pose goes to one of `buckets`,
// of which the screen picks the most promising. The first limit is the k-th key among those picked.
KERNEL(ITEMS) seed(GLOBAL const Pose *RESTRICT poses, int count, int stride, float weight, float stretch,
                   GLOBAL const u32 *rows, int wide, int first_row, int k, int room,
                   GLOBAL Search *searches, GLOBAL int *counts, GLOBAL u64 *keys, GLOBAL u8 *status) {
  SHARED u64 scratch[ITEMS];
  int query = GROUP(0), samples = (count + stride - 1) / stride;
  int buckets = min(min(samples, room), max(ITEMS, 8 * k));
  Search search;
  bool sound = read_pose(rows, wide, first_row + query, &search.pose);
  search.start = query * room, search.room = room;
  GLOBAL u64 *list = keys + search.start;
  float4 rotation = scaled(search.pose.rotation, stretch);
  for (int bucket = ITEM; bucket < buckets; bucket += ITEMS) {
    int picked = bucket * stride;
    float least = INFINITE;
    _Pragma("unroll 8") for (int sample = bucket; sample < samples; sample += buckets) {
      GLOBAL const Pose *pose = poses + sample * stride;
      float value = screen(pose->position, pose->rotation, search.pose.position, rotation);
      if (value < least) least = value, picked = sample * stride;
    }
    list[bucket] = key_of(pose_distance(poses[picked], search.pose, weight), index_of(poses[picked]));
  }
  GLOBAL_BARRIER();
  order_list(list, buckets, k, scratch);
  if (ITEM) return;
  search.limit = buckets >= k ? list[k - 1] : NO_KEY;
  searches[query] = search;
  counts[(i64)query * COUNT_SPACING] = 0;
  status[query] = sound ? 0 : NO_POSE;
}

// A work-group takes one query's k nearest from what a scan has listed, and lowers its limit to the k-th.
// That is a true limit even if the list overflowed, though the results are then not yet final.
KERNEL(ITEMS) keep_nearest(GLOBAL Search *searches, GLOBAL int *counts, GLOBAL u64 *keys, int k,
                           GLOBAL i64 *indices, int first_index, GLOBAL u64 *distances, int first_distance,
                           GLOBAL u8 *status) {
  SHARED u64 scratch[ITEMS];
  int query = GROUP(0), found = counts[(i64)query * COUNT_SPACING], size = min(found, searches[query].room);
  GLOBAL u64 *list = keys + searches[query].start;
  order_list(list, size, k, scratch);
  write_results(list, size, k, indices + first_index + query * k, distances + first_distance + query * k);
  if (ITEM) return;
  if (size >= k) searches[query].limit = list[k - 1];
  counts[(i64)query * COUNT_SPACING] = 0;
  if (status[query] != NO_POSE) status[query] = found > size ? OVERFLOWED : 0;
}

// A work-item starts the radius search of one query, whose list lies between two offsets.
KERNEL(ITEMS) open_lists(GLOBAL const Pose *queries, int query_count, float radius, GLOBAL const i64 *offsets,
                         GLOBAL Search *searches, GLOBAL int *counts) {
  int query = GROUP(0) * ITEMS + ITEM;
  if (query >= query_count) return;
  Search search = {queries[query], key_of(radius, -1), (int)offsets[query],
                   (int)(offsets[query + 1] - offsets[query])};
  searches[query] = search;
  counts[(i64)query * COUNT_SPACING] = 0;
}

// A work-group turns all of one query's list into results.
KERNEL(ITEMS) keep_all(GLOBAL const Search *searches, GLOBAL u64 *keys, GLOBAL i64 *indices,
                       GLOBAL u64 *distances) {
  SHARED u64 scratch[ITEMS];
  int start = searches[GROUP(0)].start, size = searches[GROUP(0)].room;
  order_list(keys + start, size, size, scratch);
  write_results(keys + start, size, size, indices + start, distances + start);
}
