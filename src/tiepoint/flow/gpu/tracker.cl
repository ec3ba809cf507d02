// What a tracker does between following its points and showing them: the twin of cpu/tracker.py.

// The buffer with the points of one frame: the twin of `_Side` in tracker.py.
typedef struct {
  GLOBAL int *count;
  GLOBAL i64 *next_id, *ids;
  GLOBAL float2 *xy, *previous_xy, *guess;
  GLOBAL int *age;
} PointTable;

DEVICE PointTable point_table(GLOBAL i64 *buffer, int rows) {
  PointTable table;
  table.count = (GLOBAL int *)buffer, table.next_id = buffer + 1, table.ids = buffer + 2;
  table.xy = (GLOBAL float2 *)(table.ids + rows), table.previous_xy = table.xy + rows;
  table.guess = table.previous_xy + rows, table.age = (GLOBAL int *)(table.guess + rows);
  return table;
}

// Infinite for a lost point.
DEVICE float2 moved_to(PointTable old, TrackTable tracks, int point) {
  float2 xy = old.xy[point];
  return make_float2(xy.x + narrowed(tracks.displacement[2 * point]),
                     xy.y + narrowed(tracks.displacement[2 * point + 1]));
}

// A work-group decides whether one point stays. Its work-items share the other points, to count those that were
// found and the older ones that crowd it, and then the rows of pixels that it takes.
KERNEL(HOLD_ITEMS) hold_points(GLOBAL i64 *before, GLOBAL u64 *followed, int rows, GLOBAL const u8 *mask,
                               int masked, int height, int width, float distance, GLOBAL Tally *tally,
                               GLOBAL u8 *held) {
  SHARED int scratch[HOLD_ITEMS];
  PointTable old = point_table(before, rows);
  TrackTable tracks = track_table(followed, rows);
  int point = GROUP(0), count = *old.count, found = 0, crowding = 0;
  if (point >= count) return;
  float2 xy = moved_to(old, tracks, point);
  float nearest = distance * CROWDED;
  for (int other = ITEM; other < count; other += HOLD_ITEMS) {
    float2 there = moved_to(old, tracks, other);
    float dx = there.x - xy.x, dy = there.y - xy.y;
    found += fabs(there.x) < INFINITE, crowding += other < point && fma(dx, dx, dy * dy) < nearest * nearest;
  }
  found = group_sum_int(found, scratch, HOLD_ITEMS), crowding = group_sum_int(crowding, scratch, HOLD_ITEMS);
  bool stays = fabs(xy.x) < INFINITE && !crowding && found * POINTS_PER_CHANCE_MATCH >= count;
  if (stays && masked) stays = mask[min((int)rint(xy.y), height - 1) * width + min((int)rint(xy.x), width - 1)];
  if (ITEM == 0) held[point] = stays, atomic_add(&tally->held, (int)stays);
  if (stays) take_pixels(tally, height, width, xy, distance, 1, ITEM, HOLD_ITEMS);
}

// A work-group lists ITEMS of the new corners, which come after all the points that stay. Then it moves those that
// stay of ITEMS old rows up to their new rows, which it finds by counting those before them.
KERNEL(ITEMS) list_points(GLOBAL i64 *before, GLOBAL u64 *followed, int rows, GLOBAL const u8 *held,
                          GLOBAL const Tally *tally, GLOBAL const float2 *corners, GLOBAL i64 *after) {
  SHARED int scratch[ITEMS];
  PointTable old = point_table(before, rows), table = point_table(after, rows);
  int point = GROUP(0) * ITEMS + ITEM, count = *old.count, earlier = 0, total;
  if (point < tally->count) {
    int row = tally->held + point;
    table.ids[row] = *old.next_id + point, table.age[row] = 0;
    table.xy[row] = corners[point];
    table.previous_xy[row] = table.guess[row] = make_float2(NOT_A_NUMBER, NOT_A_NUMBER);
  }
  if (point == 0) *table.count = tally->held + tally->count, *table.next_id = *old.next_id + tally->count;

  for (int other = ITEM; other < min(GROUP(0) * ITEMS, count); other += ITEMS) earlier += held[other];
  int stays = point < count && held[point], row = group_sum_int(earlier, scratch, ITEMS);
  row += group_scan(stays, scratch, ITEMS, &total);
  if (stays) {
    float2 from = old.xy[point], to = moved_to(old, track_table(followed, rows), point);
    table.ids[row] = old.ids[point], table.age[row] = old.age[point] + 1;
    table.xy[row] = to, table.previous_xy[row] = from;
    table.guess[row] = make_float2((to.x - from.x) * LEAD, (to.y - from.y) * LEAD);
  }
}
