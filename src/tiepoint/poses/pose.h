// Poses on a GPU, and the distance between two. metric.py has the formulas.

// Float64 positions are held as two floats each, so that a centimetre survives beside 5,000 km.
// The poses may be rearranged, so the remainder's fourth place holds the bits of a pose's index.
typedef struct {
  float4 position, rotation, remainder;
} Pose;

DEVICE int index_of(Pose pose) { return as_int(pose.remainder.w); }

// The leading 24 bits of a float64, and the rest of it, rounded. What is too large becomes infinite.
DEVICE float2 split_double(u64 bits) {
  int exponent = (int)(bits >> 52 & 2047) - 1023;
  if (exponent < -70) return make_float2(0.0f, 0.0f);
  if (exponent > 127) return make_float2(INFINITE, 0.0f);
  float power = as_float((u32)(bits >> 63) << 31 | (u32)(exponent + 127) << 23);
  float leading = as_float(as_uint(power) | ((u32)(bits >> 29) & 0x7fffff));
  return make_float2(leading, (float)((u32)bits & 0x1fffffff) * 0x1p-52f * power);
}

// The bits of a distance as a float64.
DEVICE u64 double_bits(float distance) {
  if (distance < 0x1p-126f) return 0;
  if (distance == INFINITE) return (u64)2047 << 52;
  return ((u64)as_uint(distance) << 29) + ((u64)(1023 - 127) << 52);
}

// Reads a row of seven float64 if `wide`, else float32. One that is no pose gives false and the identity.
DEVICE bool read_pose(GLOBAL const u32 *rows, int wide, int row, Pose *pose) {
  float2 v[7];
  bool sound = true;
  UNROLL for (int i = 0; i < 7; i++) {
    i64 at = (i64)row * 7 + i;
    v[i] = wide ? split_double(((GLOBAL const u64 *)rows)[at]) : make_float2(as_float(rows[at]), 0.0f);
    sound = sound && fabs(v[i].x) <= LARGEST;
  }
  float x = v[3].x + v[3].y, y = v[4].x + v[4].y, z = v[5].x + v[5].y, w = v[6].x + v[6].y;
  float norm = sqrt(fma(x, x, fma(y, y, fma(z, z, w * w))));
  sound = sound && norm >= SMALLEST_NORM;
  float4 zero = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
  pose->position = pose->remainder = zero;
  pose->rotation = make_float4(0.0f, 0.0f, 0.0f, 1.0f);
  if (sound) {
    pose->position = make_float4(v[0].x, v[1].x, v[2].x, 0.0f);
    pose->remainder = make_float4(v[0].y, v[1].y, v[2].y, 0.0f);
    pose->rotation = make_float4(x / norm, y / norm, z / norm, w / norm);
  }
  pose->remainder.w = as_float(row);
  return sound;
}

DEVICE float squared_length(float x, float y, float z, float w) {
  return fma(x, x, fma(y, y, fma(z, z, w * w)));
}

DEVICE float pose_distance(Pose a, Pose b, float weight) {
  float shift = squared_length((a.position.x - b.position.x) + (a.remainder.x - b.remainder.x),
                               (a.position.y - b.position.y) + (a.remainder.y - b.remainder.y),
                               (a.position.z - b.position.z) + (a.remainder.z - b.remainder.z), 0.0f);
  float4 p = a.rotation, q = b.rotation;
  float chord = fmin(squared_length(p.x - q.x, p.y - q.y, p.z - q.z, p.w - q.w),
                     squared_length(p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w));
  if (PSEUDO) return fma(weight * chord, fma(chord, -0.25f, 1.0f), shift);
  return fma(4.0f * weight, asin(0.5f * sqrt(chord)), sqrt(shift));
}

// A work-item packs one row, and says whether it is no pose.
KERNEL(ITEMS) pack(GLOBAL const u32 *rows, int wide, int start, int stop, GLOBAL Pose *poses,
                   GLOBAL u8 *status) {
  int row = start + GROUP(0) * ITEMS + ITEM;
  if (row >= stop) return;
  Pose pose;
  status[row - start] = read_pose(rows, wide, row, &pose) ? 0 : NO_POSE;
  poses[row] = pose;
}

// A work-item measures one pose against every GROUPS(1)-th query.
KERNEL(ITEMS) measure_all(GLOBAL const Pose *poses, int count, float weight, GLOBAL const Pose *queries,
                          int query_count, GLOBAL u64 *distances) {
  int slot = GROUP(0) * ITEMS + ITEM;
  if (slot >= count) return;
  Pose pose = poses[slot];
  int index = index_of(pose);
  for (int query = GROUP(1); query < query_count; query += GROUPS(1))
    distances[(i64)query * count + index] = double_bits(pose_distance(pose, queries[query], weight));
}
