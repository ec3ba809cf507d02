// Vectors of three floats: points, directions, and homogeneous points or lines.

typedef struct { float x, y, z; } Triple;

DEVICE Triple triple(float x, float y, float z) {
  Triple made = {x, y, z};
  return made;
}

DEVICE float inner(Triple p, Triple q) { return fma(p.x, q.x, fma(p.y, q.y, p.z * q.z)); }

DEVICE Triple across(Triple p, Triple q) {
  return triple(p.y * q.z - p.z * q.y, p.z * q.x - p.x * q.z, p.x * q.y - p.y * q.x);
}

DEVICE Triple scaled(Triple p, float scale) { return triple(p.x * scale, p.y * scale, p.z * scale); }

DEVICE Triple unit(Triple p) { return scaled(p, 1.0f / sqrt(inner(p, p))); }

DEVICE Triple plus(Triple p, Triple q) { return triple(p.x + q.x, p.y + q.y, p.z + q.z); }

DEVICE Triple minus(Triple p, Triple q) { return triple(p.x - q.x, p.y - q.y, p.z - q.z); }

DEVICE Triple moved(Triple p, Triple direction, float times) {
  return triple(fma(direction.x, times, p.x), fma(direction.y, times, p.y), fma(direction.z, times, p.z));
}

DEVICE Triple longer(Triple p, Triple q) { return inner(p, p) > inner(q, q) ? p : q; }

// The direction that is perpendicular to three vectors in one plane.
DEVICE Triple normal_of(Triple p, Triple q, Triple r) {
  return longer(longer(across(p, q), across(q, r)), across(r, p));
}

// Two unit vectors that make right-handed axes with a third. The sign keeps the divisor away from zero.
DEVICE void tangents_of(Triple n, Triple *tangents) {
  float sign = n.z < 0.0f ? -1.0f : 1.0f, scale = -1.0f / (sign + n.z), shear = n.x * n.y * scale;
  tangents[0] = triple(fma(sign * n.x, n.x * scale, 1.0f), sign * shear, -sign * n.x);
  tangents[1] = triple(shear, fma(n.y, n.y * scale, sign), -n.y);
}

// A matrix is its three rows.
typedef struct { Triple x, y, z; } Rows;

DEVICE Rows rows_of(Triple x, Triple y, Triple z) {
  Rows made = {x, y, z};
  return made;
}

// M p and M^T p.
DEVICE Triple applied(Rows m, Triple p) { return triple(inner(m.x, p), inner(m.y, p), inner(m.z, p)); }
DEVICE Triple combined(Rows m, Triple p) { return moved(moved(scaled(m.x, p.x), m.y, p.y), m.z, p.z); }

DEVICE Rows transposed(Rows m) {
  return rows_of(triple(m.x.x, m.y.x, m.z.x), triple(m.x.y, m.y.y, m.z.y), triple(m.x.z, m.y.z, m.z.z));
}

DEVICE Rows product(Rows m, Rows n) { return rows_of(combined(n, m.x), combined(n, m.y), combined(n, m.z)); }

// The rotation whose first row is along p, and whose second is in the plane of p and q.
DEVICE Rows axes_along(Triple p, Triple q) {
  Triple x = unit(p), y = unit(moved(q, x, -inner(x, q)));
  return rows_of(x, y, across(x, y));
}

// A rotation, followed by a small one about an axis as long as its angle.
DEVICE Rows turned(Rows m, Triple turn) {
  return axes_along(combined(m, triple(1.0f, -turn.z, turn.y)), combined(m, triple(turn.z, 1.0f, -turn.x)));
}

// A root from -1 to 1 of the cubic with these terms, by bisection. It has the sign of `above` at 1 only.
DEVICE float root_of_cubic(float c0, float c1, float c2, float c3, float above) {
  float root = 0.0f, stride = above > 0.0f ? 0.5f : -0.5f;
  for (int i = 0; i < BISECTIONS; i++, stride *= 0.5f)
    root += fma(fma(fma(c3, root, c2), root, c1), root, c0) > 0.0f ? -stride : stride;
  return root;
}
