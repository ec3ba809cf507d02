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

// Consecutive indices, mirrored. A step has no loop or division, so the loads of a column go out together.
typedef struct {
  int index, step, last;
} Walk;

DEVICE Walk walk_from(int first, int length) {
  Walk walk = {mirrored(first, length), mirrored(first + 1, length) - mirrored(first, length), length - 1};
  return walk;
}

DEVICE int next_index(Walk *walk) {
  int index = walk->index;
  walk->index += walk->step;
  if (walk->index == 0 || walk->index == walk->last) walk->step = -walk->step;
  return index;
}

// The index of the plane in which an element lies, among planes by ascending offset.
DEVICE int plane_holding(GLOBAL const Plane *planes, int count, u32 place) {
  int index = 0;
  for (int later = 1; later < count; later++) index += place >= (u32)planes[later].offset;
  return index;
}
