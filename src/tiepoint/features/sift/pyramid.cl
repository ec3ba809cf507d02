// The Gaussian images and the numbers that go with them: see Pyramid and Parameters in tables.py.
typedef struct {
  Parts images;
  i64 stride;
  GLOBAL const Plane *octaves;
  int octave_count;
  float sigma, step, origin, least_contrast, most_edginess, layer_ratio;
} ScaleSpace;

// As with PARTS, the members arrive one by one.
#define SCALE_SPACE                                                                                   \
  PARTS, int stride, GLOBAL const Plane *RESTRICT octaves, int octave_count, float sigma, float step, \
      float origin, float least_contrast, float most_edginess, float layer_ratio
#define FROM_ARGUMENTS \
  {FROM_PARTS, stride, octaves, octave_count, sigma, step, origin, least_contrast, most_edginess, layer_ratio}

// The first pixel of one Gaussian image of an octave. From a function, NVRTC makes longer address arithmetic.
#if SPLIT
#define gaussian_image(space, octave, index) located(space.images, octave.offset + (index) * space.stride)
#else
#define gaussian_image(space, octave, index) (space.images.first + octave.offset + (index) * space.stride)
#endif

// The value a quarter of the way from one pixel to the next.
DEVICE float towards(float near, float far) { return fma(0.25f, far, 0.75f * near); }

// Doubles an image by linear interpolation: new pixel p lies at old position p / 2 - 1 / 4. A work-item
// makes the four pixels that replace one.
KERNEL(UPSAMPLE_ITEMS) double_image(GLOBAL const float *RESTRICT source, int height, int width,
                                    GLOBAL float *RESTRICT images, int offset, int pitch) {
  int index = GROUP(0) * UPSAMPLE_ITEMS + ITEM, x = index % width, y = index / width;
  if (y >= height) return;
  int left = max(x - 1, 0), right = min(x + 1, width - 1);
  GLOBAL const float *near = source + y * width;
  UNROLL for (int lower = 0; lower < 2; lower++) {
    GLOBAL const float *far = source + (lower ? min(y + 1, height - 1) : max(y - 1, 0)) * width;
    float middle = towards(near[x], far[x]);
    *(GLOBAL float2 *)(images + offset + ((2 * y + lower) * pitch + 2 * x)) = make_float2(
        towards(middle, towards(near[left], far[left])), towards(middle, towards(near[right], far[right])));
  }
}
