typedef struct {
  Fit fit;
  int level, count;
  float angles[MAX_ORIENTATIONS];
} Keypoint;

#define MAX_PEAKS (ORIENTATION_BINS / 2)

DEVICE int smoothed_bin(LOCAL const int *histogram, int bin) {
  const int bins = ORIENTATION_BINS;
  int near = histogram[(bin + 1) % bins] + histogram[(bin + bins - 1) % bins];
  int far = histogram[(bin + 2) % bins] + histogram[(bin + bins - 2) % bins];
  return 6 * histogram[bin] + 4 * near + far;
}

// A work-group finds the orientations of one of the `kept` strongest candidates. A work-item votes for its
// share of the gradients, in integers so that their order does not matter, and then tests one or two bins
// for a peak. `totals` counts the orientations in each run of EXPAND_ITEMS keypoints.
SHARING_KERNEL(PATCH_ITEMS, 32) orient(SCALE_SPACE, GLOBAL const u64 *RESTRICT keys,
                                       GLOBAL const float *RESTRICT weights, int most, GLOBAL int *features, int kept,
                                       GLOBAL Keypoint *keypoints, GLOBAL int *totals) {
  SHARED float samples[SAMPLE_ROOM], scratch[PATCH_ITEMS], peak_heights[MAX_PEAKS], peak_angles[MAX_PEAKS];
  SHARED int histogram[ORIENTATION_BINS], smoothed[ORIENTATION_BINS], peak_bins[MAX_PEAKS], peak_count;
  SHARED float chosen[MAX_ORIENTATIONS];
  ScaleSpace space = FROM_ARGUMENTS;
  int row = GROUP(0), level;
  if (row >= *feature_table(features, 0).candidates) return;
  Fit fit = keypoint_of(space, keys[row], &level);
  for (int bin = ITEM; bin < ORIENTATION_BINS; bin += PATCH_ITEMS) histogram[bin] = 0;
  if (ITEM == 0) peak_count = 0, chosen[0] = 0.0f;
  sample_grid(space, fit.x, fit.y, fit.size, 0.0f, ORIENTATION_SPACING, samples);

  float magnitudes[SAMPLES_PER_ITEM], positions[SAMPLES_PER_ITEM], strongest = 1e-30f;
  UNROLL for (int n = 0; n < SAMPLES_PER_ITEM; n++) {
    // A work-item's gradients are neighbours: work-items then seldom vote for one bin at the same time.
    int i = ITEM * SAMPLES_PER_ITEM + (n + ITEM / 4) % SAMPLES_PER_ITEM;
    float along, down;
    magnitudes[n] = gradient_at(samples, i, &along, &down) * weights[i];
    positions[n] = direction_of(along, down) * ORIENTATION_BINS;
    strongest = fmax(strongest, magnitudes[n]);
  }
  float gain = FULL_VOTE / group_max_float(strongest, scratch, PATCH_ITEMS);
  UNROLL for (int n = 0; n < SAMPLES_PER_ITEM; n++) {
    float vote = magnitudes[n] * gain, upper = vote * (positions[n] - floor(positions[n]));
    u32 bin = (int)positions[n];
    atomic_add(&histogram[bin % ORIENTATION_BINS], (int)(vote - upper));
    atomic_add(&histogram[(bin + 1) % ORIENTATION_BINS], (int)upper);
  }
  BARRIER();

  float highest = 0.0f;
  for (int bin = ITEM; bin < ORIENTATION_BINS; bin += PATCH_ITEMS)
    highest = fmax(highest, (float)(smoothed[bin] = smoothed_bin(histogram, bin)));
  BARRIER();
  highest = group_max_float(highest, scratch, PATCH_ITEMS);
  for (int bin = ITEM; bin < ORIENTATION_BINS; bin += PATCH_ITEMS) {
    int before = smoothed[(bin + ORIENTATION_BINS - 1) % ORIENTATION_BINS], height = smoothed[bin];
    int after = smoothed[(bin + 1) % ORIENTATION_BINS];
    if (height > before && height >= after && (float)height >= PEAK_SHARE * highest) {
      float shift = 0.5f * (float)(after - before) / ((float)(height - before) + (float)(height - after));
      float angle = ((float)bin + shift) * (360.0f / ORIENTATION_BINS);
      if (angle < 0.0f) angle += 360.0f;
      int peak = atomic_add(&peak_count, 1);
      peak_heights[peak] = height, peak_bins[peak] = bin, peak_angles[peak] = angle < 360.0f ? angle : 0.0f;
    }
  }
  BARRIER();

  if (ITEM < peak_count) {
    int rank = 0;
    for (int other = 0; other < peak_count; other++)
      rank += peak_heights[other] > peak_heights[ITEM] ||
              (peak_heights[other] == peak_heights[ITEM] && peak_bins[other] < peak_bins[ITEM]);
    if (rank < most) chosen[rank] = peak_angles[ITEM];
  }
  BARRIER();
  int count = min(max(peak_count, 1), most);
  if (ITEM < count) {
    int slot = 0;
    for (int other = 0; other < count; other++) slot += chosen[other] < chosen[ITEM];
    keypoints[row].angles[slot] = chosen[ITEM];
  }
  if (ITEM == 0) {
    keypoints[row].fit = fit, keypoints[row].level = level, keypoints[row].count = count;
    atomic_add(&totals[row / EXPAND_ITEMS], count);
  }
}

// A work-item writes the features of one keypoint, one for each orientation, after those of all stronger
// keypoints. Its work-group finds that place from `totals` and a scan of its own run.
KERNEL(EXPAND_ITEMS) expand(GLOBAL int *features, int kept, GLOBAL const Keypoint *RESTRICT keypoints,
                            GLOBAL const int *RESTRICT totals, int rows, int limit) {
  SHARED int scratch[EXPAND_ITEMS];
  FeatureTable table = feature_table(features, rows);
  int index = GROUP(0) * EXPAND_ITEMS + ITEM, found = min(*table.candidates, kept), earlier = 0, own;
  if (GROUP(0) * EXPAND_ITEMS >= found) return;
  for (int run = ITEM; run < GROUP(0); run += EXPAND_ITEMS) earlier += totals[run];
  int count = index < found ? keypoints[index].count : 0;
  int row = group_sum_int(earlier, scratch, EXPAND_ITEMS);
  row += group_scan(count, scratch, EXPAND_ITEMS, &own);
  if (index == found - 1) *table.count = min(row + count, limit);
  for (int i = 0; i < count && row < rows; i++, row++) {
    Fit fit = keypoints[index].fit;
    table.xy[row] = make_float2(fit.x, fit.y);
    table.size[row] = fit.size, table.response[row] = fit.response;
    table.angle[row] = keypoints[index].angles[i], table.level[row] = keypoints[index].level;
  }
}
