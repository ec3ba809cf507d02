"""The columns of the table of searches. A row is the struct Search of ``search.h``, which explains them."""

POINTS_AT, STRIDE, SAMPLED, DRAWN, ORDERED, LEAST_SUPPORT, SEED, LIMIT = range(8)
SCORES_AT, FIRST, SAMPLES, SUPPORT, SCORE, NARROW, MATRIX = range(8, 15)
SEARCH_WORDS = MATRIX + 9
