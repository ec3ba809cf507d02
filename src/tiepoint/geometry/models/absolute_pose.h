// The absolute pose's part of the RANSAC kernels. A match's a is a point of the world.
//
// Once the depths of three points along their rays are known, so is the pose. The triangle of the points has
// axes of its own, and in the camera's frame these are U and V, both linear in the depths. They must be of
// one length and perpendicular, which is two conics. A mixture of the two is a pair of lines, and each line
// meets either conic in two solutions. The unknowns are the first depth, scaled, and how fast depth grows
// along each of the triangle's axes, so that float32 serves for a narrow view too.

DEVICE float determinant_of(Rows m) { return inner(m.x, across(m.y, m.z)); }

DEVICE Rows mixed(Rows m, Rows n, float share) {
  return rows_of(moved(m.x, n.x, share), moved(m.y, n.y, share), moved(m.z, n.z, share));
}

// The two directions in the plane of p and q that lie on a conic. They are NaN if they are not real.
DEVICE void directions_on(Rows conic, Triple p, Triple q, Triple *directions) {
  Triple line = applied(conic, p);
  float pp = inner(line, p), pq = inner(line, q), qq = inner(applied(conic, q), q);
  float square = fma(pq, pq, -pp * qq);
  float gap = sqrt(square < 0.0f && square > -TANGENT * fma(pp, pp, qq * qq) ? 0.0f : square);
  float root = pq < 0.0f ? gap - pq : -gap - pq;
  directions[0] = unit(moved(scaled(p, root), q, pp)), directions[1] = unit(moved(scaled(p, qq), q, root));
}

// The share of g, from -1 to 1, that makes f + share * g singular. The determinant changes sign in between.
DEVICE float singular_share(Rows f, Rows g) {
  float above = determinant_of(mixed(f, g, 1.0f)), c0 = determinant_of(f), c3 = determinant_of(g);
  float below = determinant_of(mixed(f, g, -1.0f));
  return root_of_cubic(c0, (above - below) * 0.5f - c3, (above + below) * 0.5f - c0, c3, above);
}

// The poses that have three points on their rays, and how many there are: 0 to 4.
DEVICE int solve(const Match *sample, float *matrices) {
  Triple first = unit(sample[0].b), second = unit(sample[1].b), third = unit(sample[2].b);
  Triple side = minus(sample[1].a, sample[0].a), other = minus(sample[2].a, sample[0].a);
  Rows axes = axes_along(side, other);
  float base = inner(axes.x, side), along = inner(axes.x, other) / base, height = inner(axes.y, other) / base;
  Triple to_second = minus(second, first), to_third = minus(third, first), zero = triple(0.0f, 0.0f, 0.0f);
  float reach = 1.0f / sqrt(inner(to_second, to_second) + inner(to_third, to_third));
  Rows u = rows_of(scaled(to_second, reach), second, zero);
  Rows v = rows_of(scaled(moved(to_third, to_second, -along), reach / height),
                   scaled(minus(third, second), along / height), third);

  Rows uv = product(u, transposed(v));
  Rows f = mixed(product(u, transposed(u)), product(v, transposed(v)), -1.0f);
  Rows g = mixed(uv, transposed(uv), 1.0f);
  bool swap = determinant_of(mixed(f, g, 1.0f)) * determinant_of(mixed(f, g, -1.0f)) > 0.0f;
  Rows kept = swap ? g : f, conic = swap ? f : g, lines = mixed(kept, conic, singular_share(kept, conic));
  Triple vertex = unit(normal_of(lines.x, lines.y, lines.z)), tangents[2], directions[2], solutions[2];
  tangents_of(vertex, tangents);
  directions_on(lines, tangents[0], tangents[1], directions);

  int count = 0;
  UNROLL for (int i = 0; i < 4; i++) {
    if (i % 2 == 0) directions_on(conic, vertex, directions[i / 2], solutions);
    Triple x = scaled(solutions[i % 2], solutions[i % 2].x < 0.0f ? -1.0f : 1.0f), seen = combined(u, x);
    Rows rotation = product(transposed(axes_along(seen, combined(v, x))), axes);
    float depth = x.x * reach, last = fma(x.y, along, fma(x.z, height, depth));
    Triple t = minus(scaled(first, depth * base / sqrt(inner(seen, seen))), applied(rotation, sample[0].a));
    put_pose(rotation, t, matrices + 9 * count);
    count += depth + x.y > 0.0f && last > 0.0f && height > FLATNESS * fma(along, along, 1.0f);
  }
  return count;
}

// The angle between a ray and its point, in pixels.
DEVICE float squared_error(const float *matrix, Match match) {
  Pose pose = pose_of(matrix);
  Triple seen = plus(applied(pose.rotation, match.a), pose.shift), miss = across(seen, match.b);
  return inner(seen, match.b) > 0.0f ? inner(miss, miss) / inner(seen, seen) : INFINITE;
}

// False only if the error is over the limit.
DEVICE bool may_agree(const float *matrix, Match match, float limit) {
  Pose pose = pose_of(matrix);
  Triple seen = plus(applied(pose.rotation, match.a), pose.shift);
  float miss = across(seen, match.b).y;
  return miss * miss < inner(seen, seen) * limit;
}

// A step is a turn about the inlier `anchor`, and a shift. For a distant scene, a turn about the camera
// would be hard to tell from a shift.
DEVICE void linearise(const float *matrix, Match anchor, Match match, float *rows) {
  Pose pose = pose_of(matrix);
  Triple seen = plus(applied(pose.rotation, match.a), pose.shift), tangents[2];
  Triple arm = applied(pose.rotation, minus(match.a, anchor.a));
  float scale = sqrt(inner(match.b, match.b) / inner(seen, seen));
  tangents_of(unit(match.b), tangents);
  UNROLL for (int i = 0; i < 2; i++) {
    Triple shift = scaled(tangents[i], scale), turn = across(arm, shift);
    float row[7] = {turn.x, turn.y, turn.z, shift.x, shift.y, shift.z, -inner(shift, seen)};
    UNROLL for (int k = 0; k < 7; k++) rows[7 * i + k] = row[k];
  }
}

DEVICE void take_step(float *matrix, Match anchor, const float *step) {
  Pose pose = pose_of(matrix);
  Rows rotation = turned(pose.rotation, triple(step[0], step[1], step[2]));
  Triple drift = minus(applied(pose.rotation, anchor.a), applied(rotation, anchor.a));
  put_pose(rotation, plus(pose.shift, plus(drift, triple(step[3], step[4], step[5]))), matrix);
}
