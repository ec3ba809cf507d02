// Putting the poses in Morton order, so that those which a work-group scans together lie close together.

#define CELL_BITS 10

typedef struct {
  float4 low, high;
} Box;

DEVICE Box widened(Box box, float4 t) {
  Box result = {make_float4(fmin(box.low.x, t.x), fmin(box.low.y, t.y), fmin(box.low.z, t.z), 0.0f),
                make_float4(fmax(box.high.x, t.x), fmax(box.high.y, t.y), fmax(box.high.z, t.z), 0.0f)};
  return result;
}

// The box around those of all work-items. The whole work-group calls.
DEVICE Box group_box(Box box, LOCAL float *scratch) {
  box.low.x = -group_max_float(-box.low.x, scratch, ITEMS);
  box.low.y = -group_max_float(-box.low.y, scratch, ITEMS);
  box.low.z = -group_max_float(-box.low.z, scratch, ITEMS);
  box.high.x = group_max_float(box.high.x, scratch, ITEMS);
  box.high.y = group_max_float(box.high.y, scratch, ITEMS);
  box.high.z = group_max_float(box.high.z, scratch, ITEMS);
  return box;
}

DEVICE float squared_gap(Box box, float4 t) {
  return squared_length(fmax(fmax(box.low.x - t.x, t.x - box.high.x), 0.0f),
                        fmax(fmax(box.low.y - t.y, t.y - box.high.y), 0.0f),
                        fmax(fmax(box.low.z - t.z, t.z - box.high.z), 0.0f), 0.0f);
}

// The number of a cell along one axis, with its bits three apart. `share` is from 0 to 1 inside the grid.
DEVICE u32 spread_cell(float share) {
  u32 cell = (u32)fmin(fmax(share, 0.0f) * (1 << CELL_BITS), (1 << CELL_BITS) - 1.0f), bits = 0;
  UNROLL for (int bit = 0; bit < CELL_BITS; bit++) bits |= (cell & 1u << bit) << 2 * bit;
  return bits;
}

// A work-item gives one pose a key: its cell above its index. The grid of cubes spans a sample of the poses,
// the same for every group, so that a stray pose far away seldom makes the cells coarse.
KERNEL(ITEMS) key_by_cell(GLOBAL const Pose *poses, int count, GLOBAL u64 *keys) {
  SHARED float scratch[ITEMS];
  float4 sampled = poses[(i64)ITEM * count / ITEMS].position;
  Box box = {sampled, sampled};
  box = group_box(box, scratch);
  int slot = GROUP(0) * ITEMS + ITEM;
  if (slot >= count) return;
  Pose pose = poses[slot];
  float side = fmax(box.high.x - box.low.x, box.high.y - box.low.y);
  side = fmax(side, fmax(box.high.z - box.low.z, 1e-20f));
  u32 cell = spread_cell((pose.position.x - box.low.x) / side) |
             spread_cell((pose.position.y - box.low.y) / side) << 1 |
             spread_cell((pose.position.z - box.low.z) / side) << 2;
  keys[slot] = (u64)cell << 32 | (u32)index_of(pose);
}

// A work-item packs the float64 row that one of the sorted keys names.
KERNEL(ITEMS) pack_in_order(GLOBAL const u32 *rows, GLOBAL const u64 *keys, int count, GLOBAL Pose *poses) {
  int slot = GROUP(0) * ITEMS + ITEM;
  if (slot >= count) return;
  Pose pose;
  read_pose(rows, 1, (int)(u32)keys[slot], &pose);
  poses[slot] = pose;
}
