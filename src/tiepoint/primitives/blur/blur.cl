typedef struct {
  i64 first_tile;
  Plane source, target, halved;
} BlurJob;

#define TILE_WIDTH (COLUMNS - 2 * HALO)
#define TILE_HEIGHT (STRIP * ITEMS / COLUMNS)

// A work-group filters one tile of one job. First each work-item filters STRIP pixels of a column straight
// from device memory, holding their sources in registers; then each filters runs of four pixels along the
// rows of that result. The tile is COLUMNS wide with its halo, so that no work-item idles in the first
// pass, and the halo is a multiple of four, so that the second reads and writes whole float4.
KERNEL(ITEMS) blur(GLOBAL const float *sources, GLOBAL float *targets, GLOBAL const BlurJob *RESTRICT jobs,
                   int job_count, GLOBAL float *halves) {
  SHARED float4 columns[TILE_HEIGHT * COLUMNS / 4];
  const float taps[RADIUS + 1] = TAPS;
  int index = 0;
  for (int later = 1; later < job_count; later++) index += jobs[later].first_tile <= GROUP(0);
  BlurJob job = jobs[index];
  int width = job.source.width, height = job.source.height, pitch = job.source.pitch;
  int tile = GROUP(0) - (int)job.first_tile, across = (width + TILE_WIDTH - 1) / TILE_WIDTH;
  int left = tile % across * TILE_WIDTH, top = tile / across * TILE_HEIGHT;

  int column = ITEM % COLUMNS, strip = ITEM / COLUMNS * STRIP, from = top + strip - RADIUS;
  if (left - HALO + column < width + RADIUS && top + strip < height) {
    GLOBAL const float *source = sources + job.source.offset + mirrored(left - HALO + column, width);
    float window[STRIP + 2 * RADIUS];
    if (from >= 0 && from + STRIP + 2 * RADIUS <= height) {
      UNROLL for (int i = 0; i < STRIP + 2 * RADIUS; i++) window[i] = source[(from + i) * pitch];
    } else {
      Walk walk = walk_from(from, height);
      UNROLL for (int i = 0; i < STRIP + 2 * RADIUS; i++) window[i] = source[next_index(&walk) * pitch];
    }
    UNROLL for (int i = 0; i < STRIP; i++) {
      float sum = window[i + RADIUS] * taps[0];
      UNROLL for (int tap = 1; tap <= RADIUS; tap++)
        sum = fma(window[i + RADIUS - tap] + window[i + RADIUS + tap], taps[tap], sum);
      ((LOCAL float *)columns)[(strip + i) * COLUMNS + column] = sum;
    }
  }
  BARRIER();

  int run = ITEM % (COLUMNS / 4), x = left + 4 * run;
  if (4 * run >= TILE_WIDTH || x >= width) return;
  for (int row = ITEM / (COLUMNS / 4); row < min(TILE_HEIGHT, height - top); row += ITEMS / (COLUMNS / 4)) {
    float window[4 + 2 * HALO], sums[4];
    UNROLL for (int i = 0; i < 1 + HALO / 2; i++) {
      float4 four = columns[row * (COLUMNS / 4) + run + i];
      window[4 * i] = four.x, window[4 * i + 1] = four.y;
      window[4 * i + 2] = four.z, window[4 * i + 3] = four.w;
    }
    UNROLL for (int i = 0; i < 4; i++) {
      sums[i] = window[i + HALO] * taps[0];
      UNROLL for (int tap = 1; tap <= RADIUS; tap++)
        sums[i] = fma(window[i + HALO - tap] + window[i + HALO + tap], taps[tap], sums[i]);
    }
    int y = top + row;
    *(GLOBAL float4 *)(targets + job.target.offset + (y * (int)job.target.pitch + x)) =
        make_float4(sums[0], sums[1], sums[2], sums[3]);
    if (job.halved.width && y % 2 == 0)
      *(GLOBAL float2 *)(halves + job.halved.offset + (y / 2 * (int)job.halved.pitch + x / 2)) =
          make_float2(sums[0], sums[2]);
  }
}
