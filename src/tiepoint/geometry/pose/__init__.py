"""Camera poses: what comes before their search, which is rays, and what comes after it, in float64."""
