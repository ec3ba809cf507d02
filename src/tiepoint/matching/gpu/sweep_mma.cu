// The sweep on mma, for any card with tensor cores. A dot product does not mind the order of its terms, so both
// operands are read as whole chunks, and one layout serves bits, bytes and float16.

constexpr int HELD_SLABS = SLABS <= 2 ? SLABS : 1;  // wider queries are read again at every step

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

// Odd rows swap their halves, so that the two rows that are read together share no bank.
DEVICE int staged_at(int row, int chunk) { return row * SLAB_CHUNKS + (chunk ^ row % 2 * 4); }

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

template <typename Use>
DEVICE void sweep(const uint4 *rows, const Sum *norms, int first_query, int first_train, int count, Use use) {
  __shared__ Stage stages[2];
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
