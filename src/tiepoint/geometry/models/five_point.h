// The essential matrices through five pairs of unit rays, by Nister's elimination (2004).
//
// The matrices that fit the rays are E = x X + y Y + z Z + w W. Being essential is ten cubic equations in
// (x, y, z, w). With w = 1, elimination leaves B(z) (x, y, 1) = 0, so det B(z) = 0, which has degree ten.
// In float32 one root in twenty is then poor, so relative_pose.h polishes them all on the rays themselves.
// A polynomial in z has its constant first. The steps are fixed, as the CPU has a sample to a lane.

#define ROLLED _Pragma("unroll 1")

// Make each row a unit vector that is perpendicular to those before it. Only `measured` columns count.
DEVICE void orthonormalise(float *rows, int count, int width, int measured) {
  UNROLL for (int i = 0; i < count; i++) {
    float squares = TINY;
    UNROLL for (int k = 0; k < measured; k++)
      squares = fma(rows[i * width + k], rows[i * width + k], squares);
    float scale = 1.0f / sqrt(squares);
    UNROLL for (int k = 0; k < width; k++) rows[i * width + k] *= scale;
    UNROLL for (int j = i + 1; j < count; j++) {
      float share = 0.0f;
      UNROLL for (int k = 0; k < measured; k++) share = fma(rows[i * width + k], rows[j * width + k], share);
      UNROLL for (int k = 0; k < width; k++)
        rows[j * width + k] = fma(rows[i * width + k], -share, rows[j * width + k]);
    }
  }
}

// Entry k of E becomes the linear form forms[4 k ...].
DEVICE void find_forms(const Match *rays, float *forms) {
  const float guesses[36] = NULL_SPACE_GUESSES;
  const int unknowns[4] = UNKNOWN_OF_GUESS;
  float rows[81];
  UNROLL for (int i = 0; i < 5; i++) {
    float a[3] = {rays[i].a.x, rays[i].a.y, rays[i].a.z}, b[3] = {rays[i].b.x, rays[i].b.y, rays[i].b.z};
    UNROLL for (int k = 0; k < 9; k++) rows[9 * i + k] = b[k / 3] * a[k % 3];
  }
  UNROLL for (int i = 0; i < 36; i++) rows[45 + i] = guesses[i];
  orthonormalise(rows, 9, 9, 9);
  UNROLL for (int i = 0; i < 36; i++) forms[4 * (i % 9) + unknowns[i / 9]] = rows[45 + i];
}

// Add sign * p * q to a sum, where q is a linear form and p has four or ten terms.
DEVICE void add_form(float *sum, float sign, const float *p, int terms, const float *q) {
  const int places[56] = PRODUCT_TERMS;
  UNROLL for (int i = 0; i < 4 * terms; i++) {
    int at = places[terms == 4 ? i : 16 + i];
    sum[at] = fma(sign * p[i / 4], q[i % 4], sum[at]);
  }
}

// Ten rows of twenty terms: (E E^T - trace(E E^T) / 2) E, and det E. They are more than the registers hold,
// so here and in the elimination a row is worked on in registers, and the loops over rows stay loops.
DEVICE void find_cubics(const float *forms, float *cubics) {
  float gram[120], sum[20];  // and after its nine entries, three minors
  ROLLED for (int i = 0; i < 12; i++) {
    int row = min(i / 3, i % 3), other = max(i / 3, i % 3), next = (i + 1) % 3, last = (i + 2) % 3;
    UNROLL for (int k = 0; k < 10; k++) sum[k] = 0.0f;
    ROLLED for (int k = 0; k < (i < 9 ? 3 : 2); k++) {
      int p = i < 9 ? 3 * row + k : k ? last : next, q = i < 9 ? 3 * other + k : 3 + (k ? next : last);
      add_form(sum, i >= 9 && k ? -1.0f : 1.0f, forms + 4 * p, 4, forms + 4 * q);
    }
    UNROLL for (int k = 0; k < 10; k++) gram[10 * i + k] = sum[k];
  }
  UNROLL for (int i = 0; i < 10; i++) {
    float half_trace = (gram[i] + gram[40 + i] + gram[80 + i]) * 0.5f;
    UNROLL for (int k = 0; k < 3; k++) gram[40 * k + i] -= half_trace;
  }
  ROLLED for (int i = 0; i < 10; i++) {
    UNROLL for (int k = 0; k < 20; k++) sum[k] = 0.0f;
    UNROLL for (int k = 0; k < 3; k++)
      add_form(sum, 1.0f, gram + 10 * (i / 3 * 3 + k), 10, forms + 4 * (i < 9 ? 3 * k + i % 3 : 6 + k));
    UNROLL for (int k = 0; k < 20; k++) cubics[20 * i + k] = sum[k];
  }
}

// Gauss-Jordan elimination of the first ten terms, as far as the last six rows need it.
DEVICE void eliminate(float *m) {
  ROLLED for (int i = 0; i < 10; i++) {
    int best = i;
    float pivot = m[21 * i], row[20], other[20];
    UNROLL for (int j = 1; j < 10; j++) {
      float entry = m[20 * j + i];
      if (j > i && fabs(entry) > fabs(pivot)) best = j, pivot = entry;
    }
    float scale = 1.0f / pivot;
    UNROLL for (int k = 1; k < 20; k++) row[k] = m[20 * best + k] * scale;
    UNROLL for (int k = 0; k < 20; k++) other[k] = m[20 * i + k];
    UNROLL for (int k = 0; k < 20; k++) m[20 * best + k] = other[k];
    UNROLL for (int k = 1; k < 20; k++) m[20 * i + k] = row[k];
    ROLLED for (int j = min(i, 4); j < 10; j++) {
      float factor = j == i ? 0.0f : -m[20 * j + i];
      UNROLL for (int k = 1; k < 20; k++) other[k] = m[20 * j + k];
      UNROLL for (int k = 1; k < 20; k++) m[20 * j + k] = fma(row[k], factor, other[k]);
    }
  }
}

// B(z) is nine polynomials of five terms. A row is one of the eliminated rows less z times the next.
DEVICE void find_hidden(const float *m, float *hidden) {
  UNROLL for (int i = 0; i < 45; i++) {
    int column = i / 5 % 3, power = i % 5, terms = column < 2 ? 3 : 4;
    int at = 20 * (4 + 2 * (i / 15)) + 9 + 3 * column + terms - power;
    hidden[i] = (power < terms ? m[at] : 0.0f) - (power > 0 && power <= terms ? m[at + 21] : 0.0f);
  }
  orthonormalise(hidden, 3, 15, 15);  // nearly parallel rows would cancel in the determinant
}

DEVICE void add_polynomial(float *sum, float sign, const float *p, int terms, const float *q) {
  UNROLL for (int i = 0; i < terms; i++)
    UNROLL for (int k = 0; k < 5; k++) sum[i + k] = fma(sign * p[i], q[k], sum[i + k]);
}

// det B(z), in the first eleven of thirteen terms.
DEVICE void find_determinant(const float *hidden, float *sum) {
  UNROLL for (int i = 0; i < 13; i++) sum[i] = 0.0f;
  UNROLL for (int k = 0; k < 3; k++) {
    int next = 5 * ((k + 1) % 3), last = 5 * ((k + 2) % 3);
    float minor[9];
    UNROLL for (int i = 0; i < 9; i++) minor[i] = 0.0f;
    add_polynomial(minor, 1.0f, hidden + 15 + next, 5, hidden + 30 + last);
    add_polynomial(minor, -1.0f, hidden + 15 + last, 5, hidden + 30 + next);
    add_polynomial(sum, 1.0f, minor, 9, hidden + 5 * k);
  }
}

// The complex p q + r.
DEVICE float2 times_plus(float2 p, float2 q, float2 r) {
  return make_float2(fma(p.x, q.x, fma(-p.y, q.y, r.x)), fma(p.x, q.y, fma(p.y, q.x, r.y)));
}

DEVICE float2 times(float2 p, float scale) { return make_float2(p.x * scale, p.y * scale); }

// Laguerre's step from z, given a polynomial's value, slope and half its second derivative there.
DEVICE float2 laguerre(float2 z, float degree, float2 value, float2 slope, float2 bend) {
  float scale = 1.0f / (fabs(value.x) + fabs(value.y) + fabs(slope.x) + fabs(slope.y) + TINY);
  value = times(value, scale * degree), slope = times(slope, scale);
  bend = times(bend, scale * (2.0f - 2.0f * degree));
  float2 wide = times(slope, degree - 1.0f);
  float2 square = times_plus(wide, wide, times_plus(value, bend, make_float2(0.0f, 0.0f)));
  float major = sqrt((sqrt(fma(square.x, square.x, square.y * square.y)) + fabs(square.x)) * 0.5f + TINY);
  float minor = square.y * 0.5f / major;
  float2 root = square.x < 0.0f ? make_float2(minor, major) : make_float2(major, minor);
  float sign = fma(root.x, slope.x, root.y * slope.y) < 0.0f ? -1.0f : 1.0f;
  float x = fma(root.x, sign, slope.x), y = fma(root.y, sign, slope.y), inverse = 1.0f / fma(x, x, y * y);
  z = times_plus(value, make_float2(-x * inverse, y * inverse), z);
  return make_float2(z.x, fabs(z.y) < NEGLIGIBLE ? 0.0f : z.y);
}

// The real roots, and how many they are. Each is divided out once it is found; from 0 the small ones come
// first, which keeps that stable. Rounding can turn two close roots into a complex pair, so those count too.
DEVICE int find_roots(const float *polynomial, float *roots) {
  float2 terms[11], zero = make_float2(0.0f, 0.0f);
  UNROLL for (int i = 0; i < 11; i++) terms[i] = make_float2(polynomial[i], 0.0f);
  int count = 0;
  ROLLED for (int degree = 10; degree > 0; degree--) {
    float2 z = zero;
    ROLLED for (int step = 0; step < LAGUERRE_STEPS; step++) {
      float2 value = terms[10], slope = zero, bend = zero;
      UNROLL for (int i = 9; i >= 0; i--)
        if (i >= 10 - degree) {
          bend = times_plus(bend, z, slope), slope = times_plus(slope, z, value);
          value = times_plus(value, z, terms[i]);
        }
      z = laguerre(z, (float)degree, value, slope, bend);
    }
    UNROLL for (int i = 9; i > 0; i--) terms[i] = times_plus(terms[i + 1], z, terms[i]);
    roots[count] = z.x + z.y;
    count += fabs(z.y) < NEARLY_REAL * fma(z.x, z.x, 1.0f);
  }
  return count;
}

// Fill in the forms of E, B(z) and the roots, and count those.
DEVICE int solve_essential(const Match *rays, float *forms, float *hidden, float *roots) {
  float cubics[200], determinant[13];
  find_forms(rays, forms);
  find_cubics(forms, cubics);
  eliminate(cubics);
  find_hidden(cubics, hidden);
  find_determinant(hidden, determinant);
  return find_roots(determinant, roots);
}

// A row of B(z).
DEVICE Triple triple_at(const float *p, float z) {
  Triple sum = triple(p[4], p[9], p[14]);
  UNROLL for (int i = 3; i >= 0; i--) sum = moved(triple(p[i], p[5 + i], p[10 + i]), sum, z);
  return sum;
}

// The matrix of a root, with the norm of [t]x R for a unit t.
DEVICE Rows essential_at(const float *forms, const float *hidden, float z) {
  Triple xyw = normal_of(unit(triple_at(hidden, z)), unit(triple_at(hidden + 15, z)),
                         unit(triple_at(hidden + 30, z)));
  float zw = z * xyw.z, scale = sqrt(2.0f / fma(zw, zw, inner(xyw, xyw)));
  Triple rows[3];
  UNROLL for (int i = 0; i < 3; i++) {
    const float *f = forms + 12 * i;
    Rows by_xyw = rows_of(triple(f[0], f[4], f[8]), triple(f[1], f[5], f[9]), triple(f[3], f[7], f[11]));
    rows[i] = scaled(moved(combined(by_xyw, xyw), triple(f[2], f[6], f[10]), zw), scale);
  }
  return rows_of(rows[0], rows[1], rows[2]);
}
