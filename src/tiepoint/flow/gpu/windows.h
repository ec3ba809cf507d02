// The sums over a window: the twin of cpu/windows.py. A work-item holds a column of each strip of LANES columns.
// Every loop runs over the whole window, so that it unrolls, all its loads go out together and the gradient
// stays in registers. Beyond the overlap it reads the overlap's last pixels, with a weight of zero.
#define STRIPS ((WINDOW + LANES - 1) / LANES)
#define MOST_SUMS 12
#define PATCH (WINDOW + 2)
#if STRIPS == 1
#define UNROLL_ROWS UNROLL
#else
#define UNROLL_ROWS _Pragma("unroll 4")
#endif
#define EACH_ROW UNROLL_ROWS for (int row = 0; row < WINDOW; row++)
#define EACH_STRIP for (int strip = 0; strip < STRIPS; strip++)

typedef struct {
  int left, top, columns, rows, pitch;
  GLOBAL const float *column_weights, *row_weights;
} Overlap;

// A work-group's memory. The patch has T and one pixel around it. Each sum has a row of lanes with one float more,
// so that work-items read their rows from different banks.
typedef struct {
  float patch[PATCH * PATCH], row_weights[WINDOW], lanes[MOST_SUMS][LANES + 1], totals[MOST_SUMS];
} Scratch;

DEVICE int column_of(Overlap overlap, int strip) { return min(strip * LANES + ITEM, overlap.columns - 1); }
DEVICE int row_start(Overlap overlap, int row) { return min(row, overlap.rows) * overlap.pitch; }
DEVICE float blend(float a, float b, float share) { return fma(b - a, share, a); }
DEVICE float between(GLOBAL const float *RESTRICT at, float share) { return blend(at[0], at[1], share); }

// Weight a work-item's sums down one column, and add them to its lane.
DEVICE void add_column(LOCAL Scratch *scratch, Overlap overlap, int strip, const float *column, int count) {
  float weight = strip * LANES + ITEM < overlap.columns ? overlap.column_weights[strip * LANES + ITEM] : 0.0f;
  UNROLL for (int i = 0; i < count; i++)
    scratch->lanes[i][ITEM] = (strip ? scratch->lanes[i][ITEM] : 0.0f) + column[i] * weight;
}

// A work-item adds up each sum, so all of them together cost two barriers. The totals last until the next call.
DEVICE void take_totals(LOCAL Scratch *scratch, int count) {
  BARRIER();
  if (ITEM < count) {
    float tree[16];
    UNROLL for (int i = 0; i < 16; i++) tree[i] = scratch->lanes[ITEM][i] + scratch->lanes[ITEM][i + 16];
    UNROLL for (int i = 0; i < 8; i++) tree[i] += tree[i + 8];
    UNROLL for (int i = 0; i < 4; i++) tree[i] += tree[i + 4];
    scratch->totals[ITEM] = (tree[0] + tree[2]) + (tree[1] + tree[3]);
  }
  BARRIER();
}

// Sample T at a fraction of a pixel. Less its first pixel, its sums lose no digits.
DEVICE void sample_patch(GLOBAL const float *RESTRICT first, Overlap overlap, float2 phase, LOCAL Scratch *scratch) {
  BARRIER();
  for (int column = ITEM; column < overlap.columns + 2; column += LANES) {
    float upper = between(first + column - 1 - overlap.pitch, phase.x);
    UNROLL_ROWS for (int row = 0; row < PATCH; row++) {
      float lower = between(first + column - 1 + min(row, overlap.rows + 1) * overlap.pitch, phase.x);
      scratch->patch[row * PATCH + column] = blend(upper, lower, phase.y) - first[0], upper = lower;
    }
  }
  for (int row = ITEM; row < WINDOW; row += LANES)
    scratch->row_weights[row] = row < overlap.rows ? overlap.row_weights[row] : 0.0f;
  BARRIER();
}

DEVICE LOCAL const float *template_at(LOCAL Scratch *scratch, Overlap overlap, int strip, int row) {
  return scratch->patch + (row + 1) * PATCH + column_of(overlap, strip) + 1;
}

// Keep twice the gradient (x, y) of T, and sum 1, T, T², x, y, xT, yT, x², xy and y², and then J and J².
DEVICE void sum_template(GLOBAL const float *RESTRICT second, Overlap overlap, float2 *gradient,
                         LOCAL Scratch *scratch) {
  EACH_STRIP {
    float s[12] = {0.0f};
    EACH_ROW {
      LOCAL const float *at = template_at(scratch, overlap, strip, row);
      float value = at[0], dx = at[1] - at[-1], dy = at[PATCH] - at[-PATCH], weight = scratch->row_weights[row];
      float other = second[column_of(overlap, strip) + row_start(overlap, row)] - second[0];
      gradient[strip * WINDOW + row] = make_float2(dx, dy);
      s[0] += weight, s[1] += value * weight, s[2] = fma(value * weight, value, s[2]);
      s[3] += dx * weight, s[5] = fma(dx * weight, value, s[5]), s[7] = fma(dx * weight, dx, s[7]);
      s[4] += dy * weight, s[6] = fma(dy * weight, value, s[6]), s[9] = fma(dy * weight, dy, s[9]);
      s[8] = fma(dx * weight, dy, s[8]);
      s[10] += other * weight, s[11] = fma(other * weight, other, s[11]);
    }
    add_column(scratch, overlap, strip, s, 12);
  }
  take_totals(scratch, 12);
}

// Take from the kept gradient the lines in T that fit it, and weight its rows.
DEVICE void project_gradient(Overlap overlap, float2 slope, float2 intercept, float2 *gradient,
                             LOCAL Scratch *scratch) {
  EACH_STRIP EACH_ROW {
    float value = *template_at(scratch, overlap, strip, row), weight = scratch->row_weights[row];
    float2 *g = gradient + strip * WINDOW + row;
    g->x = (g->x - fma(value, slope.x, intercept.x)) * weight;
    g->y = (g->y - fma(value, slope.y, intercept.y)) * weight;
  }
}

// Sum g' J at the corners of a cell, row by row: four times for x, then four times for y.
DEVICE void sum_cell(GLOBAL const float *RESTRICT second, Overlap overlap, const float2 *gradient,
                     LOCAL Scratch *scratch) {
  EACH_STRIP {
    GLOBAL const float *column = second + column_of(overlap, strip);
    float s[8] = {0.0f}, j[4] = {0.0f, 0.0f, column[0], column[1]};
    EACH_ROW {
      j[0] = j[2], j[1] = j[3];
      j[2] = column[row_start(overlap, row + 1)], j[3] = column[row_start(overlap, row + 1) + 1];
      float2 g = gradient[strip * WINDOW + row];
      UNROLL for (int i = 0; i < 4; i++) s[i] = fma(g.x, j[i], s[i]), s[4 + i] = fma(g.y, j[i], s[4 + i]);
    }
    add_column(scratch, overlap, strip, s, 8);
  }
  take_totals(scratch, 8);
}

// Sum J, J² and JT at a fraction of a cell.
DEVICE void sum_match(GLOBAL const float *RESTRICT second, Overlap overlap, float2 fraction, LOCAL Scratch *scratch) {
  EACH_STRIP {
    GLOBAL const float *column = second + column_of(overlap, strip);
    float s[3] = {0.0f}, upper = between(column, fraction.x);
    EACH_ROW {
      float lower = between(column + row_start(overlap, row + 1), fraction.x);
      float value = blend(upper, lower, fraction.y) - second[0], weighted = value * scratch->row_weights[row];
      s[0] += weighted, s[1] = fma(weighted, value, s[1]);
      s[2] = fma(weighted, *template_at(scratch, overlap, strip, row), s[2]);
      upper = lower;
    }
    add_column(scratch, overlap, strip, s, 3);
  }
  take_totals(scratch, 3);
}
