// The general search: `measure` writes the scores of a block of queries, and `count_within` and
// `select_nearest` read them a row at a time.

#define SHUT_OUT 0x7fffffff  // the score of a pair that the constraint stops
#define SIDE 16              // a work-group of `measure` is a square of work-items
#define EACH (TILE / SIDE)
#define DEPTH 8              // chunks that are staged at a time
#define ROOM (2 * ROUND)     // for keys in `select_nearest`
#define STRETCH (2 * ITEMS)   // scores that it looks at between two tests for room

// See constraint.py.
DEVICE bool agree(int guide, float4 p, float4 q) {
  float x = p.x - q.x, y = p.y - q.y, error = fma(p.x, q.x, fma(p.y, q.y, p.z * q.z));
  return (guide == NEAR_POINT ? fma(x, x, y * y) : error * error) <= p.w + q.w;
}

// Scores of the queries from `start` on, as rows of whole tiles. A work-group takes a tile of 64 x 64
// pairs and a work-item 4 x 4 of them, so that a chunk read from shared memory serves four times.
// `query_step` is 0 where there is no mask.
KERNEL(ITEMS) measure(GLOBAL const uint4 *RESTRICT rows, GLOBAL const int *RESTRICT norms, int row_chunks,
                      int used_chunks, int first_query, int queries, int first_train, int trains,
                      GLOBAL const u8 *allowed, int query_step, int train_step, int guide,
                      GLOBAL const float4 *query_points, GLOBAL const float4 *train_points, int start,
                      GLOBAL int *RESTRICT scores) {
  // The odd length spreads a column over the banks.
  SHARED uint4 ours[DEPTH][TILE + 1], theirs[DEPTH][TILE + 1];
  int top = start + GROUP(1) * TILE, left = GROUP(0) * TILE, y = ITEM / SIDE, x = ITEM % SIDE;
  Sum sums[EACH][EACH] = {{0}};
  for (int first = 0; first < used_chunks; first += DEPTH) {
    for (int row = ITEM / DEPTH; row < TILE; row += ITEMS / DEPTH) {
      ours[ITEM % DEPTH][row] = rows[(i64)(first_query + top + row) * row_chunks + first + ITEM % DEPTH];
      theirs[ITEM % DEPTH][row] = rows[(i64)(first_train + left + row) * row_chunks + first + ITEM % DEPTH];
    }
    BARRIER();
    for (int chunk = 0; chunk < min(DEPTH, used_chunks - first); chunk++) {
      UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int j = 0; j < EACH; j++)
          sums[i][j] = add_chunk(ours[chunk][y + SIDE * i], theirs[chunk][x + SIDE * j], sums[i][j]);
      }
    }
    BARRIER();
  }
  UNROLL for (int i = 0; i < EACH; i++) {
    UNROLL for (int j = 0; j < EACH; j++) {
      int query = top + y + SIDE * i, train = left + x + SIDE * j;
      if (query >= queries || train >= trains) continue;
      bool passes = (!query_step || allowed[(i64)query * query_step + (i64)train * train_step]) &&
                    (guide == UNGUIDED || agree(guide, query_points[query], train_points[train]));
      int both_norms = ON_FLOATS ? 0 : norms[first_query + query] + norms[first_train + train];
      int score = score_of(sums[i][j], both_norms);
      scores[(i64)(query - start) * GROUPS(0) * TILE + train] = passes ? score : SHUT_OUT;
    }
  }
}

DEVICE GLOBAL const int *scores_of_group(GLOBAL const int *scores, int trains) {
  return scores + (i64)GROUP(0) * ((trains + TILE - 1) / TILE * TILE);
}

// A work-group counts the scores of one query that are within the limit.
KERNEL(ITEMS) count_within(GLOBAL const int *scores, int trains, int start, int limit, GLOBAL int *counts) {
  SHARED int scratch[ITEMS];
  GLOBAL const int *row = scores_of_group(scores, trains);
  int count = 0;
  for (int train = ITEM; train < trains; train += ITEMS) count += row[train] <= limit;
  count = group_sum_int(count, scratch, ITEMS);
  if (ITEM == 0) counts[start + GROUP(0)] = count;
}

// A bitonic network whose comparisons all point one way, so that those beyond `count` can be left out.
DEVICE void sort_keys(LOCAL i64 *keys, int count) {
  for (int size = 2; size < 2 * count; size *= 2)
    for (int gap = size / 2; gap; gap /= 2) {
      for (int i = ITEM; 2 * i - (i & (gap - 1)) < count; i += ITEMS) {
        int low = 2 * i - (i & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
        if (high >= count) continue;
        i64 a = keys[low], b = keys[high];
        if (a > b) keys[low] = b, keys[high] = a;
      }
      BARRIER();
    }
}

// A work-group writes the nearest rows of one query in order: k of them, at `first_result` + k query, or
// if k is 0 as many as `offsets` has room for.
//
// It finds up to ROUND at a time. Keys under a ceiling gather in shared memory; whenever that is nearly
// full they are sorted, and the last that is wanted becomes the ceiling. The first ceiling comes from the
// work-items' own least keys, and for a short list is so low that one small sort remains.
KERNEL(ITEMS) select_nearest(GLOBAL const int *scores, int trains, int start, int k, i64 first_result,
                             GLOBAL const i64 *offsets, i64 total, GLOBAL i64 *indices) {
  SHARED i64 keys[ROOM];
  SHARED int taken[1];
  GLOBAL const int *row = scores_of_group(scores, trains);
  i64 query = start + GROUP(0), at = k ? first_result + k * query : offsets[query];
  i64 stop = k ? at + k : offsets[query + 1], done = -1, shut_out = make_key(SHUT_OUT, 0);

  for (; at < stop; at += ROUND) {
    int wanted = (int)min(stop - at, (i64)ROUND), held = 0;
    i64 least = shut_out - 1;
    for (int train = ITEM; train < trains; train += ITEMS) {
      i64 key = make_key(row[train], train);
      if (key > done) least = min(least, key);
    }
    keys[ITEM] = least;
    if (ITEM == 0) taken[0] = 0;
    BARRIER();
    sort_keys(keys, ITEMS);
    i64 ceiling = wanted <= ITEMS ? keys[wanted - 1] : shut_out - 1;
    BARRIER();

    for (int first = 0; first < trains; first += STRETCH) {
      for (int train = first + ITEM; train < min(first + STRETCH, trains); train += ITEMS) {
        i64 key = make_key(row[train], train);
        if (key > done && key <= ceiling) keys[atomic_add(taken, 1)] = key;
      }
      BARRIER();
      held = taken[0];
      BARRIER();
      bool sorts = held > ROOM - STRETCH || first + STRETCH >= trains;
      sort_keys(keys, sorts ? held : 0);
      if (sorts && held >= wanted) {
        ceiling = keys[wanted - 1];
        if (ITEM == 0) taken[0] = wanted;
      }
      BARRIER();
    }
    for (int i = ITEM; i < wanted; i += ITEMS)
      write_neighbour(indices, total, at + i, i < held, key_index(keys[i]), key_score(keys[i]));
    done = ceiling;
    BARRIER();
  }
}
