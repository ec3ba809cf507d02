// Double precision where the device has it. Kernels take such numbers as the bits of an i64, which all have.
#if !defined(__OPENCL_VERSION__)
#define HAS_DOUBLE
#define as_double __longlong_as_double
#elif defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_DOUBLE
#endif
