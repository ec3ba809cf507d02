// Making the next level of a pyramid: the twin of cpu/pyramid.py. A work-item makes one pixel. Its 25 loads go
// out together and mostly hit the cache, which on so small a plane is quicker than a tile and its barriers.

DEVICE float binomial(const float *five) {
  return fma(five[2], 6.0f, fma(five[1] + five[3], 4.0f, five[0] + five[4]));
}

// The source is the pyramid's own level, or the bytes of a grey frame, which then become its first level too.
// A second row of work-groups does the same for a second frame.
KERNEL(ITEMS) halve(GLOBAL const Pixel *source, GLOBAL const Pixel *second_source, GLOBAL float *pyramid,
                    GLOBAL float *second_pyramid, int offset, int pitch, int height, int width, int target_offset,
                    int target_pitch) {
  if (GROUP(1)) source = second_source, pyramid = second_pyramid;
  int index = GROUP(0) * ITEMS + ITEM, x = index % ((width + 1) / 2), y = index / ((width + 1) / 2);
  if (2 * y >= height) return;
  float pixels[5][5], columns[5];
  UNROLL for (int column = 0; column < 5; column++) {
    int at = offset + min(max(2 * x + column - 2, 0), width - 1);
    UNROLL for (int row = 0; row < 5; row++)
      pixels[column][row] = source[at + min(max(2 * y + row - 2, 0), height - 1) * pitch];
    columns[column] = binomial(pixels[column]);
  }
  pyramid[target_offset + y * target_pitch + x] = binomial(columns) * (1.0f / 256);
#if PIXEL_BYTES == 1
  UNROLL for (int i = 0; i < 4; i++)
    if (2 * x + i % 2 < width && 2 * y + i / 2 < height)
      pyramid[(2 * y + i / 2) * pitch + 2 * x + i % 2] = pixels[2 + i % 2][2 + i / 2];
#endif
}
