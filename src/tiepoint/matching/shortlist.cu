// The twin of shortlist.cl on int8 tensor cores.
//
// A work-group meets a tile of queries with a span of train rows. Each warp keeps a slab of 64 queries in
// registers, as many as leave room for the sums, and the train rows stream through shared memory in steps
// of one slab of 32 rows. In mma's layout the four lanes of a quad share a query and hold two columns each
// of a product; columns are dealt so that over a step's four products each lane gets one whole bundle.
// A dot product does not mind the order of its bytes, so both operands are read as whole chunks.

constexpr int WARP_QUERIES = QUERY_TILE / (SHORTLIST_ITEMS / 32);
constexpr int LANE_QUERIES = WARP_QUERIES / 8;  // query q of a lane is row 8 q + quad of its warp
constexpr int STEP_ROWS = 4 * BUNDLE;
constexpr int STAGE_STEPS = TRAIN_TILE / STEP_ROWS;
// Within a run of rows a key fits 32 bits: the score, then the bundle's place among those of its lane.
constexpr int PLACE_BITS = 31 - SCORE_BITS;
constexpr int RUN_ROWS = STEP_ROWS << PLACE_BITS;

struct Stage {
  uint4 chunks[STAGE_STEPS][STEP_ROWS * SLAB_CHUNKS];
  int norms[STAGE_STEPS][STEP_ROWS];
};

// Odd rows swap their halves, so that the two rows that are read together share no bank.
DEVICE int staged_at(int row, int chunk) { return row * SLAB_CHUNKS + (chunk ^ row % 2 * 4); }

template <typename T>
DEVICE void copy_async(T *shared, const T *global) {
  u32 address = __cvta_generic_to_shared(shared);
  if (sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(global));
}

// Starts the copy of a stage. Steps go through the slabs of 32 rows, then on to the next rows.
DEVICE void fetch(Stage &stage, const uint4 *rows, const int *norms, u32 first_step) {
  UNROLL for (u32 s = 0; s < STAGE_STEPS; s++) {
    u32 step = first_step + s;
    const uint4 *slab = rows + step / SLABS * STEP_ROWS * ROW_CHUNKS + step % SLABS * SLAB_CHUNKS;
    UNROLL for (u32 i = 0; i < STEP_ROWS * SLAB_CHUNKS; i += SHORTLIST_ITEMS) {
      u32 row = (i + threadIdx.x) / SLAB_CHUNKS, chunk = threadIdx.x % SLAB_CHUNKS;
      copy_async(&stage.chunks[s][staged_at(row, chunk)], slab + row * ROW_CHUNKS + chunk);
    }
  }
  u32 s = threadIdx.x / STEP_ROWS, row = threadIdx.x % STEP_ROWS;
  copy_async(&stage.norms[s][row], norms + (first_step + s) / SLABS * STEP_ROWS + row);
}

#if MEASURE == BYTES
#define PRODUCT "m16n8k32.row.col.s32.u8.u8.s32"
#else
#define PRODUCT "m16n8k256.row.col.s32.b1.b1.s32.and.popc"
#endif

// Adds to 16 x 8 sums the products over 32 bytes; a lane gives two words of an upper and a lower query.
DEVICE void mma(int (&sums)[4], u32 upper0, u32 lower0, u32 upper1, u32 lower1, u32 train0, u32 train1) {
  asm("mma.sync.aligned." PRODUCT " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper0), "r"(lower0), "r"(upper1), "r"(lower1), "r"(train0), "r"(train1));
}

DEVICE void multiply(int (&sums)[4], uint4 upper, uint4 lower, uint4 train) {
  mma(sums, upper.x, lower.x, upper.y, lower.y, train.x, train.y);
  mma(sums, upper.z, lower.z, upper.w, lower.w, train.z, train.w);
}

DEVICE void load_queries(uint4 (&held)[LANE_QUERIES][2], const uint4 *slab) {
  UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
    held[q][0] = slab[8 * q * ROW_CHUNKS];
    held[q][1] = slab[8 * q * ROW_CHUNKS + 4];
  }
}

// The best two of a query among the keys of a quad's four lanes.
DEVICE TwoKeys merge_quad(int best, int second, int first_row) {
  auto widen = [=](int key) {
    return make_key(key >> PLACE_BITS, first_row + (key & (1 << PLACE_BITS) - 1) * STEP_ROWS);
  };
  TwoKeys keys = {widen(best), widen(second)};
  UNROLL for (int other = 1; other < 4; other *= 2) {
    TwoKeys theirs = {__shfl_xor_sync(~0u, keys.best, other), __shfl_xor_sync(~0u, keys.second, other)};
    keys = merge_two(keys, theirs);
  }
  return keys;
}

extern "C" __global__ void __launch_bounds__(SHORTLIST_ITEMS, 2)
    shortlist(const uint4 *RESTRICT rows, const int *RESTRICT norms, int first_query, int first_train,
              TwoKeys *RESTRICT shortlists, int train_tiles) {
  SHARED Stage stages[2];
  int lane = threadIdx.x % 4, quad = threadIdx.x % 32 / 4;
  int query = GROUP(0) * QUERY_TILE + threadIdx.x / 32 * WARP_QUERIES + quad;
  const uint4 *queries = rows + (i64)(first_query + query) * ROW_CHUNKS + lane;
  TwoKeys *kept = shortlists + (i64)GROUP(1) * GROUPS(0) * QUERY_TILE + query;
  int start = span_start(GROUP(1), train_tiles), stop = span_start(GROUP(1) + 1, train_tiles);

  uint4 held[LANE_QUERIES][2];
  if (SLABS == 1) load_queries(held, queries);

  for (int run = start; run < stop; run += RUN_ROWS) {
    const uint4 *trains = rows + (i64)(first_train + run) * ROW_CHUNKS;
    const int *train_norms = norms + first_train + run;
    u32 steps = min(RUN_ROWS, stop - run) / STEP_ROWS * SLABS;
    int best[LANE_QUERIES], second[LANE_QUERIES], sums[LANE_QUERIES / 2][4][4];
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) best[q] = second[q] = 0x7fffffff;

    fetch(stages[0], trains, train_norms, 0);
    for (u32 first_step = 0, turn = 0; first_step < steps; first_step += STAGE_STEPS, turn ^= 1) {
      asm volatile("cp.async.wait_all;" ::: "memory");
      BARRIER();
      if (first_step + STAGE_STEPS < steps)
        fetch(stages[turn ^ 1], trains, train_norms, first_step + STAGE_STEPS);
      const Stage &stage = stages[turn];

      UNROLL for (u32 s = 0; s < STAGE_STEPS; s++) {
        u32 slab = (first_step + s) % SLABS, place = (first_step + s) / SLABS;
        if (SLABS > 1) load_queries(held, queries + slab * SLAB_CHUNKS);
        UNROLL for (int p = 0; p < 4; p++) {
          int row = quad / 2 * BUNDLE + 2 * p + quad % 2;
          uint4 low = stage.chunks[s][staged_at(row, lane)], high = stage.chunks[s][staged_at(row, lane + 4)];
          UNROLL for (int q = 0; q < LANE_QUERIES; q += 2) {
            UNROLL for (int i = 0; i < 4; i++) sums[q / 2][p][i] = slab ? sums[q / 2][p][i] : 0;
            multiply(sums[q / 2][p], held[q][0], held[q + 1][0], low);
            if (USED_CHUNKS > 4) multiply(sums[q / 2][p], held[q][1], held[q + 1][1], high);
          }
        }
        if (slab != SLABS - 1) continue;
        UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
          int score = 0x7fffffff;
          UNROLL for (int t = 0; t < BUNDLE; t++)
            score = min(score, stage.norms[s][lane * BUNDLE + t] - 2 * sums[q / 2][t / 2][q % 2 * 2 + t % 2]);
          int key = score * (1 << PLACE_BITS) + place;
          second[q] = min(second[q], max(best[q], key));
          best[q] = min(best[q], key);
        }
      }
    }
    BARRIER();  // the next run overwrites the stages

    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      TwoKeys keys = merge_quad(best[q], second[q], run + lane * BUNDLE);
      if (lane == 0) kept[8 * q] = run == start ? keys : merge_two(kept[8 * q], keys);
    }
  }
}
