// The buffer in which follow_points leaves the columns of `Tracks`: the twin of `_track_fields` in follow.py.
typedef struct {
  GLOBAL u64 *xy, *displacement;  // the bits of float64
  GLOBAL float4 *gradient;
  GLOBAL float *score;
  GLOBAL u8 *status;
} TrackTable;

DEVICE TrackTable track_table(GLOBAL u64 *buffer, int rows) {
  TrackTable table;
  table.xy = buffer, table.displacement = buffer + 2 * rows;
  table.gradient = (GLOBAL float4 *)(buffer + 4 * rows);
  table.score = (GLOBAL float *)(table.gradient + rows);
  table.status = (GLOBAL u8 *)(table.score + rows);
  return table;
}

#define NOT_A_NUMBER as_float(0x7fc00000)
