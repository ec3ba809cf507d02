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
// Returns reach², enlarged for all the rounding and for the remainders, which the screen leaves out.
DEVICE float squared_reach(float4 position, u64 limit) {
  float reach = PSEUDO ? sqrt(distance_of(limit)) : distance_of(limit);
  reach = fma(fabs(position.x) + fabs(position.y) + fabs(position.z), 0x1p-22f, reach * 1.00001f);
  return fma(reach, reach, 1e-30f);
}

// |Δt|² - (s·q₀·q₁)² + position.w, for a query whose rotation has been multiplied by s.
DEVICE float screen(float4 t, float4 q, float4 position, float4 rotation) {
  float x = t.x - position.x, y = t.y - position.y, z = t.z - position.z;
  float cosine = fma(q.x, rotation.x, fma(q.y, rotation.y, fma(q.z, rotation.z, q.w * rotation.w)));
  return fma(x, x, fma(y, y, fma(z, z, fma(-cosine, cosine, position.w))));
}

DEVICE float4 scaled(float4 v, float s) { return make_float4(v.x * s, v.y * s, v.z * s, v.w * s); }

// Lists a pose if it is within a query's limit. The count goes on past the list's room.
DEVICE void offer(Pose pose, float weight, GLOBAL const Search *searches, int query,
                  GLOBAL int *counts, GLOBAL u64 *keys) {
  Search search = searches[query];
  u64 key = key_of(pose_distance(pose, search.pose, weight), index_of(pose));
  if (key > search.limit) return;
  int place = atomic_add(counts + (i64)query * COUNT_SPACING, 1);
  if (place < search.room) keys[search.start + place] = key;
}

DEVICE bool same_xyz(float4 a, float4 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
DEVICE bool equal(float4 a, float4 b) { return same_xyz(a, b) && a.w == b.w; }

// Whether every query is exactly as far from the one as from the other.
DEVICE bool alike(Pose a, Pose b, float weight) {
  return same_xyz(a.position, b.position) && same_xyz(a.remainder, b.remainder) &&
         (weight == 0.0f || equal(a.rotation, b.rotation) || equal(a.rotation, scaled(b.rotation, -1.0f)));
}

// Lists the keys within the limits among every `stride`-th pose.
//
// A work-item keeps HELD poses in registers. Of a work-group's `batch` queries, only those count that reach the
// box around its poses. They are screened QUERY_TILE at a time, without a branch and with two shared loads
// for HELD pairs. The few pairs that pass wait until the tile's end, when all work-items can share the
// measuring. The tile is as large as lets 16 bits name a pair.
//
// If too many pass, the poses are about equally far, as a parked robot's are. Each work-item then measures
// its own, but a copy of the group's first pose only for the queries that want that one, whose key is lower.
KERNEL(ITEMS) scan(GLOBAL const Pose *RESTRICT poses, int count, int stride, float weight, float stretch,
                   GLOBAL const Search *RESTRICT searches, int query_count, int batch, GLOBAL int *counts,
                   GLOBAL u64 *keys) {
  SHARED float4 positions[ITEMS], rotations[ITEMS];
  SHARED float scratch[ITEMS];
  SHARED int queries[ITEMS];
  SHARED u16 waiting[MOST_WAITING];
  SHARED int waiting_count;
  SHARED u32 want_first[QUERY_TILE / 32];
  int batches = (query_count + batch - 1) / batch, own_query = GROUP(0) % batches * batch + ITEM;
  int first_sample = GROUP(0) / batches * HELD * ITEMS, last_sample = (count - 1) / stride;

  float4 t[HELD], q[HELD];
  UNROLL for (int held = 0; held < HELD; held++) {
    int slot = min(first_sample + held * ITEMS + ITEM, last_sample) * stride;
    t[held] = poses[slot].position, q[held] = poses[slot].rotation;
  }
  GLOBAL const Search *own = searches + min(own_query, query_count - 1);
  float4 own_position = own->pose.position;
  float reach = squared_reach(own_position, own->limit);
  Box box = {t[0], t[0]};
  UNROLL for (int held = 1; held < HELD; held++) box = widened(box, t[held]);
  box = group_box(box, scratch);
  bool reaches = ITEM < batch && own_query < query_count && squared_gap(box, own_position) <= reach;
  int reaching, rank = group_scan(reaches, queries, ITEMS, &reaching);
  if (reaches) {
    own_position.w = stretch * stretch * 0.999996f - reach;
    positions[rank] = own_position, rotations[rank] = scaled(own->pose.rotation, stretch);
    queries[rank] = own_query;
  }

  for (int tile = 0; tile < reaching; tile += QUERY_TILE) {
    int tile_size = min(QUERY_TILE, reaching - tile);
    if (!ITEM) waiting_count = 0;
    if (ITEM < QUERY_TILE / 32) want_first[ITEM] = 0;
    BARRIER();
    for (int first = 0; first < tile_size; first += 32) {
      int end = min(first + 32, tile_size);
      u32 passed[HELD] = {0};
      _Pragma("unroll 4") for (int query = first; query < end; query++) {
        float4 position = positions[tile + query], rotation = rotations[tile + query];
        UNROLL for (int held = 0; held < HELD; held++)
          passed[held] = passed[held] << 1 | as_uint(screen(t[held], q[held], position, rotation)) >> 31;
      }
      UNROLL for (int held = 0; held < HELD; held++) {
        int sample = held * ITEMS + ITEM;
        u32 bits = first_sample + sample <= last_sample ? passed[held] : 0;
        int place = bits ? atomic_add(&waiting_count, popcount(bits)) : 0;
        for (; bits && place < MOST_WAITING; place++) {
          int age = 31 - clz(bits), query = end - 1 - age;
          bits ^= 1u << age;
          waiting[place] = sample * QUERY_TILE + query;
        }
      }
      BARRIER();
    }

    bool crowded = waiting_count > MOST_WAITING;
    if (crowded && ITEM < tile_size) {
      Search search = searches[queries[tile + ITEM]];
      Pose pose = poses[first_sample * stride];
      if (key_of(pose_distance(pose, search.pose, weight), index_of(pose)) <= search.limit)
        atomic_or(want_first + ITEM / 32, 1u << ITEM % 32);
    }
    BARRIER();
    for (int at = ITEM; at < (crowded ? 0 : waiting_count); at += ITEMS) {
      int slot = (first_sample + waiting[at] / QUERY_TILE) * stride;
      offer(poses[slot], weight, searches, queries[tile + waiting[at] % QUERY_TILE], counts, keys);
    }
    int samples = crowded ? min(HELD * ITEMS, last_sample + 1 - first_sample) : 0;
    for (int sample = ITEM; sample < samples; sample += ITEMS) {
      Pose pose = poses[(first_sample + sample) * stride];
      bool copy = alike(pose, poses[first_sample * stride], weight);
      for (int first = 0; first < tile_size; first += 32)
        for (u32 bits = copy ? want_first[first / 32] : ~0u >> max(0, first + 32 - tile_size); bits;) {
          int bit = 31 - clz(bits);
          bits ^= 1u << bit;
          offer(pose, weight, searches, queries[tile + first + bit], counts, keys);
        }
    }
    BARRIER();
  }
}
