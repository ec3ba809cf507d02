// The search in one set of matches. A buffer of `inputs` starts with a table of these, and goes on with their
// normalised matches. columns.py gives the CPU the same fields.
typedef struct {
  int points_at, stride;  // a row for each coordinate, padded with NaN to `stride`; then any pinned matches
  int sampled;            // samples are drawn from, and scored on, so many at the start; 0 for no search
  int drawn;              // so many matches of a sample are drawn, and the pinned ones complete it
  int ordered;            // the sampled matches are best first
  int least_support;      // enough samples are drawn to find this much support, or the best model's
  u32 seed;
  float limit;            // the squared threshold

  // The round to try. Its model m is solution m % SOLUTIONS of sample first + m / SOLUTIONS.
  int scores_at, first, samples;

  // The best candidate so far, if its score is not 0.
  int support, score, narrow;
  float matrix[9];
} Search;

// A search that the device begins pins nothing, and keeps its threshold there as an aligned double.
#define THRESHOLD_AT(points_at, stride) (((points_at) + 4 * (stride) + 1) & ~1)
#define PADDING as_float(0x7fc00000)
