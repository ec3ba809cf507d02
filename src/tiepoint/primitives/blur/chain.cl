#define PITCH (SIDE + 1)  // spreads a column over the banks
#define STRIP (SIDE * SIDE / ITEMS)
#define TILE (SIDE - 2 * HALO)

// A work-group takes a square of a plane through all STAGES filters. Each spoils as many pixels at its rim as
// it reaches, which leaves TILE good ones. The mirrored image filters to the mirrored result, so borders need
// care only in loading. In each pass a work-item filters STRIP pixels of a column and writes them as a row.
// A larger square would waste less, but the planes are small, and it would keep them waiting for longer.
KERNEL(ITEMS) blur_chain(GLOBAL float *planes, i64 offset, int pitch, int height, int width, int stride,
                         i64 halved, int halved_pitch) {
  SHARED float padded[(SIDE + 2 * RADIUS) * PITCH];
  const float taps[STAGES * (RADIUS + 1)] = TAPS;
  const int radii[STAGES] = RADII;
  int across = (width + TILE - 1) / TILE, column = ITEM % SIDE, row = ITEM / SIDE * STRIP;
  int x = GROUP(0) % across * TILE - HALO + column, top = GROUP(0) / across * TILE - HALO + row;
  LOCAL float *own = padded + (RADIUS + row) * PITCH + column, *turned = padded + (RADIUS + column) * PITCH + row;

  GLOBAL const float *source = planes + offset + mirrored(x, width);
  Walk walk = walk_from(top, height);
  UNROLL for (int i = 0; i < STRIP; i++) own[i * PITCH] = source[next_index(&walk) * pitch];
  BARRIER();

  bool good_column = column >= HALO && column < SIDE - HALO && x < width;
  int first = good_column ? HALO - row : STRIP, stop = min(SIDE - HALO - row, height - top);
  UNROLL for (int stage = 0; stage < STAGES; stage++) {
    _Pragma("unroll 1") for (int pass = 0; pass < 2; pass++) {
      float window[STRIP + 2 * RADIUS];
      UNROLL for (int i = 0; i < STRIP + 2 * RADIUS; i++) window[i] = own[(i - RADIUS) * PITCH];
      BARRIER();
      UNROLL for (int i = RADIUS; i < STRIP + RADIUS; i++) {
        float sum = window[i] * taps[stage * (RADIUS + 1)];
        UNROLL for (int tap = 1; tap <= RADIUS; tap++)
          if (tap <= radii[stage]) sum = fma(window[i - tap] + window[i + tap], taps[stage * (RADIUS + 1) + tap], sum);
        turned[i - RADIUS] = sum;
      }
      BARRIER();
    }
    GLOBAL float *target = planes + offset + (stage + 1) * (i64)stride + x;
    UNROLL for (int i = 0; i < STRIP; i++) {
      if (i < first || i >= stop) continue;
      target[(top + i) * pitch] = own[i * PITCH];
      if (stage == STAGES - 1 && halved_pitch && (x | top + i) % 2 == 0)
        planes[halved + ((top + i) / 2 * halved_pitch + x / 2)] = own[i * PITCH];
    }
  }
}
