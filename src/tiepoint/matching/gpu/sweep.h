// The products of a tile of queries with a run of train rows, on tensor cores.
//
// Each warp keeps 64 queries in registers, as many as leave room for the sums, and the train rows stream
// through shared memory in steps of one slab of 32 rows. In the products' layout the four lanes of a quad
// share a query and hold two of every eight columns; rows are dealt to columns so that over a step each lane
// gets one whole bundle.

constexpr int WARP_QUERIES = QUERY_TILE / (SWEEP_ITEMS / 32);
constexpr int LANE_QUERIES = WARP_QUERIES / 8;  // query q of a lane is row 8 q + quad of its warp
constexpr int STEP_ROWS = 4 * BUNDLE;
constexpr int STAGE_STEPS = TRAIN_TILE / STEP_ROWS;

#define SWEEP_KERNEL SHARING_KERNEL(SWEEP_ITEMS, 2)
#define LANE ((int)threadIdx.x % 4)
#define QUAD ((int)threadIdx.x % 32 / 4)
#define LANE_QUERY (GROUP(0) * QUERY_TILE + ITEM / 32 * WARP_QUERIES + QUAD)  // a lane's query 0

// A lane's products of its queries with its bundle, as the tensor cores leave them.
struct Products {
  Sum sums[LANE_QUERIES / 2][4][4];
  __device__ Sum of(int q, int t) const { return sums[q / 2][t / 2][q % 2 * 2 + t % 2]; }
};

struct alignas(1024) Stage {
  uint4 chunks[STAGE_STEPS][STEP_ROWS * SLAB_CHUNKS];
  Sum norms[STAGE_STEPS][STEP_ROWS];
};

// sweep_mma.cu and sweep_wgmma.cu each define these two. The first is a chunk's place among those of its step.
DEVICE int staged_at(int row, int chunk);

// Meets the work-group's queries with `count` rows of the bank from `first_train` on. After every 32 rows
// a lane calls use(how many such steps came before, its bundle's norms, its products).
template <typename Use>
DEVICE void sweep(const uint4 *rows, const Sum *norms, int first_query, int first_train, int count, Use use);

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

// The best two among those of each `lanes` neighbouring lanes.
DEVICE TwoKeys merge_lanes(TwoKeys keys, int lanes) {
  UNROLL for (int other = 1; other < lanes; other *= 2) {
    TwoKeys theirs = {__shfl_xor_sync(~0u, keys.best, other), __shfl_xor_sync(~0u, keys.second, other)};
    keys = merge_two(keys, theirs);
  }
  return keys;
}
