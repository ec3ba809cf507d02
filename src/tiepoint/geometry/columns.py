"""The columns of the table of searches. A row is the struct Round of ``ransac.cl``, which explains them."""

POINTS_AT, STRIDE, SCORES_AT, SAMPLED, DRAWN, ORDERED, FIRST, SAMPLES, SEED, LIMIT, SEARCH_WORDS = range(11)
