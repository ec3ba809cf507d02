// Finding the poses that are within each query's limit.

// A key holds a distance's bits above a pose's index, so keys are distinct and sort as neighbours do.
#define NO_KEY ((u64)0x7f800000 << 32 | 0xffffffff)  // infinitely far, at index -1

DEVICE u64 key_of(float distance, int index) { return (u64)as_uint(distance) << 32 | (u32)index; }
DEVICE float distance_of(u64 key) { return as_float((u32)(key >> 32)); }

// A query, and its list in the buffer of keys. No key above `limit` is wanted.
typedef struct {
  Pose pose;
  u64 limit;
  int start, room;
} Search;

// With s = stretch, both metrics have |Δt|² + s² - (s·q₀·q₁)² <= reach² for every pose within the limit.
// Returns a value that |Δt|² - (s·q₀·q₁)² then stays below, for all its rounding and without remainders.
DEVICE float screen_bound(float4 position, u64 limit, float stretch) {
  float reach = PSEUDO ? sqrt(distance_of(limit)) : distance_of(limit);
  reach = fma(fabs(position.x) + fabs(position.y) + fabs(position.z), 0x1p-22f, reach * 1.00001f);
  return fma(reach, reach, 1e-30f) - stretch * stretch * 0.999996f;
}

// Lists the keys within the limits among every `stride`-th pose. `counts` goes on past a list's room.
//
// A work-item keeps HELD poses in registers and screens them against its group's QUERY_TILE queries, 32 at
// a time: twelve operations a pair and no branch, with two shared loads for HELD pairs. It then measures
// the few pairs that passed. The tile is large enough that loading the poses costs little.
KERNEL(ITEMS) scan(GLOBAL const Pose *RESTRICT poses, int count, int stride, float weight, float stretch,
                   GLOBAL const Search *RESTRICT searches, int query_count, GLOBAL int *counts,
                   GLOBAL u64 *keys) {
  SHARED float4 positions[QUERY_TILE], rotations[QUERY_TILE];
  int tiles = (query_count + QUERY_TILE - 1) / QUERY_TILE;
  int first_query = GROUP(0) % tiles * QUERY_TILE, tile_size = min(QUERY_TILE, query_count - first_query);
  int first_sample = GROUP(0) / tiles * HELD * ITEMS + ITEM, last_sample = (count - 1) / stride;

  float4 t[HELD], q[HELD];
  UNROLL for (int held = 0; held < HELD; held++) {
    int index = min(first_sample + held * ITEMS, last_sample) * stride;
    t[held] = poses[index].position, q[held] = poses[index].rotation;
  }
  if (ITEM < tile_size) {
    GLOBAL const Search *search = searches + first_query + ITEM;
    float4 position = search->pose.position, r = search->pose.rotation;
    position.w = -screen_bound(position, search->limit, stretch);
    positions[ITEM] = position;
    rotations[ITEM] = make_float4(r.x * stretch, r.y * stretch, r.z * stretch, r.w * stretch);
  }
  BARRIER();

  for (int first = 0; first < tile_size; first += 32) {
    int end = min(first + 32, tile_size);
    u32 passed[HELD] = {0};
    _Pragma("unroll 4") for (int query = first; query < end; query++) {
      float4 p = positions[query], r = rotations[query];
      UNROLL for (int held = 0; held < HELD; held++) {
        float x = t[held].x - p.x, y = t[held].y - p.y, z = t[held].z - p.z;
        float cosine = fma(q[held].x, r.x, fma(q[held].y, r.y, fma(q[held].z, r.z, q[held].w * r.w)));
        float excess = fma(x, x, fma(y, y, fma(z, z, fma(-cosine, cosine, p.w))));
        passed[held] = passed[held] << 1 | as_uint(excess) >> 31;
      }
    }
    UNROLL for (int held = 0; held < HELD; held++) {
      int sample = first_sample + held * ITEMS;
      for (u32 bits = sample <= last_sample ? passed[held] : 0; bits;) {
        int age = 31 - clz(bits), query = first_query + end - 1 - age;
        bits ^= 1u << age;
        Search search = searches[query];
        u64 key = key_of(pose_distance(poses[sample * stride], search.pose, weight), sample * stride);
        if (key > search.limit) continue;
        int place = atomic_add(counts + query, 1);
        if (place < search.room) keys[search.start + place] = key;
      }
    }
  }
}
