// A float64 is read and written as its bits, since a device may have no double.
#define REBIAS (1023 - 127)

DEVICE int exponent_of(u64 bits) { return (int)(bits >> 52) & 0x7ff; }

// The nearest float, or 0 in place of a denormal.
DEVICE float narrowed(u64 bits) {
  int exponent = exponent_of(bits) - REBIAS;
  u64 size = (u64)exponent << 52 | (bits << 12 >> 12);
  u32 rounded = exponent <= 0 ? 0 : exponent >= 0xff ? 0x7f800000 : (u32)((size + 0xfffffff + (size >> 29 & 1)) >> 29);
  return as_float(((u32)(bits >> 32) & 0x80000000) | rounded);
}

DEVICE u64 widened(float value) {
  u64 bits = as_uint(value), exponent = bits >> 23 & 0xff;
  u64 size = (exponent == 0xff ? 0x7ff : exponent + REBIAS) << 52 | (bits & 0x7fffff) << 29;
  return bits >> 31 << 63 | (exponent ? size : 0);
}
