// A derivative, from three parallel central differences.
DEVICE float scharr(float before, float middle, float after) {
  return fma(before + after, 3.0f / 32.0f, middle * (10.0f / 32.0f));
}

// The derivatives at `at`, in any memory, from the pixels `right` and `down` elements away.
#define ALONG_X(at, right, down)                                                           \
  scharr((at)[(right) - (down)] - (at)[-(right) - (down)], (at)[right] - (at)[-(right)], \
         (at)[(right) + (down)] - (at)[(down) - (right)])
#define ALONG_Y(at, right, down) ALONG_X(at, down, right)
