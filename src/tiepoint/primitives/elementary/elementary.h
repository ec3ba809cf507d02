// The elementary functions for GPU kernels: the twins of those in cpu.py.

// Declares `result`: the polynomial with `count` terms at x.
#define HORNER(result, terms, count, x)                  \
  const float result##_terms[count] = terms;             \
  float result = result##_terms[count - 1];              \
  UNROLL for (int power = count - 2; power >= 0; power--) result = fma(result, x, result##_terms[power]);

// atan2(y, x) in turns, from 0 to 1 inclusive; 0 for the zero vector.
DEVICE float direction_of(float x, float y) {
  float width = fabs(x), height = fabs(y);
  float slope = fmin(width, height) / fmax(fmax(width, height), 1e-30f), square = slope * slope;
  HORNER(turns, ATAN_TERMS, 5, square)
  turns *= slope;
  if (height > width) turns = 0.25f - turns;
  if (x < 0.0f) turns = 0.5f - turns;
  return y < 0.0f ? 1.0f - turns : turns;
}

// 2^x, with x held to ±126.
DEVICE float power_of_two(float x) {
  x = fmin(fmax(x, -126.0f), 126.0f);
  float whole = rint(x), rest = x - whole;
  HORNER(fraction, EXP2_TERMS, 7, rest)
  return fraction * as_float(((int)whole + 127) << 23);
}

// The cosine and sine of an angle, which is held to ± a million degrees.
DEVICE float2 unit_vector(float degrees) {
  degrees = fmin(fmax(degrees, -1e6f), 1e6f);
  float quarters = rint(degrees * (1.0f / 90.0f));
  float x = fma(quarters, -90.0f, degrees) * 0.017453292519943295f, square = x * x;
  HORNER(sine, SINE_TERMS, 5, square)
  HORNER(cosine, COSINE_TERMS, 5, square)
  sine *= x;
  int quadrant = (int)quarters;
  float2 turned = quadrant & 1 ? make_float2(-sine, cosine) : make_float2(cosine, sine);
  return quadrant & 2 ? make_float2(-turned.x, -turned.y) : turned;
}
