// Kernels that take 8-bit and float32 planes alike are compiled for each, by EIGHT_BIT.
#if EIGHT_BIT
typedef u8 Pixel;
#else
typedef float Pixel;
#endif
