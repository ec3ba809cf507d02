// Kernels that take several types of pixel are compiled for each, by PIXEL_BYTES.
#if PIXEL_BYTES == 1
typedef u8 Pixel;
#elif PIXEL_BYTES == 2
typedef u16 Pixel;
#else
typedef float Pixel;
#endif
