// The twin of plane.py: pixel (x, y) is element offset + y * pitch + x.
typedef struct {
  i64 offset, pitch, height, width;
} Plane;

// Any index folded into 0..length-1, as by mirrors on the first and last pixel.
DEVICE int mirrored(int index, int length) {
  int period = max(2 * length - 2, 1);
  index = index < 0 ? -index : index;
  while (index > period) index -= period;
  return min(index, period - index);
}
