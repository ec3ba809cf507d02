// The sweep on wgmma, for rows of one slab of bytes. The work-group's four warps multiply together, straight
// from shared memory. Meanwhile the other group on their unit can use its products.

constexpr int PRODUCT_STEPS = 2;  // their sums take half of a lane's registers
constexpr int DEPTHS = USED_CHUNKS / 2;  // a product sums over two chunks

// Row 8 lane + 2 p + i is column 8 p + 2 lane + i, and its chunks are in wgmma's 128-byte swizzle.
DEVICE int staged_at(int row, int chunk) {
  int column = row % BUNDLE / 2 * 8 + row / BUNDLE * 2 + row % 2;
  return column * SLAB_CHUNKS + (chunk ^ column % 8);
}

// What tells wgmma of staged rows: their address, the 1,024 bytes between runs of eight, and the swizzle.
DEVICE u64 described(const uint4 *chunks) {
  return __cvta_generic_to_shared(chunks) / 16 | (u64)(1024 / 16) << 32 | (u64)1 << 62;
}

#define FOUR(sums) "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
#define SIXTEEN(sums) FOUR(sums[0]), FOUR(sums[1]), FOUR(sums[2]), FOUR(sums[3])

// Starts the products over 32 bytes of 16 queries of each warp with two steps of rows.
DEVICE void wgmma(Sum (&first)[4][4], Sum (&second)[4][4], uint4 queries, u64 trains, int adds) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %37, 0; wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.u8 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, adds; }"
      : SIXTEEN(first), SIXTEEN(second)
      : "r"(queries.x), "r"(queries.y), "r"(queries.z), "r"(queries.w), "l"(trains), "r"(adds));
}

template <typename Use>
DEVICE void sweep(const uint4 *rows, const Sum *norms, int first_query, int first_train, int count, Use use) {
  __shared__ Stage stages[2];
  const uint4 *trains = rows + (i64)first_train * ROW_CHUNKS;
  u32 steps = count / STEP_ROWS;
  uint4 held[LANE_QUERIES / 2][DEPTHS];
  Products products[PRODUCT_STEPS] = {};

  fetch(stages[0], trains, norms + first_train, 0);
  UNROLL for (int q = 0; q < LANE_QUERIES; q += 2) {
    const u32 *upper = (const u32 *)(rows + (i64)(first_query + LANE_QUERY + 8 * q) * ROW_CHUNKS) + LANE;
    const u32 *lower = upper + 8 * 4 * ROW_CHUNKS;
    UNROLL for (int i = 0; i < DEPTHS; i++)
      held[q / 2][i] = {upper[8 * i], lower[8 * i], upper[8 * i + 4], lower[8 * i + 4]};
  }
  for (u32 first_step = 0, turn = 0; first_step < steps; first_step += STAGE_STEPS, turn ^= 1) {
    asm volatile("cp.async.wait_all; fence.proxy.async.shared::cta;" ::: "memory");
    BARRIER();
    const Stage &stage = stages[turn];

    UNROLL for (u32 s = 0; s < STAGE_STEPS; s += PRODUCT_STEPS) {
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      UNROLL for (int two = 0; two < LANE_QUERIES / 2; two++)
        UNROLL for (int i = 0; i < DEPTHS; i++)
          wgmma(products[0].sums[two], products[1].sums[two], held[two][i], described(stage.chunks[s]) + 2 * i, i);
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
      if (s == 0 && first_step + STAGE_STEPS < steps)
        fetch(stages[turn ^ 1], trains, norms + first_train, first_step + STAGE_STEPS);
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
      UNROLL for (int step = 0; step < PRODUCT_STEPS; step++) {
        // The compiler must not read the sums before the wait.
        UNROLL for (auto &sums : products[step].sums) asm volatile("" : SIXTEEN(sums)::"memory");
        use(first_step + s + step, stage.norms[s + step] + LANE * BUNDLE, products[step]);
      }
    }
  }
  BARRIER();  // another sweep would overwrite the stages
}
