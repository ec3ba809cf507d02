// The relative pose's part of the RANSAC kernels. Its shift has unit length. Below, c is a's ray once turned.

// How far along c and along b the two rays meet, each times the same positive number.
DEVICE float2 depths_of(Triple t, Triple c, Triple b) {
  Triple normal = across(b, c);
  return make_float2(inner(across(t, b), normal), inner(across(t, c), normal));
}

// Axes that follow a sample's rays in one image, so that nearly alike views have nearly alike coordinates.
DEVICE Rows axes_of(Triple sum, Triple difference) {
  Rows axes = axes_along(sum, across(sum, difference));
  return rows_of(axes.y, axes.z, axes.x);
}

// One of the two rotations of a nearly essential matrix (Horn, 1990): that under which rays can meet.
DEVICE Pose decomposed(Rows e, const Match *rays) {
  Rows columns = transposed(e);
  Triple t = unit(normal_of(columns.x, columns.y, columns.z));
  float agreement = 0.0f;
  UNROLL for (int i = 0; i < 5; i++) agreement += inner(across(t, rays[i].b), applied(e, rays[i].a));
  t = agreement < 0.0f ? scaled(t, -1.0f) : t;
  Triple x = moved(moved(across(e.y, e.z), e.z, -t.y), e.y, t.z);
  Triple y = moved(moved(across(e.z, e.x), e.x, -t.z), e.z, t.x);
  Pose pose = {axes_along(x, y), t};
  return pose;
}

// Newton's step on t . (c x b) = 0: the shortest turn and shift that solve the five linear equations.
DEVICE Pose polished(Pose pose, const Match *rays) {
  float rows[35];
  Triple t = pose.shift, turn = triple(0.0f, 0.0f, 0.0f);
  UNROLL for (int i = 0; i < 5; i++) {
    Triple c = applied(pose.rotation, rays[i].a), normal = across(c, rays[i].b);
    float miss = -inner(t, normal);
    Triple p = across(c, across(rays[i].b, t)), q = moved(normal, t, miss);
    float row[7] = {p.x, p.y, p.z, q.x, q.y, q.z, miss};
    UNROLL for (int k = 0; k < 7; k++) rows[7 * i + k] = row[k];
  }
  orthonormalise(rows, 5, 7, 6);
  UNROLL for (int i = 0; i < 35; i += 7) {
    turn = moved(turn, triple(rows[i], rows[i + 1], rows[i + 2]), rows[i + 6]);
    t = moved(t, triple(rows[i + 3], rows[i + 4], rows[i + 5]), rows[i + 6]);
  }
  Pose better = {turned(pose.rotation, turn), unit(t)};
  return better;
}

// The poses that have five matches in front of both cameras, and how many there are.
DEVICE int solve(const Match *sample, float *matrices) {
  Match rays[5], sum = {triple(0.0f, 0.0f, 0.0f), triple(0.0f, 0.0f, 0.0f)};
  UNROLL for (int i = 0; i < 5; i++) {
    rays[i].a = unit(sample[i].a), rays[i].b = unit(sample[i].b);
    sum.a = plus(sum.a, rays[i].a), sum.b = plus(sum.b, rays[i].b);
  }
  Rows axes_a = axes_of(sum.a, minus(rays[0].a, rays[1].a));
  Rows axes_b = axes_of(sum.b, minus(rays[0].b, rays[1].b));
  float motion = 0.0f;
  UNROLL for (int i = 0; i < 5; i++) {
    rays[i].a = applied(axes_a, rays[i].a), rays[i].b = applied(axes_b, rays[i].b);
    motion += inner(minus(rays[i].a, rays[i].b), minus(rays[i].a, rays[i].b));
  }
  if (motion < MOTIONLESS * MOTIONLESS) {
    put_pose(product(transposed(axes_b), axes_a), axes_b.x, matrices);
    return 1;
  }

  float forms[36], hidden[45], roots[10];
  int found = solve_essential(rays, forms, hidden, roots), count = 0;
  ROLLED for (int root = 0; root < found && count < SOLUTIONS; root++) {
    Pose pose = decomposed(essential_at(forms, hidden, roots[root]), rays);
    ROLLED for (int step = 0; step < POLISHING_STEPS; step++) pose = polished(pose, rays);
    int ahead = 0, behind = 0;
    UNROLL for (int i = 0; i < 5; i++) {
      Triple c = applied(pose.rotation, rays[i].a), gap = minus(c, rays[i].b);
      float2 depths = depths_of(pose.shift, c, rays[i].b);
      bool distant = inner(gap, gap) < FAR_AWAY * FAR_AWAY;
      ahead += distant || (depths.x > 0.0f && depths.y > 0.0f);
      behind += distant || (depths.x < 0.0f && depths.y < 0.0f);
    }
    Triple t = combined(axes_b, scaled(pose.shift, ahead == 5 ? 1.0f : -1.0f));
    put_pose(product(transposed(axes_b), product(pose.rotation, axes_a)), t, matrices + 9 * count);
    count += ahead == 5 || behind == 5;
  }
  return count;
}

// The Sampson distance or, if the rays meet behind a camera, the distance from a point at infinity.
DEVICE float squared_error(const float *matrix, Match match) {
  Pose pose = pose_of(matrix);
  Triple c = applied(pose.rotation, match.a), b = match.b, normal = across(b, c);
  Triple in_b = across(pose.shift, c), in_a = across(pose.shift, b);
  float miss = inner(in_b, b);
  bool ahead = inner(in_a, normal) > 0.0f && inner(in_b, normal) > 0.0f;
  float above = ahead ? miss * miss : inner(c, b) > 0.0f ? inner(normal, normal) : INFINITE;
  return above / (ahead ? inner(in_a, in_a) + inner(in_b, in_b) : inner(c, c) + inner(b, b));
}

// False only if the error is over the limit. Here the miss is b . E a, as E is the same for all matches.
DEVICE bool may_agree(const float *matrix, Match match, float limit) {
  Pose pose = pose_of(matrix);
  Rows r = transposed(pose.rotation);
  Rows columns = rows_of(across(pose.shift, r.x), across(pose.shift, r.y), across(pose.shift, r.z));
  float miss = inner(combined(columns, match.a), match.b);
  return miss * miss < (inner(match.a, match.a) + inner(match.b, match.b)) * limit;
}

// A step is a turn, and a move of the shift along its two tangents. The Sampson distance changes as
// t . (c x b) does at the nearest match that fits exactly.
DEVICE void linearise(const float *matrix, Match anchor, Match match, float *rows) {
  Pose pose = pose_of(matrix);
  Triple t = pose.shift, c = applied(pose.rotation, match.a), tangents[2];
  Triple in_b = across(t, c), in_a = across(match.b, t);
  float scale = 1.0f / sqrt(inner(in_a, in_a) + inner(in_b, in_b)), error = -inner(in_b, match.b) * scale;
  Triple b = scaled(moved(match.b, in_b, error * scale), scale);
  c = moved(c, in_a, error * scale);
  Triple turn = across(c, across(b, t)), normal = across(c, b);
  tangents_of(t, tangents);
  float row[6] = {turn.x, turn.y, turn.z, inner(normal, tangents[0]), inner(normal, tangents[1]), error};
  UNROLL for (int i = 0; i < 6; i++) rows[i] = row[i];
}

DEVICE void take_step(float *matrix, Match anchor, const float *step) {
  if (!(fabs(step[0] + step[3] + step[4]) < LONGEST_STEP)) return;  // a pure rotation leaves the shift free
  Pose pose = pose_of(matrix);
  Triple tangents[2];
  tangents_of(pose.shift, tangents);
  Triple t = unit(moved(moved(pose.shift, tangents[0], step[3]), tangents[1], step[4]));
  put_pose(turned(pose.rotation, triple(step[0], step[1], step[2])), t, matrix);
}
