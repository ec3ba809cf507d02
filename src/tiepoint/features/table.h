// The buffer in which an extractor's kernels leave their features: the twin of FeatureTable in gpu.py.
typedef struct {
  GLOBAL int *candidates;  // how many were found, even if they did not all fit
  GLOBAL int *count;       // how many features there are, even if they did not all fit
  GLOBAL float2 *xy;
  GLOBAL float *size, *angle, *response;
  GLOBAL int *level;
  GLOBAL u8 *descriptors;
} FeatureTable;

DEVICE FeatureTable feature_table(GLOBAL int *buffer, int rows) {
  FeatureTable table;
  table.candidates = buffer;
  table.count = buffer + 1;
  table.xy = (GLOBAL float2 *)(buffer + TABLE_HEADER_BYTES / 4);
  table.size = (GLOBAL float *)(table.xy + rows);
  table.angle = table.size + rows;
  table.response = table.angle + rows;
  table.level = (GLOBAL int *)(table.response + rows);
  table.descriptors = (GLOBAL u8 *)(table.level + rows);
  return table;
}

// Sorts the stronger candidate first, and of equals the one whose place is lower. response >= 0.
DEVICE u64 candidate_key(float response, u32 place) { return (u64)~as_uint(response) << 32 | place; }
DEVICE float response_of(u64 key) { return as_float(~(u32)(key >> 32)); }
