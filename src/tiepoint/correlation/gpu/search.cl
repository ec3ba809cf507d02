#define RUN (TILE * TILE / ITEMS)
#define LINE (BLOCK_WIDTH + RUN - 1)

// Where the pixel (x, y) of the subset goes: to (u, v) + x (xx, yx) + y (xy, yy).
typedef struct {
  float u, v, xx, yx, xy, yy;
} Affine;

// What a work-item gathers for its offsets: the sums of window times subset, of the window and of its squares.
typedef struct {
  float products[RUN], plain[RUN], squared[RUN];
} Sums;

// Resample `rows` of the window from (left, top) on through the warp, less `level`.
DEVICE void read_window(GLOBAL const float *RESTRICT frame, View view, Affine warp, int left, int top, int rows,
                        float level, LOCAL float *window) {
  bool shifted_only = warp.xx == 1.0f && warp.yy == 1.0f && warp.xy == 0.0f && warp.yx == 0.0f;
  for (int column = ITEM; column < BLOCK_WIDTH + TILE - 1; column += ITEMS) {
    float x = left + column;
    if (shifted_only) {
      int from = min(max(view.x + (int)warp.u + left + column, 1), view.width - 3), first = view.y + (int)warp.v + top;
      _Pragma("unroll 8") for (int row = 0; row < rows; row++)
        window[row * PITCH + column] = frame[min(max(first + row, 1), view.height - 3) * view.pitch + from] - level;
    } else {
      _Pragma("unroll 4") for (int row = 0; row < rows; row++) {
        float y = top + row;
        Spot spot = locate(view, fma(x, warp.xx, fma(warp.xy, y, warp.u)), fma(x, warp.yx, fma(warp.yy, y, warp.v)));
        GLOBAL const float *above = frame + spot.at, *below = above + view.pitch;
        float upper = fma(above[1] - above[0], spot.across, above[0]);
        float lower = fma(below[1] - below[0], spot.across, below[0]);
        window[row * PITCH + column] = fma(lower - upper, spot.down, upper) - level;
      }
    }
  }
}

DEVICE void read_fours(LOCAL const float4 *source, float *target, int count) {
  UNROLL for (int i = 0; i < (count + 3) / 4; i++) {
    float4 four = source[i];
    target[4 * i] = four.x, target[4 * i + 1] = four.y, target[4 * i + 2] = four.z, target[4 * i + 3] = four.w;
  }
}

// Add a block of the subset to a work-item's products and, unless all its pixels count, to the other sums.
DEVICE void correlate(LOCAL const float4 *window, LOCAL const float4 *block, LOCAL const u8 *weights, int rows,
                      bool whole, Sums *sums) {
  for (int row = 0; row < rows; row++) {
    float line[LINE + 3], taps[STRIDE];
    read_fours(window + row * (PITCH / 4), line, LINE);
    read_fours(block + row * (STRIDE / 4), taps, BLOCK_WIDTH);
    UNROLL for (int i = 0; i < BLOCK_WIDTH; i++)
      UNROLL for (int k = 0; k < RUN; k++) sums->products[k] = fma(line[i + k], taps[i], sums->products[k]);
    if (whole) continue;
    UNROLL for (int i = 0; i < BLOCK_WIDTH; i++)
      if (weights[row * STRIDE + i])
        UNROLL for (int k = 0; k < RUN; k++)
          sums->plain[k] += line[i + k], sums->squared[k] = fma(line[i + k], line[i + k], sums->squared[k]);
  }
}

// Replace a column of the window by its TILE sums of `rows` pixels, and then those of their squares. Each is a
// sum down to a multiple of `rows` and one on from there: a sliding sum would carry a hot pixel's rounding.
DEVICE void sum_column(LOCAL float *column, int rows) {
  float plain[TILE], squared[TILE], sum = 0.0f, squares = 0.0f;
  for (int y = TILE; y % rows; y++)
    sum += column[y * PITCH], squares = fma(column[y * PITCH], column[y * PITCH], squares);
  UNROLL for (int y = TILE - 1; y >= 0; y--) {
    float value = column[y * PITCH];
    if ((y + 1) % rows == 0) sum = squares = 0.0f;
    plain[y] = sum += value, squared[y] = squares = fma(value, value, squares);
  }
  UNROLL for (int y = 0; y < TILE; y++) {
    float value = column[(y + rows - 1) * PITCH];
    sum = y % rows ? sum + value : 0.0f, squares = y % rows ? fma(value, value, squares) : 0.0f;
    plain[y] += sum, squared[y] += squares;
  }
  UNROLL for (int y = 0; y < TILE; y++) column[y * PITCH] = plain[y], column[(TILE + y) * PITCH] = squared[y];
}

// Add the sum of BLOCK_WIDTH columns at each of a work-item's offsets.
DEVICE void add_columns(LOCAL const float4 *columns, float *sums) {
  float line[LINE + 3], sum = 0.0f;
  read_fours(columns, line, LINE);
  UNROLL for (int i = 0; i < BLOCK_WIDTH; i++) sum += line[i];
  UNROLL for (int k = 0; k < RUN; k++) sums[k] += sum += k ? line[k + BLOCK_WIDTH - 1] - line[k - 1] : 0.0f;
}

typedef struct {
  float along, down;
  int kind;
} Peak;

// The top of the least-squares quadratic through the nine scores around one, if it is within a pixel.
DEVICE Peak summit(LOCAL const float *score, int pitch) {
  float left = 0.0f, middle = 0.0f, right = 0.0f, above = 0.0f, level = 0.0f, below = 0.0f;
  UNROLL for (int i = -1; i <= 1; i++) {
    left += score[i * pitch - 1], middle += score[i * pitch], right += score[i * pitch + 1];
    above += score[i - pitch], level += score[i], below += score[i + pitch];
  }
  // Slopes and curvatures, each three times too large.
  float gx = (right - left) * 0.5f, gy = (below - above) * 0.5f;
  float xx = (left - middle) + (right - middle), yy = (above - level) + (below - level);
  float xy = (score[pitch + 1] - score[pitch - 1] + (score[-pitch - 1] - score[1 - pitch])) * 0.75f;
  float determinant = xx * yy - xy * xy, along = xy * gy - yy * gx, down = xy * gx - xx * gy;
  Peak top = {along / determinant, down / determinant, SUMMIT}, none = {0.0f, 0.0f, RIDGE};
  if (xx < 0.0f && fmax(fabs(along), fabs(down)) < determinant) return top;
  return none;
}

// A key orders offsets by their score, and then by y and x, which are its two lowest 16 bits each.
DEVICE bool on_rim(u64 key, int span) {
  int x = key & 0xffff, y = key >> 16 & 0xffff;
  return min(x, y) == 0 || max(x, y) == span - 1;
}

DEVICE u64 key_of(float score, int x, int y) { return (u64)as_uint(1.0f - score) << 32 | (u32)(y << 16 | x); }

DEVICE float score_of(u64 key) { return 1.0f - as_float((u32)(key >> 32)); }

// Whether a tile answers for its `own`-th row or column, which is the search's `offset`-th.
DEVICE bool answers_for(int own, int offset, int span) {
  return offset < span && (own > 0 || offset == 0) && (own < TILE - 1 || offset == span - 1);
}

// Whether no score around that of the offset (x, y) is higher.
DEVICE bool is_peak(LOCAL const float *score, int x, int y, int span) {
  int left = x > 0 ? -1 : 0, right = x < span - 1 ? 1 : 0;
  LOCAL const float *above = score - (y > 0 ? TILE + 1 : 0), *below = score + (y < span - 1 ? TILE + 1 : 0);
  float highest = fmax(fmax(score[left], score[right]), fmax(above[0], below[0]));
  return fmax(highest, fmax(fmax(above[left], above[right]), fmax(below[left], below[right]))) <= *score;
}

DEVICE bool are_apart(u64 key, u64 other) {
  int x = (int)(key & 0xffff) - (int)(other & 0xffff), y = (int)(key >> 16 & 0xffff) - (int)(other >> 16 & 0xffff);
  return x < -1 || x > 1 || y < -1 || y > 1;
}

// A work-group searches for one subset, a TILE x TILE square of offsets at a time. Tiles overlap by two, so
// that one of them holds the best offset with all its neighbours. A work-item owns RUN offsets along a row:
// each value that it reads from shared memory then serves up to RUN multiplications. A peak on the rim that
// scores `rim_score` is sought once more, from there. Each work-item also keeps its two highest peaks, among
// which is the rival: the highest that lies apart from the best, and within `rival_margin` of its score.
SHARING_KERNEL(ITEMS, SHARERS) search_subsets(
    GLOBAL const float *RESTRICT reference, GLOBAL const float *RESTRICT frame, int reference_pitch, int pitch,
    int height, int width, GLOBAL const u8 *RESTRICT stencils, GLOBAL const Place *RESTRICT places,
    GLOBAL float *warps, GLOBAL float *peak_scores, GLOBAL const u8 *RESTRICT status, GLOBAL float *RESTRICT rivals,
    GLOBAL u8 *RESTRICT settled, int radius, float rim_score, float rival_margin) {
  SHARED float4 window[WINDOW_HEIGHT * PITCH / 4], block[BLOCK_HEIGHT * STRIDE / 4];
  SHARED u8 weights[BLOCK_HEIGHT * STRIDE];
  SHARED u64 scratch[ITEMS];
  LOCAL float *scores = (LOCAL float *)window;
  int point = GROUP(0), span = 2 * radius + 1;
  Place place = places[point];
  GLOBAL float *own = warps + (i64)point * WARP;
  Affine warp = {rint(own[0]), rint(own[1]), own[2] + 1.0f, own[3], own[4], own[5] + 1.0f};
  if (status[point] != STATUS_OK) return;
  View view = {pitch, height, width, place.x + MARGIN, place.y + MARGIN};
  GLOBAL const float *corner = reference + (view.y - HALF_Y) * reference_pitch + view.x - HALF_X;
  GLOBAL const u8 *counted = stencils + (i64)place.stencil * WIDTH * HEIGHT;
  float subset_level = corner[HALF_Y * reference_pitch + HALF_X], level = frame[locate(view, warp.u, warp.v).at];
  bool whole = !place.stencil && WIDTH % BLOCK_WIDTH == 0;
  int own_x = ITEM / TILE * RUN, own_y = ITEM % TILE, across = (span - 3) / (TILE - 2) + 1, tiles = across * across;

  u64 best = ~(u64)0, highest = best, second = best;
  for (int turn = 0; turn < 2 * tiles; turn++) {
    if (turn == tiles) {
      if (!on_rim(best, span) || peak_scores[point] < rim_score) break;
      warp.u = rint(own[0]), warp.v = rint(own[1]), best = highest = second = ~(u64)0;
      level = frame[locate(view, warp.u, warp.v).at];
    }
    int tile = turn < tiles ? turn : turn - tiles;
    int tile_x = tile % across * (TILE - 2), tile_y = tile / across * (TILE - 2);
    Sums sums = {{0.0f}, {0.0f}, {0.0f}};
    float count = 0.0f, total = 0.0f, squares = 0.0f;
    for (int top = 0; top < HEIGHT; top += BLOCK_HEIGHT)
      for (int left = 0; left < WIDTH; left += BLOCK_WIDTH) {
        int rows = min(BLOCK_HEIGHT, HEIGHT - top);
        _Pragma("unroll 4") for (int i = ITEM; i < rows * STRIDE; i += ITEMS) {
          int x = min(left + i % STRIDE, WIDTH - 1), y = top + i / STRIDE;
          int weight = counted[y * WIDTH + x] & (i % STRIDE < min(BLOCK_WIDTH, WIDTH - left));
          float value = (corner[y * reference_pitch + x] - subset_level) * weight;
          ((LOCAL float *)block)[i] = value, weights[i] = weight;
          count += weight, total += value, squares = fma(value, value, squares);
        }
        read_window(frame, view, warp, tile_x + left - radius - HALF_X, tile_y + top - radius - HALF_Y,
                    rows + TILE - 1, level, (LOCAL float *)window);
        BARRIER();
        LOCAL const float4 *own_window = window + (own_y * PITCH + own_x) / 4;
        correlate(own_window, block, weights, rows, whole, &sums);
        BARRIER();
        // Every work-item takes the same number of turns. PoCL on AVX-512 miscompiles a loop in which they differ.
        UNROLL for (int first = 0; first < BLOCK_WIDTH + TILE - 1; first += ITEMS)
          if (whole && first + ITEM < BLOCK_WIDTH + TILE - 1) sum_column((LOCAL float *)window + first + ITEM, rows);
        BARRIER();
        if (whole) add_columns(own_window, sums.plain), add_columns(own_window + TILE * PITCH / 4, sums.squared);
        BARRIER();
      }
    count = group_sum_float(count, (LOCAL float *)scratch, ITEMS);
    total = group_sum_float(total, (LOCAL float *)scratch, ITEMS);
    squares = group_sum_float(squares, (LOCAL float *)scratch, ITEMS);

    float mean = total / count, share = 1.0f / count, spread = squares - total * mean;
    float scale = spread > FLAT * squares ? rsqrt(spread) : 0.0f;
    int y = tile_y + own_y;
    bool row_counts = answers_for(own_y, y, span);
    u64 key = ~(u64)0;
    UNROLL for (int k = 0; k < RUN; k++) {
      float plain = sums.plain[k], squared = sums.squared[k], variance = squared - plain * plain * share;
      float score = fmin(fmax((sums.products[k] - plain * mean) * scale * rsqrt(variance), -1.0f), 1.0f);
      score = variance > FLAT * fabs(squared) ? score : 0.0f;
      scores[own_y * (TILE + 1) + own_x + k] = score;
      int x = tile_x + own_x + k;
      if (row_counts && answers_for(own_x + k, x, span)) key = min(key, key_of(score, x, y));
    }
    GLOBAL_BARRIER();  // all have read the point's warp, which is overwritten below
    float own_best = score_of(key);  // NaN if the work-item answers for no offset
    key = group_min_u64(key, scratch, ITEMS);
    if (key < best && ITEM == 0) {
      int best_x = key & 0xffff, best_y = key >> 16 & 0xffff;
      LOCAL const float *score = scores + (best_y - tile_y) * (TILE + 1) + best_x - tile_x;
      Peak peak = {0.0f, 0.0f, ON_RIM};
      if (!on_rim(key, span)) peak = summit(score, TILE + 1);
      float along = peak.along + (best_x - radius), down = peak.down + (best_y - radius);
      own[0] = warp.u + along + (own[2] * along + warp.xy * down);
      own[1] = warp.v + down + (warp.yx * along + own[5] * down);
      peak_scores[point] = *score, settled[point] = peak.kind == SUMMIT;
    }
    best = min(best, key);
    float least = score_of(best) - rival_margin;
    if (own_best > least)
      for (int k = 0; k < RUN; k++) {
        LOCAL const float *score = scores + own_y * (TILE + 1) + own_x + k;
        int x = tile_x + own_x + k;
        if (*score > least && answers_for(own_x + k, x, span) && is_peak(score, x, y, span)) {
          u64 peak = key_of(*score, x, y);
          second = min(second, max(highest, peak)), highest = min(highest, peak);
        }
      }
    GLOBAL_BARRIER();
  }
  u64 rival = are_apart(highest, best) ? highest : are_apart(second, best) ? second : ~(u64)0;
  rival = group_min_u64(rival, scratch, ITEMS);
  if (ITEM) return;
  float along = (int)(rival & 0xffff) - radius, down = (int)(rival >> 16 & 0xffff) - radius;
  bool close = score_of(rival) > score_of(best) - rival_margin;
  rivals[2 * point] = close ? warp.u + along + (own[2] * along + warp.xy * down) : NOT_A_NUMBER;
  rivals[2 * point + 1] = close ? warp.v + down + (warp.yx * along + own[5] * down) : NOT_A_NUMBER;
}
