// Small kernels for testing the runtimes and the prelude.

KERNEL(ITEMS) scale_and_add(GLOBAL float *values, int count, float scale, i64 wide) {
  int i = (GROUP(1) * GROUPS(0) + GROUP(0)) * ITEMS + ITEM;
  if (i < count) values[i] = values[i] * scale + (float)(wide >> 32);
}

KERNEL(ITEMS) reductions(GLOBAL const float *values, GLOBAL float *floats, GLOBAL int *ints) {
  SHARED float float_scratch[ITEMS];
  SHARED int int_scratch[ITEMS];
  SHARED u64 key_scratch[ITEMS];
  float value = values[ITEM];
  int total, whole = (int)(value * 100);
  floats[ITEM] = group_sum_float(value, float_scratch, ITEMS);
  floats[ITEMS + ITEM] = group_max_float(value, float_scratch, ITEMS);
  ints[ITEM] = group_sum_int(whole, int_scratch, ITEMS);
  ints[ITEMS + ITEM] = group_scan(whole, int_scratch, ITEMS, &total);
  ints[2 * ITEMS + ITEM] = total;
  ints[3 * ITEMS + ITEM] = (int)group_min_u64((u64)as_uint(value) << 32 | ITEM, key_scratch, ITEMS);
  ints[4 * ITEMS + ITEM] = dot_bytes(as_uint(value), 0x01ff0203u, 5u);
}
