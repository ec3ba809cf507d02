#define DIGITS (1 << DIGIT_BITS)

DEVICE float grey_at(GLOBAL const Pixel *RESTRICT pixels, int channels, int index) {
  if (channels == 1) return pixels[index];
  pixels += channels * index;
  Pixel red = pixels[0], green = pixels[1], blue = pixels[2];
#if PIXEL_BYTES == 1
  return (red * RED + green * GREEN + blue * BLUE + 0x8000) >> 16;
#else
  return fma((float)blue, BLUE / 65536.0f, fma((float)green, GREEN / 65536.0f, red * (RED / 65536.0f)));
#endif
}

// A work-item converts PIXELS_PER_ITEM pixels, a work-group apart, which keeps enough loads in flight.
KERNEL(ITEMS) convert_pixels(GLOBAL const Pixel *RESTRICT pixels, int count, int channels, float offset,
                             float gain, GLOBAL float *RESTRICT out) {
  int first = GROUP(0) * ITEMS * PIXELS_PER_ITEM + ITEM;
  float greys[PIXELS_PER_ITEM];
  UNROLL for (int i = 0; i < PIXELS_PER_ITEM; i++)
    greys[i] = grey_at(pixels, channels, min(first + i * ITEMS, count - 1));
  UNROLL for (int i = 0; i < PIXELS_PER_ITEM; i++) {
    float held = fmin(fmax(rint((greys[i] - offset) * gain) * (1.0f / STEPS), -LIMIT), LIMIT);
    if (first + i * ITEMS < count) out[first + i * ITEMS] = fabs(greys[i]) < INFINITE ? held : 0.0f;
  }
}

// A work-group counts its share of the pixels in shared memory, and adds that to `counts` at the end.
KERNEL(ITEMS) count_digits(GLOBAL const Pixel *RESTRICT pixels, int count, int channels,
                           GLOBAL const u8 *mask, int masked, int shift, int low, int high,
                           GLOBAL int *counts) {
  SHARED int own[2 * DIGITS];
  for (int i = ITEM; i < 2 * DIGITS; i += ITEMS) own[i] = 0;
  BARRIER();
  for (int index = GROUP(0) * ITEMS + ITEM; index < count; index += GROUPS(0) * ITEMS) {
    if (masked && !mask[index]) continue;
    u32 bits = as_uint(grey_at(pixels, channels, index));
    u32 key = (bits ^ (bits >> 31 ? ~0u : 0x80000000u)) >> shift;
    if (key >> DIGIT_BITS == low) atomic_add(&own[key % DIGITS], 1);
    if (key >> DIGIT_BITS == high) atomic_add(&own[DIGITS + key % DIGITS], 1);
  }
  BARRIER();
  for (int i = ITEM; i < 2 * DIGITS; i += ITEMS)
    if (own[i]) atomic_add(&counts[i], own[i]);
}
