// The products of a tile of queries with a run of train rows, on tensor cores.
//
// Each warp keeps 64 queries in registers, as many as leave room for the sums, and the train rows stream
// through shared memory in steps of one slab of 32 rows. In mma's layout the four lanes of a quad share a
// query and hold two columns each of a product; columns are dealt so that over a step's four products each
// lane gets one whole bundle. A dot product does not mind the order of its terms, so both operands are read
// as whole chunks, and one layout serves bits, bytes and float16.

constexpr int WARP_QUERIES = QUERY_TILE / (SWEEP_ITEMS / 32);
constexpr int LANE_QUERIES = WARP_QUERIES / 8;  // query q of a lane is row 8 q + quad of its warp
constexpr int STEP_ROWS = 4 * BUNDLE;
constexpr int STAGE_STEPS = TRAIN_TILE / STEP_ROWS;
constexpr int HELD_SLABS = SLABS <= 2 ? SLABS : 1;  // wider queries are read again at every step

#define SWEEP_KERNEL extern "C" __global__ void __launch_bounds__(SWEEP_ITEMS, 2)
#define LANE ((int)threadIdx.x % 4)
#define QUAD ((int)threadIdx.x % 32 / 4)
#define LANE_QUERY (GROUP(0) * QUERY_TILE + ITEM / 32 * WARP_QUERIES + QUAD)  // a lane's query 0

#if ON_FLOATS
#define PRODUCT "m16n8k16.row.col.f32.f16.f16.f32"
#define IN_REGISTER "+f"
#elif MEASURE == BYTES
#define PRODUCT "m16n8k32.row.col.s32.u8.u8.s32"
#define IN_REGISTER "+r"
#else
#define PRODUCT "m16n8k256.row.col.s32.b1.b1.s32.and.popc"
#define IN_REGISTER "+r"
#endif

// A lane's products of its queries with its bundle, in mma's layout.
struct Products {
  Sum sums[LANE_QUERIES / 2][4][4];
  __device__ Sum of(int q, int t) const { return sums[q / 2][t / 2][q % 2 * 2 + t % 2]; }
};

struct Stage {
  uint4 chunks[STAGE_STEPS][STEP_ROWS * SLAB_CHUNKS];
  Sum norms[STAGE_STEPS][STEP_ROWS];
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
DEVICE void fetch(Stage &stage, const uint4 *rows, const Sum *norms, u32 first_step) {
  UNROLL for (u32 s = 0; s < STAGE_STEPS; s++) {
    u32 step = first_step + s;
    const uint4 *slab = rows + step / SLABS * STEP_ROWS * ROW_CHUNKS + step % SLABS * SLAB_CHUNKS;
    UNROLL for (u32 i = 0; i < STEP_ROWS * SLAB_CHUNKS; i += SWEEP_ITEMS) {
      u32 row = (i + threadIdx.x) / SLAB_CHUNKS, chunk = threadIdx.x % SLAB_CHUNKS;
      copy_async(&stage.chunks[s][staged_at(row, chunk)], slab + row * ROW_CHUNKS + chunk);
    }
  }
  u32 s = threadIdx.x / STEP_ROWS, row = threadIdx.x % STEP_ROWS;
  copy_async(&stage.norms[s][row], norms + (first_step + s) / SLABS * STEP_ROWS + row);
}

// Adds to 16 x 8 sums the products over 32 bytes. A lane gives two words of an upper and a lower query, in
// turn, and two of a train row.
DEVICE void mma(Sum (&sums)[4], uint4 queries, u32 train0, u32 train1) {
  asm("mma.sync.aligned." PRODUCT " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : IN_REGISTER(sums[0]), IN_REGISTER(sums[1]), IN_REGISTER(sums[2]), IN_REGISTER(sums[3])
      : "r"(queries.x), "r"(queries.y), "r"(queries.z), "r"(queries.w), "r"(train0), "r"(train1));
}

// A lane's two chunks of a slab of each query, as mma takes them. `zero` must be unknown to the compiler,
// which would otherwise leave the words where they were loaded and move them before every mma.
DEVICE void load_queries(uint4 (&held)[LANE_QUERIES / 2][4], const uint4 *slab, u32 zero) {
  UNROLL for (int q = 0; q < LANE_QUERIES; q += 2) {
    UNROLL for (int half = 0; half < 2; half++) {
      uint4 upper = slab[8 * q * ROW_CHUNKS + 4 * half], lower = slab[8 * (q + 1) * ROW_CHUNKS + 4 * half];
      held[q / 2][2 * half] = {upper.x ^ zero, lower.x ^ zero, upper.y ^ zero, lower.y ^ zero};
      held[q / 2][2 * half + 1] = {upper.z ^ zero, lower.z ^ zero, upper.w ^ zero, lower.w ^ zero};
    }
  }
}

// Meets the work-group's queries with `count` rows of the bank from `first_train` on. After every 32 rows
// a lane calls use(how many such steps came before, its bundle's norms, its products).
template <typename Use>
DEVICE void sweep(const uint4 *rows, const Sum *norms, int first_query, int first_train, int count, Use use) {
  SHARED Stage stages[2];
  const uint4 *queries = rows + (i64)(first_query + LANE_QUERY) * ROW_CHUNKS + LANE;
  const uint4 *trains = rows + (i64)first_train * ROW_CHUNKS;
  u32 steps = count / STEP_ROWS * SLABS, zero = first_query >> 31;
  uint4 held[HELD_SLABS][LANE_QUERIES / 2][4];
  Products products;

  fetch(stages[0], trains, norms + first_train, 0);
  if (SLABS == HELD_SLABS) {
    UNROLL for (int slab = 0; slab < HELD_SLABS; slab++)
      load_queries(held[slab], queries + slab * SLAB_CHUNKS, zero);
  }
  for (u32 first_step = 0, turn = 0; first_step < steps; first_step += STAGE_STEPS, turn ^= 1) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    BARRIER();
    if (first_step + STAGE_STEPS < steps)
      fetch(stages[turn ^ 1], trains, norms + first_train, first_step + STAGE_STEPS);
    const Stage &stage = stages[turn];

    UNROLL for (u32 s = 0; s < STAGE_STEPS; s++) {
      u32 slab = (SLABS == HELD_SLABS ? s : first_step + s) % SLABS;
      auto &ours = held[s % HELD_SLABS];
      if (SLABS > HELD_SLABS) load_queries(ours, queries + slab * SLAB_CHUNKS, zero);
      UNROLL for (int p = 0; p < 4; p++) {
        int row = QUAD / 2 * BUNDLE + 2 * p + QUAD % 2;
        uint4 low = stage.chunks[s][staged_at(row, LANE)], high = stage.chunks[s][staged_at(row, LANE + 4)];
        UNROLL for (int two = 0; two < LANE_QUERIES / 2; two++) {
          Sum(&sums)[4] = products.sums[two][p];
          UNROLL for (int i = 0; i < 4; i++) sums[i] = slab ? sums[i] : 0;
          mma(sums, ours[two][0], low.x, low.y);
          mma(sums, ours[two][1], low.z, low.w);
          if (USED_CHUNKS <= 4) continue;
          mma(sums, ours[two][2], high.x, high.y);
          mma(sums, ours[two][3], high.z, high.w);
        }
      }
      if (slab == SLABS - 1) use((first_step + s) / SLABS, stage.norms[s] + LANE * BUNDLE, products);
    }
  }
  BARRIER();  // another sweep would overwrite the stages
}

// The best two among those of each `lanes` neighbouring lanes.
DEVICE TwoKeys merge_lanes(TwoKeys keys, int lanes) {
  UNROLL for (int other = 1; other < lanes; other *= 2) {
    TwoKeys theirs = {__shfl_xor_sync(~0u, keys.best, other), __shfl_xor_sync(~0u, keys.second, other)};
    keys = merge_two(keys, theirs);
  }
  return keys;
}
