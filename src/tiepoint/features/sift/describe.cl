// One more than the CELLS * DIRECTIONS sums of a row, which puts a column's sums in different banks.
#define STRIP_PITCH (CELLS * DIRECTIONS + 1)

TABLE float cell_weights[CELLS * 2 * SAMPLES_PER_CELL] = CELL_WEIGHTS;

// The sum over a descriptor, of which each work-item holds a value for each row of cells.
DEVICE float sum_of(const float values[CELLS], bool squared, LOCAL float *scratch) {
  float sum = 0.0f;
  UNROLL for (int cell = 0; cell < CELLS; cell++) sum += squared ? values[cell] * values[cell] : values[cell];
  return group_sum_float(sum, scratch, PATCH_ITEMS);
}

// A work-group describes one feature. The weights are separable: first a work-item sums one row of
// gradients into the directions of two cells, and then it sums one direction of one column of cells down the
// rows. No two work-items add to one sum, so floats keep the CPU's order.
SHARING_KERNEL(PATCH_ITEMS, 32) describe(SCALE_SPACE, GLOBAL int *features, int rows) {
  SHARED float strips[SIDE * STRIP_PITCH], scratch[PATCH_ITEMS];
  SHARED float2 gradients[SIDE * (SIDE + 1)];
  LOCAL float *samples = strips;  // shared memory is taken from the cache that sampling lives on
  ScaleSpace space = FROM_ARGUMENTS;
  FeatureTable table = feature_table(features, rows);
  int row = GROUP(0);
  if (row >= *table.count) return;
  float2 xy = table.xy[row];
  sample_grid(space, xy.x, xy.y, table.size[row], table.angle[row], DESCRIPTOR_SPACING, samples);
  UNROLL for (int n = 0; n < SAMPLES_PER_ITEM; n++) {
    int i = n * PATCH_ITEMS + ITEM;
    float along, down, magnitude = gradient_at(samples, i, &along, &down);
    gradients[i + i / SIDE] = make_float2(magnitude, direction_of(along, -down) * DIRECTIONS);
  }
  BARRIER();
  UNROLL for (int i = 0; i < SIDE; i++) strips[i * STRIP_PITCH + ITEM] = 0.0f;
  BARRIER();

  UNROLL for (int cell = ITEM / SIDE; cell < CELLS; cell += PATCH_ITEMS / SIDE) {
    LOCAL float *sums = strips + ITEM % SIDE * STRIP_PITCH + cell * DIRECTIONS;
    UNROLL for (int tap = 0; tap < 2 * SAMPLES_PER_CELL; tap++) {
      float2 gradient = gradients[ITEM % SIDE * (SIDE + 1) + cell * SAMPLES_PER_CELL + tap];
      float upper = gradient.x * (gradient.y - floor(gradient.y));
      float weight = cell_weights[cell * 2 * SAMPLES_PER_CELL + tap];
      int bin = (int)gradient.y & (DIRECTIONS - 1), next = (bin + 1) & (DIRECTIONS - 1);
      float lower_sum = sums[bin], upper_sum = sums[next];
      sums[bin] = fma(gradient.x - upper, weight, lower_sum);
      sums[next] = fma(upper, weight, upper_sum);
    }
  }
  BARRIER();

  float values[CELLS];
  UNROLL for (int cell = 0; cell < CELLS; cell++) {
    values[cell] = 0.0f;
    UNROLL for (int tap = 0; tap < 2 * SAMPLES_PER_CELL; tap++)
      values[cell] = fma(strips[(cell * SAMPLES_PER_CELL + tap) * STRIP_PITCH + ITEM],
                         cell_weights[cell * 2 * SAMPLES_PER_CELL + tap], values[cell]);
  }
  float ceiling = CLIP * sqrt(sum_of(values, true, scratch));
  UNROLL for (int cell = 0; cell < CELLS; cell++) values[cell] = fmin(values[cell], ceiling);
  float sum = fmax(sum_of(values, !ROOT, scratch), 1e-30f), inverse = 1.0f / (ROOT ? sum : sqrt(sum));
  GLOBAL u8 *descriptor = table.descriptors + (i64)row * DESCRIPTOR_SIZE;
  UNROLL for (int cell = 0; cell < CELLS; cell++) {
    float value = ROOT ? sqrt(values[cell] * inverse) : values[cell] * inverse;
    descriptor[cell * PATCH_ITEMS + ITEM] = fmin(rint(value * BYTE_SCALE), 255.0f);
  }
}
