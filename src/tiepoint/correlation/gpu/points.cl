// What is done for each point before and after its search and refinement: the twin of cpu/points.py, and of
// place_points in cpu/subsets.py. A work-item takes one point. A float64 is read and written as its bits.

#define POINT (GROUP(0) * ITEMS + ITEM)
#define REBIAS (1023 - 127)

DEVICE int exponent_of(u64 bits) { return (int)(bits >> 52) & 0x7ff; }

// The nearest float, or 0 in place of a denormal and an infinity in place of a NaN.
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

KERNEL(ITEMS) place_points(int count, GLOBAL const u64 *xy, int height, int width, GLOBAL Place *places,
                           GLOBAL float *fractions, GLOBAL u8 *usable) {
  int point = POINT, centre[2];
  if (point >= count) return;
  UNROLL for (int axis = 0; axis < 2; axis++) {
    float position = fmin(fmax(narrowed(xy[2 * point + axis]), -1.0f), (float)max(height, width));
    centre[axis] = (int)rint(position), fractions[2 * point + axis] = position - rint(position);
  }
  Place place = {centre[0], centre[1], 0, point};
  places[point] = place, usable[point] = placed_outside(place, height, width, 0) ? STATUS_EDGE : STATUS_OK;
}

KERNEL(ITEMS) start_points(int count, GLOBAL const float *guess, GLOBAL const float *fractions, GLOBAL const u8 *usable,
                           GLOBAL float *last, GLOBAL float *warps, GLOBAL float *scores, GLOBAL u8 *status,
                           GLOBAL float *sigma, GLOBAL float *rivals) {
  int point = POINT;
  if (point >= count) return;
  float warp[WARP];
  read_warp(guess, point, warp);
  write_warp(warp, last, point);
  recentre(warp, -fractions[2 * point], -fractions[2 * point + 1]);
  write_warp(warp, warps, point);
  scores[point] = sigma[point] = 0.0f, status[point] = usable[point];
  rivals[2 * point] = rivals[2 * point + 1] = NOT_A_NUMBER;
}

DEVICE int held(float position, int length) { return (int)fmin(fmax(position, 0.0f), (float)length); }

// `totals` is the table of boxes.py.
DEVICE bool on_missing_pixels(Box box, GLOBAL const int *totals, int height, int width, int reach) {
  int left = held(rint(box.left) - reach, width), right = held(rint(box.right) + (reach + 1), width);
  GLOBAL const int *top = totals + held(rint(box.top) - reach, height) * (width + 1);
  GLOBAL const int *bottom = totals + held(rint(box.bottom) + (reach + 1), height) * (width + 1);
  return bottom[right] - bottom[left] - top[right] + top[left] > 0;
}

// Give each point that was tried the first status that applies.
KERNEL(ITEMS) judge_points(int count, GLOBAL const Place *places, GLOBAL const float *warps, GLOBAL const float *scores,
                           GLOBAL u8 *status, GLOBAL const u8 *settled, float min_score, int height,
                           int width, int any_missing, GLOBAL const int *missing, int reach) {
  int point = POINT;
  if (point >= count || status[point] != STATUS_OK) return;
  float warp[WARP];
  read_warp(warps, point, warp);
  Box box = footprint(warp, places[point]);
  if (any_missing && on_missing_pixels(box, missing, height, width, reach)) status[point] = STATUS_MISSING_PIXELS;
  else if (scores[point] == 0.0f) status[point] = STATUS_NO_TEXTURE;
  else if (outside(box, height, width, 0)) status[point] = STATUS_EDGE;
  else if (scores[point] < min_score) status[point] = STATUS_LOW_SCORE;
  else if (!settled[point]) status[point] = STATUS_NOT_CONVERGED;
}

DEVICE void add_to_tally(bool counts, LOCAL int *scratch, GLOBAL int *tally) {
  int total = group_sum_int(counts, scratch, ITEMS);
  if (ITEM == 0 && total) atomic_add(tally, total);
}

// Write the points' own motion, after that of `base` if it is `rebased`, and keep it as the next guess.
// A lost point keeps the guess that it had, which is in `last`.
// `results` holds the fields of Tracks end to end, of which the first is there already.
KERNEL(ITEMS) finish_points(int count, GLOBAL const float *warps, GLOBAL const float *scores, GLOBAL const u8 *status,
                            GLOBAL const float *sigma, GLOBAL const float *fractions, GLOBAL const u8 *usable,
                            int rebased, GLOBAL const float *base, float update, GLOBAL const float *last,
                            GLOBAL float *guess, GLOBAL u64 *results, GLOBAL int *tally) {
  SHARED int scratch[ITEMS];
  int point = POINT;
  bool solved = point < count && status[point] == STATUS_OK;
  float warp[WARP];
  if (point < count) {
    read_warp(solved ? warps : last, point, warp);
    if (solved) recentre(warp, fractions[2 * point], fractions[2 * point + 1]);
    write_warp(warp, guess, point);
    if (rebased) chain(base + (i64)point * 6, warp);
    UNROLL for (int k = 0; k < WARP; k++) warp[k] = solved ? warp[k] : NOT_A_NUMBER;
    GLOBAL u64 *displacement = results + 2 * (i64)count;
    GLOBAL float4 *gradient = (GLOBAL float4 *)(displacement + 2 * (i64)count);
    GLOBAL float *score = (GLOBAL float *)(gradient + count), *error = score + count;
    displacement[2 * point] = widened(warp[0]), displacement[2 * point + 1] = widened(warp[1]);
    gradient[point] = make_float4(warp[2], warp[4], warp[3], warp[5]);
    score[point] = scores[point], error[point] = solved && sigma[point] > 0.0f ? sigma[point] : NOT_A_NUMBER;
    ((GLOBAL u8 *)(error + count))[point] = status[point];
  }
  add_to_tally(solved, scratch, tally + SOLVED);
  add_to_tally(point < count && usable[point] == STATUS_OK && !solved, scratch, tally + LOST);
  add_to_tally(solved && scores[point] <= update, scratch, tally + DEGRADED);
}
