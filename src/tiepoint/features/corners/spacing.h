// Which pixels a corner takes: the twin of the helpers in cpu.py.

// The buffer in which a search keeps its state. It starts as zeros.
typedef struct {
  int count;       // of the candidates, and after keep_apart of the corners that were kept
  int candidates;  // how many were found, even if they did not all fit
  int strongest;   // the bits of the strongest peak's response
  int held;        // points from elsewhere, which count towards those wanted
} Tally;

// After the tally come rows of whole words, with a bit for each pixel that is taken.
DEVICE GLOBAL u32 *taken_row(GLOBAL Tally *tally, int width, int y) {
  return (GLOBAL u32 *)(tally + 1) + y * ((width + 31) / 32);
}

DEVICE float gap_to(int pixel, float position, int subpixel) {
  return fmax(fabs((float)pixel - position) - (subpixel ? 0.5f : 0.0f), 0.0f);
}

// Whether a corner in this pixel could lie too near to a position.
DEVICE bool is_near(float2 position, int x, int y, float distance, int subpixel) {
  float dx = gap_to(x, position.x, subpixel), dy = gap_to(y, position.y, subpixel);
  return fma(dx, dx, dy * dy) < distance * distance;
}

// Take the pixels near a position, in each `step`-th of their rows from the `first`. A square root finds the ends
// of a row roughly, and is_near has the last word.
DEVICE void take_pixels(GLOBAL Tally *tally, int height, int width, float2 position, float distance, int subpixel,
                        int first, int step) {
  int reach = (int)distance + 2, bottom = min((int)position.y + reach, height - 1);
  for (int y = max((int)position.y - reach, 0) + first; y <= bottom; y += step) {
    float dy = gap_to(y, position.y, subpixel);
    if (dy * dy >= distance * distance) continue;
    float span = sqrt(distance * distance - dy * dy) + 1.5f;
    int left = max((int)(position.x - span), 0), right = min((int)(position.x + span), width - 1);
    while (left <= right && !is_near(position, left, y, distance, subpixel)) left++;
    while (left <= right && !is_near(position, right, y, distance, subpixel)) right--;
    for (; left <= right; left = (left | 31) + 1)
      atomic_or(taken_row(tally, width, y) + left / 32, (~0u << left % 32) & (~0u >> max((left | 31) - right, 0)));
  }
}
