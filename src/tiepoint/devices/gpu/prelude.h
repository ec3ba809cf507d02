// The dialect that portable kernels are written in: the C that CUDA and OpenCL 1.2 share.
//
// A work-group is one row of at most 256 work-items, with at most 32 KB of SHARED memory declared at the
// top of its kernel. Nothing is contracted: write fma where it is meant. There is no double.

#ifdef __OPENCL_VERSION__

#pragma OPENCL FP_CONTRACT OFF
#define KERNEL(items) __kernel __attribute__((reqd_work_group_size(items, 1, 1))) void
#define SHARING_KERNEL(items, groups) KERNEL(items)  // leaves registers for so many groups on a unit
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global    // qualifies a pointer to device memory
#define SHARED __local __attribute__((aligned(16)))  // declares a work-group's memory
#define LOCAL __local      // qualifies a pointer to it
#define TABLE __constant   // declares a table at file scope
#define RESTRICT restrict
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)  // within the group only
#define ITEM ((int)get_local_id(0))
#define GROUP(axis) ((int)get_group_id(axis))
#define GROUPS(axis) ((int)get_num_groups(axis))
#define make_float2(x, y) ((float2)(x, y))
#define make_float4(x, y, z, w) ((float4)(x, y, z, w))
#define make_int2(x, y) ((int2)(x, y))
#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
typedef char i8;
typedef long i64;
typedef ulong u64;

#else

#define KERNEL(items) extern "C" __global__ void __launch_bounds__(items)
#define SHARING_KERNEL(items, groups) extern "C" __global__ void __launch_bounds__(items, groups)
#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__ __align__(16)
#define LOCAL
#define TABLE static __constant__ const
#define RESTRICT __restrict__
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define ITEM ((int)threadIdx.x)
#define GROUP(axis) ((int)((axis) == 0 ? blockIdx.x : (axis) == 1 ? blockIdx.y : blockIdx.z))
#define GROUPS(axis) ((int)((axis) == 0 ? gridDim.x : (axis) == 1 ? gridDim.y : gridDim.z))
#define atomic_add atomicAdd
#define atomic_or atomicOr
#define as_int __float_as_int    // of a float
#define as_uint __float_as_uint  // of a float
#define as_float __int_as_float  // of an int or u32
#define popcount __popc          // of a u32
#define clz __clz                // of a u32
#define mul_hi __umulhi          // of two u32
typedef signed char i8;
typedef long long i64;
typedef unsigned long long u64;

#endif

typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef unsigned int u32;

#define UNROLL _Pragma("unroll")
#define INFINITE as_float(0x7f800000)

// sum + the dot product of the four bytes of a and b. NVIDIA has an instruction for it from sm_61 on.
DEVICE u32 dot_bytes(u32 a, u32 b, u32 sum) {
#if __CUDA_ARCH__ >= 610 && !defined(__OPENCL_VERSION__)
  return __dp4a(a, b, sum);
#elif NVIDIA_MAJOR >= 7
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
#else
  return sum + (a & 255) * (b & 255) + (a >> 8 & 255) * (b >> 8 & 255) +
         (a >> 16 & 255) * (b >> 16 & 255) + (a >> 24) * (b >> 24);
#endif
}

// Reductions over a work-group of `items` work-items, a multiple of 32. Every work-item must call, and
// gets the result. `scratch` holds `items` values and is free again on return. Both dialects combine in
// the same order: a halving tree over each 32 work-items, then those results from first to last.
#ifdef __OPENCL_VERSION__
#define REDUCE_32(type, combine)                                       \
  scratch[ITEM] = value;                                               \
  BARRIER();                                                           \
  if (ITEM % 32 == 0) {                                                \
    type tree[16];                                                     \
    UNROLL for (int i = 0; i < 16; i++) tree[i] = combine(scratch[ITEM + i], scratch[ITEM + i + 16]); \
    UNROLL for (int i = 0; i < 8; i++) tree[i] = combine(tree[i], tree[i + 8]);                       \
    UNROLL for (int i = 0; i < 4; i++) tree[i] = combine(tree[i], tree[i + 4]);                       \
    scratch[ITEM] = combine(combine(tree[0], tree[2]), combine(tree[1], tree[3]));                    \
  }
#else
#define REDUCE_32(type, combine)                                       \
  UNROLL for (int step = 16; step; step /= 2) {                        \
    type other = __shfl_xor_sync(~0u, value, step);                    \
    value = combine(value, other);                                     \
  }                                                                    \
  if (items == 32) return value;                                       \
  if (ITEM % 32 == 0) scratch[ITEM] = value;
#endif

#define DEFINE_REDUCTION(name, type, combine)                          \
  DEVICE type name(type value, LOCAL type *scratch, int items) {       \
    REDUCE_32(type, combine)                                           \
    BARRIER();                                                         \
    value = scratch[0];                                                \
    for (int i = 32; i < items; i += 32) value = combine(value, scratch[i]); \
    BARRIER();                                                         \
    return value;                                                      \
  }

#define SUM_OF(a, b) ((a) + (b))
DEFINE_REDUCTION(group_sum_int, int, SUM_OF)
DEFINE_REDUCTION(group_sum_float, float, SUM_OF)
DEFINE_REDUCTION(group_max_float, float, fmax)
DEFINE_REDUCTION(group_min_u64, u64, min)

// The sum of `value` over the work-items before this one; `total` gets the sum over all of them.
DEVICE int group_scan(int value, LOCAL int *scratch, int items, int *total) {
#ifdef __OPENCL_VERSION__
  scratch[ITEM] = value;
  BARRIER();
  if (ITEM % 32 == 0) {
    int running = 0;
    UNROLL for (int i = 0; i < 32; i++) scratch[ITEM + i] = running += scratch[ITEM + i];
  }
  BARRIER();
  int before = scratch[ITEM] - value;
#else
  int running = value;
  UNROLL for (int step = 1; step < 32; step *= 2) {
    int other = __shfl_up_sync(~0u, running, step);
    if (ITEM % 32 >= step) running += other;
  }
  if (ITEM % 32 == 31) scratch[ITEM] = running;
  BARRIER();
  int before = running - value;
#endif
  *total = 0;
  for (int last = 31; last < items; last += 32) {
    if (last < ITEM) before += scratch[last];
    *total += scratch[last];
  }
  BARRIER();
  return before;
}
